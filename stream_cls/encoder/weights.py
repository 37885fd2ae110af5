"""Finds the files in which an ONNX network keeps its weights, as any over 2 GB must."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message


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
