"""Finds the tensors that pass between the layers of a transformer, whatever its export calls them."""

from collections import Counter

import onnx

_OF_SHAPE_ALONE = ("Shape", "Size")


def between_layers(graph: onnx.GraphProto) -> list[str]:
    """Return the input of each layer but the first, in order.

    That is the last tensor before the layer's attention which carries all that is still needed of the tokens.
    """
    readers = Counter(
        name for node in graph.node for name in node.input if node.op_type not in _OF_SHAPE_ALONE
    )
    needed, only, inputs = {"input_ids"}, "input_ids", list[str]()
    for node in graph.node:  # ONNX requires that they be in an order in which they can run.
        if node.op_type in _OF_SHAPE_ALONE or needed.isdisjoint(node.input):
            continue
        if (node.op_type == "Softmax" or node.op_type.endswith("Attention")) and only not in inputs:
            inputs.append(only)
        readers.subtract(node.input)
        needed = {name for name in (*needed, *node.output) if name and readers[name] > 0}
        if len(needed) == 1:
            [only] = needed
    return inputs[1:]
