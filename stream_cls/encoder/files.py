"""Finds an encoder's files, in a folder or on the Hugging Face Hub, and reads what they say about it."""

import hashlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import msgspec
import onnx
from google.protobuf.message import DecodeError, Message
from huggingface_hub import constants, errors, hf_hub_download, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from stream_cls.errors import SettingsError
from stream_cls.settings.features import Pooling

log = logging.getLogger(__name__)

# The client reads the variable of this name only once, which may have been before this import.
constants.HF_HUB_DISABLE_TELEMETRY = True

TOKENISER = "tokenizer.json"
_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_SAFETENSORS = ("model.safetensors", "model.safetensors.index.json")
_SENTENCE_CONFIG, _POOLING_CONFIG = "sentence_bert_config.json", "1_Pooling/config.json"
_SMALL_FILES = [TOKENISER, "tokenizer_config.json", "config.json", _SENTENCE_CONFIG, _POOLING_CONFIG]
_PROMPTS = "config_sentence_transformers.json"
# What else a model of safetensors is made of. A numbered folder holds a step after the network.
_PARTS = [
    "model-*.safetensors",
    "modules.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "[0-9]*_*/config.json",
    "[0-9]*_*/model.safetensors",
]
_E5 = re.compile(r"\be5-(small|base|large)(?!.*instruct)")  # These give their prompt only in their cards.
_POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "first",
    "cls_token": "first",
    "lasttoken": "last",
    "max": "max",
    "max_tokens": "max",
}
_USUAL_LIMIT = 512


class Runnable(NamedTuple):
    network: Path
    weights: dict[str, Path]  # By the name that the network gives each.
    tokeniser: Path


