"""A tiny transformer in ONNX, over the made-up words of `tests.engine.streams`, with its plain twin."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WORDS = ["?", *(f"t{topic}w{word}" for topic in range(4) for word in range(12))]
WIDTH = 6
TABLE = (np.arange(len(WORDS) * WIDTH).reshape(-1, WIDTH) ** 2 % 17 / 16 - 0.5).astype(np.float32)
TABLE[np.arange(1, len(WORDS)), np.arange(len(WORDS) - 1) // 12] += 0.75  # Each topic has a direction.


def write(folder, layers=4):
    """Each layer adds attention to its input. The mask and the text's length reach every layer too."""
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["after0"]),
        helper.make_node("Shape", ["after0"], ["shape"]),
        helper.make_node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT),
    ]
    for i in range(layers):
        steps = [
            ("Tanh", [f"after{i}"], "squashed", {}),
            ("Transpose", [f"squashed{i}"], "keys", {"perm": [0, 2, 1]}),
            ("MatMul", [f"squashed{i}", f"keys{i}"], "likeness", {}),
            ("Add", [f"likeness{i}", "mask"], "masked", {}),
            ("Softmax", [f"masked{i}"], "attention", {}),
            ("MatMul", [f"attention{i}", f"squashed{i}"], "mixed", {}),
            ("Reshape", [f"mixed{i}", "shape"], "update", {}),
        ]
        nodes += [
            helper.make_node(kind, inputs, [f"{name}{i}"], **more) for kind, inputs, name, more in steps
        ]
        nodes.append(helper.make_node("Add", [f"after{i}", f"update{i}"], [f"after{i + 1}"]))
    inputs = ("input_ids", "attention_mask")
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, TensorProto.INT64, [1, None]) for name in inputs],
        [helper.make_tensor_value_info(f"after{layers}", TensorProto.FLOAT, [1, None, WIDTH])],
        [numpy_helper.from_array(TABLE, "table")],
    )
    network = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    vocabulary = {"type": "WordLevel", "vocab": {word: i for i, word in enumerate(WORDS)}, "unk_token": "?"}
    tokeniser = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(network.SerializeToString())
    (folder / "tokenizer.json").write_text(json.dumps(tokeniser | {"model": vocabulary}))
    return folder


def mean_after_each_layer(text, layers=4):
    tokens, means = TABLE[[WORDS.index(word) for word in text.split()]].astype(float), []
    for _ in range(layers):
        odds = np.exp(np.tanh(tokens) @ np.tanh(tokens).T)
        tokens = tokens + odds / odds.sum(axis=1, keepdims=True) @ np.tanh(tokens)
        means.append(tokens.mean(axis=0))
    return means
