"""Runs an ONNX sentence encoder."""

import hashlib
import weakref
from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from stream_cls.batch import Floats
from stream_cls.encoder.conversion import converted
from stream_cls.encoder.files import ModelFiles, Runnable, read_network
from stream_cls.encoder.layers import between_layers
from stream_cls.encoder.tokeniser import Tokeniser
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

    def __init__(self, files: ModelFiles, settings: EncoderSettings, inner_layers: bool) -> None:
        # A converted network has the model's own pooling in it, of whatever kind.
        self.pooling = settings.pooling or (files.pooling() if files.is_onnx else None)
        runnable = files.as_published() if files.is_onnx else converted(files, settings.prefix)
        self._remembered: OrderedDict[bytes, list[Floats]] = OrderedDict()
        try:
            tokeniser = Tokeniser(runnable.tokeniser)
            limit = files.token_limit(tokeniser.truncation)
            self.max_tokens = min(limit, settings.max_tokens or limit)
            self._tokenise = tokeniser.up_to(self.max_tokens)
            self._session, self._layers = _start(runnable, settings.threads, inner_layers)
            self._inputs = {each.name: _TYPES.get(each.type, np.int64) for each in self._session.get_inputs()}
            outputs = [each.name for each in self._session.get_outputs()]
            pooled = _POOLED_OUTPUT in outputs and not settings.pooling
            self._output = _POOLED_OUTPUT if pooled else outputs[0]
            # The longest input, so that a wrong limit fails now and not in the middle of a stream.
            self.sizes = [len(part) for part in self.embed("a " * self.max_tokens)]
        except SettingsError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise SettingsError(f"features.encoder: cannot run {files.name}: {error}") from None

    def embed(self, text: str) -> list[Floats]:
        """Return vectors of length 1: the model's own, then those of its lower and its upper inner layers."""
        ids = np.array([self._tokenise(text) or [0]], np.int32)
        key = hashlib.blake2b(ids.tobytes(), digest_size=16).digest()  # The ids would spell out the text.
        parts = self._remembered[key] = self._remembered.pop(key, []) or self._run(ids)
        if len(self._remembered) > _REMEMBERED_VECTORS:
            self._remembered.popitem(last=False)
        return parts

    def _run(self, ids: NDArray[np.int32]) -> list[Floats]:
        inputs: dict[str, NDArray[np.integer]] = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size)[None],
        }
        typed = {name: inputs[name].astype(kind) for name, kind in self._inputs.items() if name in inputs}
        [output], *layers = self._session.run([self._output, *self._layers], typed)
        own = _POOL[self.pooling or "mean"](output) if output.ndim == 2 else output
        means = [_unit(layer.reshape(-1, layer.shape[-1]).mean(axis=0)) for layer in layers]
        halves = means[: len(means) // 2], means[len(means) // 2 :]
        return [_unit(own), *(_unit(np.sum(half, axis=0)) for half in halves if half)]


def _unit(vector: Floats) -> Floats:
    exact = (vector if np.isfinite(vector).all() else np.nan_to_num(vector)).astype(np.float64)
    unit: Floats = (exact / (np.sqrt(np.square(exact).sum()) or 1)).astype(np.float32)
    return unit


def _start(
    runnable: Runnable, threads: int, inner_layers: bool
) -> tuple["onnxruntime.InferenceSession", list[str]]:
    """Return a session, and the names of the inner layers that it gives as further outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _ERRORS_ONLY
    # ONNX Runtime would not follow the links of the hub's cache to these files.
    if weights := [np.memmap(file, mode="r") for file in runnable.weights.values()]:
        sizes = list(map(len, weights))
        options.add_external_initializers_from_files_in_memory(list(runnable.weights), weights, sizes)
    model = read_network(runnable.network) if inner_layers else onnx.ModelProto()
    layers, outputs = between_layers(model.graph), {each.name for each in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in layers if name not in outputs)
    network = model.SerializeToString() if layers else runnable.network
    return onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"]), layers


_open: weakref.WeakValueDictionary[tuple[object, ...], Network] = weakref.WeakValueDictionary()


def open_network(files: ModelFiles, settings: EncoderSettings, inner_layers: bool) -> Network:
    """Models that use the same encoder share it, and so encode each document once between them."""
    skipped = "" if files.pools_prompt() else settings.prefix
    key = files.fingerprint(), settings.pooling, settings.max_tokens, settings.threads, skipped, inner_layers
    network = _open[key] = _open.get(key) or Network(files, settings, inner_layers)
    return network
