"""Runs an ONNX sentence encoder. Only this module, `files` and `weights` need the `encoder` extra."""

import functools
import weakref
from collections.abc import Callable

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from stream_cls.batch import Floats
from stream_cls.encoder.files import TOKENISER, ModelFiles
from stream_cls.errors import SettingsError
from stream_cls.settings.features import EncoderSettings, Pooling

onnxruntime.disable_telemetry_events()  # For a program that imported it before `embedder` could opt out.

_POOL: dict[Pooling, Callable[[Floats], Floats]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "first": lambda tokens: tokens[0],
    "last": lambda tokens: tokens[-1],
    "max": lambda tokens: tokens.max(axis=0),
}
_TYPES: dict[str, type[np.generic]] = {
    "tensor(int32)": np.int32,
    "tensor(float)": np.float32,
    "tensor(bool)": np.bool_,
}
_POOLED_OUTPUT = "sentence_embedding"
_ERRORS_ONLY = 3
_REMEMBERED_VECTORS = 8192  # For late labels, repeats and shadows. Forgetting one costs only time.


class Network:
    """Takes one text at a time, unpadded, so that a vector never depends on the texts around it."""

    def __init__(self, files: ModelFiles, settings: EncoderSettings) -> None:
        self.pooling = settings.pooling or files.pooling()
        self._vector_of = functools.lru_cache(_REMEMBERED_VECTORS)(self._run)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = settings.threads, _ERRORS_ONLY
        try:
            tokeniser = Tokenizer.from_file(str(files.folder / TOKENISER))
            limit = files.token_limit(tokeniser.truncation and tokeniser.truncation.max_length)
            self.max_tokens = min(limit, settings.max_tokens or limit)
            tokeniser.padding, tokeniser.truncation = None, Truncation(max_length=self.max_tokens)
            self._tokeniser = tokeniser.compile()
            # ONNX Runtime would not follow the links of the hub's cache to these files.
            if weights := [np.memmap(files.folder / file, mode="r") for file in files.weights.values()]:
                sizes = list(map(len, weights))
                options.add_external_initializers_from_files_in_memory(list(files.weights), weights, sizes)
            self._session = onnxruntime.InferenceSession(
                files.folder / files.file, options, providers=["CPUExecutionProvider"]
            )
            self._inputs = {each.name: _TYPES.get(each.type, np.int64) for each in self._session.get_inputs()}
            outputs = [each.name for each in self._session.get_outputs()]
            pooled = _POOLED_OUTPUT in outputs and not settings.pooling
            self._output = _POOLED_OUTPUT if pooled else outputs[0]
            # The longest input, so that a wrong limit fails now and not in the middle of a stream.
            self.size = len(self.embed("a " * self.max_tokens))
        except SettingsError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise SettingsError(f"features.encoder: cannot run {files.name}: {error}") from None

    def embed(self, text: str) -> Floats:
        """Return a vector of length 1. A special token that is spelled out in the text stays text."""
        ids = self._tokeniser.encode(text, encode_special_tokens=True).ids or [0]
        return self._vector_of(np.array(ids, np.int32).tobytes())

    def _run(self, packed_ids: bytes) -> Floats:
        ids = np.frombuffer(packed_ids, np.int32)[None]
        inputs: dict[str, NDArray[np.integer]] = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size)[None],
        }
        typed = {name: inputs[name].astype(kind) for name, kind in self._inputs.items() if name in inputs}
        output = self._session.run([self._output], typed)[0][0]
        vector = np.nan_to_num(_POOL[self.pooling](output) if output.ndim == 2 else output).astype(np.float64)
        unit: Floats = (vector / (np.sqrt(np.square(vector).sum()) or 1)).astype(np.float32)
        return unit


_open: weakref.WeakValueDictionary[tuple[object, ...], Network] = weakref.WeakValueDictionary()


def open_network(files: ModelFiles, settings: EncoderSettings) -> Network:
    """Models that use the same encoder share it, and so encode each document once between them."""
    key = files.fingerprint(), settings.pooling, settings.max_tokens, settings.threads
    network = _open[key] = _open.get(key) or Network(files, settings)
    return network
