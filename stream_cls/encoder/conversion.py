"""Makes an ONNX copy of a model that has only safetensors, once, and keeps it in the Hugging Face cache."""

import hashlib
import logging
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path

from stream_cls.encoder.files import TOKENISER, ModelFiles, Runnable, external_weights
from stream_cls.encoder.reference import TEXTS
from stream_cls.errors import SettingsError

log = logging.getLogger(__name__)

_LIBRARIES = ("sentence_transformers", "torch", "onnxscript")
_EXPORT = Path(__file__).with_name("export.py")
_TRIALS = 16


def converted(files: ModelFiles, prefix: str) -> Runnable:
    """The copy is named by the hashes of its sources, so it is never stale."""
    prompt = "" if files.pools_prompt() else prefix
    key = hashlib.sha256(repr((files.fingerprint(), prompt)).encode()).hexdigest()
    try:
        folder = cached_assets_path("stream-cls", "encoders", "onnx") / key
        if not folder.is_dir():
            with FileLock(folder.with_suffix(".lock")):  # Workers that start together convert it once.
                if not folder.is_dir():
                    _convert(files, prompt, folder)
    except OSError as error:
        raise SettingsError(
            f"features.encoder: cannot keep the ONNX copy of {files.name}: {error}. "
            "Set HF_HOME to a folder that can be written"
        ) from None
    network = folder / "model.onnx"
    return Runnable(network, {each: folder / each for each in external_weights(network)}, folder / TOKENISER)


def _convert(files: ModelFiles, prompt: str, folder: Path) -> None:
    if missing := next((library for library in _LIBRARIES if not find_spec(library)), None):
        raise SettingsError(
            f"features.encoder: {files.name} has safetensors, and converting them needs {missing}: "
            "pip install '.[transformers]' in a clone of stream-cls"
        )
    log.info("converting %s to ONNX, which is done once, into %s", files.name, folder)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        # The libraries see only the files that were hashed: no code, no pickle, and no other model.
        source, target = Path(scratch, "source"), Path(scratch, "target")
        for file in files.sources():
            (source / file).parent.mkdir(parents=True, exist_ok=True)
            (source / file).symlink_to((files.folder / file).resolve())
        target.mkdir()
        apart = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_CACHE": scratch}
        done = subprocess.run(
            [sys.executable, "-P", _EXPORT, source, target, prompt, *TEXTS[:_TRIALS]],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | apart,
        )
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2].replace(str(source), files.name)
            cause = said if done.returncode > 0 else f"signal {-done.returncode} ended it, perhaps for memory"
            raise SettingsError(
                f"features.encoder: cannot convert {files.name} from its safetensors alone, "
                f"with no pickle and no code of its own: {cause}"
            )
        target.rename(folder)
