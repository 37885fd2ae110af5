"""Finds an encoder's files, in a folder or on the Hugging Face Hub, and reads what they say about it."""

import hashlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import onnx
from google.protobuf.message import DecodeError, Message
from huggingface_hub import constants, errors, hf_hub_download, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from stream_cls.errors import SettingsError
from stream_cls.settings.features import Pooling

# The client reads the variable of this name only once, which may have been before this import.
constants.HF_HUB_DISABLE_TELEMETRY = True

TOKENISER = "tokenizer.json"
_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_SENTENCE_CONFIG, _POOLING_CONFIG = "sentence_bert_config.json", "1_Pooling/config.json"
_SMALL_FILES = [TOKENISER, "tokenizer_config.json", "config.json", _SENTENCE_CONFIG, _POOLING_CONFIG]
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


class ModelFiles:
    def __init__(self, name: str, revision: str, file: str) -> None:
        self.name = name
        self.folder, self.revision = Path(name).expanduser(), ""
        if not self.folder.is_dir():
            self.folder = self._download_small_files(revision)
            self.revision = self.folder.name
        if not (self.folder / TOKENISER).is_file():
            raise SettingsError(f"features.encoder: {name} has no {TOKENISER}")
        wanted = (file,) if file else _NETWORKS
        self._unreachable: Exception | None = None
        self.file = next((each for each in wanted if self._fetch(each)), "")
        if not self.file and self._unreachable:
            raise self._unavailable(self._unreachable)
        if not self.file:
            raise SettingsError(
                f"features.encoder: {name} has no {' or '.join(wanted)}. "
                "Export the model to ONNX, or name its file in encoder.file"
            )
        self.network_sha256, self.tokeniser_sha256 = self._sha256(self.file), self._sha256(TOKENISER)
        self.weights = {each: self._fetch_weights(each) for each in external_weights(self.folder / self.file)}
        self.weights_sha256 = " ".join(map(self._sha256, self.weights.values()))

    def fingerprint(self) -> tuple[str, ...]:
        """Return the hashes of all the files that bear on a vector."""
        present = (file for file in _SMALL_FILES if (self.folder / file).is_file())
        return self.network_sha256, self.weights_sha256, *map(self._sha256, present)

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

    def _sha256(self, file: str) -> str:
        with (self.folder / file).open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    def _json(self, file: str) -> dict[str, Any]:
        path = self.folder / file
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict) if path.is_file() else {}
        except msgspec.DecodeError as error:
            raise SettingsError(f"features.encoder: cannot read {path}: {error}") from None

    def _download_small_files(self, revision: str) -> Path:
        try:
            with disable_progress_bars():
                return Path(
                    snapshot_download(self.name, revision=revision or None, allow_patterns=_SMALL_FILES)
                )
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


def external_weights(network: Path) -> list[str]:
    """Return the files' names as the network gives them, which is from its own folder."""
    try:
        model = onnx.load(network, format="protobuf", load_external_data=False)
    except DecodeError:  # ONNX Runtime has a format of its own too, and will say so if this is neither.
        return []
    external = (tensor for tensor in _tensors(model) if tensor.data_location == onnx.TensorProto.EXTERNAL)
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