class ModelFiles:
    def __init__(self, name: str, revision: str, file: str) -> None:
        self.name = name
        self.folder, self.revision = Path(name).expanduser(), ""
        if not self.folder.is_dir():
            self.folder = self._download(revision, _SMALL_FILES)
            self.revision = self.folder.name
        if not (self.folder / TOKENISER).is_file():
            raise SettingsError(f"features.encoder: {name} has no {TOKENISER}")
        wanted = (file,) if file else _NETWORKS + _SAFETENSORS
        self._unreachable: Exception | None = None
        self.file = next((each for each in wanted if self._fetch(each)), "")
        if not self.file and self._unreachable:
            raise self._unavailable(self._unreachable)
        if not self.file:
            raise SettingsError(
                f"features.encoder: {name} has no {' or '.join(wanted)}. Name its ONNX file in encoder.file, "
                "or save the model as safetensors: a pickle, such as pytorch_model.bin, is never loaded"
            )
        self.network_sha256, self.tokeniser_sha256 = self._sha256(self.file), self._sha256(TOKENISER)
        self.is_onnx = self.file not in _SAFETENSORS
        self._weights = self._fetch_external_weights() if self.is_onnx else self._fetch_parts()
        self.weights_sha256 = " ".join(map(self._sha256, self._weights.values()))

    def as_published(self) -> Runnable:
        weights = {name: self.folder / file for name, file in self._weights.items()}
        return Runnable(self.folder / self.file, weights, self.folder / TOKENISER)

    def sources(self) -> set[str]:
        """Return all the files that bear on a vector."""
        return {self.file, *self._weights.values(), *self._present(_SMALL_FILES)}

    def fingerprint(self) -> tuple[str, ...]:
        """Return the hashes of the sources."""
        return self.network_sha256, self.weights_sha256, *map(self._sha256, self._present(_SMALL_FILES))

    def prompt(self) -> str:
        """Return what the model's makers put before a text that is to be classified."""
        try:
            if self.revision:
                self._download(self.revision, [TOKENISER, _PROMPTS])  # The client warns if nothing matches.
        except SettingsError:  # A cache that has all else should still serve.
            log.warning("cannot fetch the prompts of %s; if it needs one, set encoder.prefix", self.name)
        config = self._json(_PROMPTS)
        prompts = {name.lower(): text for name, text in (config.get("prompts") or {}).items()}
        stated = prompts.get("classification") or prompts.get(str(config.get("default_prompt_name")).lower())
        return str(stated or ("query: " if _E5.search(Path(self.name).name.lower()) else ""))

    def pools_prompt(self) -> bool:
        return bool(self._json(_POOLING_CONFIG).get("include_prompt", True))

    def pooling(self) -> Pooling:
        config = self._json(_POOLING_CONFIG)
        flagged = [key.removeprefix("pooling_mode_") for key in config if key.startswith("pooling_mode_")]
        modes = [mode for mode in flagged if config[f"pooling_mode_{mode}"]]
        mode = " and ".join(modes) or str(config.get("pooling_mode", "mean"))
        if mode not in _POOLINGS:
            raise SettingsError(f"features.encoder: {self.name} pools by {mode}; choose an encoder.pooling")
        return _POOLINGS[mode]

    def token_limit(self, truncation: int | None) -> int:
        """Prefer the length for which the model was made to the most that its network can take."""
        if made_for := self._json(_SENTENCE_CONFIG).get("max_seq_length") or truncation:
            return int(made_for)
        limits = (
            self._json("tokenizer_config.json").get("model_max_length"),
            self._json("config.json").get("max_position_embeddings"),
        )
        # A tokeniser without a limit states an astronomical one.
        return min((int(limit) for limit in limits if limit and limit < 1e9), default=_USUAL_LIMIT)

    def _present(self, patterns: list[str]) -> list[str]:
        found = (path for pattern in patterns for path in sorted(self.folder.glob(pattern)))
        return [path.relative_to(self.folder).as_posix() for path in found if path.is_file()]

    def _sha256(self, file: str) -> str:
        with (self.folder / file).open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    def _json(self, file: str) -> dict[str, Any]:
        path = self.folder / file
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict) if path.is_file() else {}
        except msgspec.DecodeError as error:
            raise SettingsError(f"features.encoder: cannot read {path}: {error}") from None

    def _download(self, revision: str, patterns: list[str]) -> Path:
        try:
            with disable_progress_bars():
                return Path(snapshot_download(self.name, revision=revision or None, allow_patterns=patterns))
        except (OSError, ValueError) as error:
            raise self._unavailable(error) from None

    def _fetch(self, file: str) -> bool:
        if self.revision and not (self.folder / file).is_file():
            try:
                hf_hub_download(self.name, file, revision=self.revision)
            except errors.LocalEntryNotFoundError as error:  # Offline, where the next file may be cached.
                self._unreachable = error
            except errors.EntryNotFoundError:
                return False
            except (OSError, ValueError) as error:
                raise self._unavailable(error) from None
        return (self.folder / file).is_file()

    def _fetch_parts(self) -> dict[str, str]:
        if self.revision:
            self._download(self.revision, [TOKENISER, *_PARTS])
        return {file: file for file in self._present(_PARTS)}

    def _fetch_external_weights(self) -> dict[str, str]:
        return {each: self._fetch_weights(each) for each in external_weights(self.folder / self.file)}

    def _fetch_weights(self, location: str) -> str:
        path = PurePosixPath(location)
        if path.is_absolute() or ".." in path.parts:
            raise SettingsError(f"features.encoder: {self.file} has weights outside its folder: {location}")
        file = str(PurePosixPath(self.file).parent / path)
        if self._fetch(file):
            return file
        if self._unreachable:
            raise self._unavailable(self._unreachable)
        raise SettingsError(f"features.encoder: {self.name} has no {file}, which holds the network's weights")

    def _unavailable(self, error: Exception) -> SettingsError:
        cause = " ".join(str(error).split())
        return SettingsError(
            f"features.encoder: {self.name} is not a folder, and cannot be fetched from Hugging Face: {cause}"
        )


def read_network(network: Path) -> onnx.ModelProto:
    try:
        return onnx.load(network, format="protobuf", load_external_data=False)
    except DecodeError:  # ONNX Runtime has a format of its own too, and will say so if this is neither.
        return onnx.ModelProto()


def external_weights(network: Path) -> list[str]:
    """Return the files' names as the network gives them, which is from its own folder."""
    external = (
        tensor
        for tensor in _tensors(read_network(network))
        if tensor.data_location == onnx.TensorProto.EXTERNAL
    )
    return sorted(
        {each.value for tensor in external for each in tensor.external_data if each.key == "location"}
    )


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """They may be anywhere: in initialisers, attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)
