"""The kinds of ONNX export, each as a tiny network that looks its tokens up in a table."""

import json
import shutil
import sys
import tempfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from stream_cls.encoder import conversion, files, network
from stream_cls.encoder.embedder import Embedder
from stream_cls.encoder.reference import TEXTS
from stream_cls.errors import SettingsError
from tests.encoder import tiny
from tests.engine.streams import settings_with

TABLE = np.array([[1, 0], [3, 4], [0, 1]], np.float32)
TOKENISER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": {"?": 0, "cat": 1, "a": 2}, "unk_token": "?"},
}


def export(folder, table=TABLE, *, kind=TensorProto.INT64, weights=None):
    """`weights` names a file for the table, beside the network."""
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(TOKENISER))
    tensor = numpy_helper.from_array(table, "table")
    if weights:
        (folder / "onnx" / weights).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, weights)
        tensor.ClearField("raw_data")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])],
        "encoder",
        [helper.make_tensor_value_info(name, kind, [1, None]) for name in ("input_ids", "attention_mask")],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [1, None, 2])],
        [tensor],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    (folder / "onnx/model.onnx").write_bytes(model.SerializeToString())
    return folder


def embedder(name, stored=None, **changes):
    return Embedder(settings_with(features__encoder=str(name), **changes), stored, linear=True)


def test_other_external_weights_are_another_encoder(tmp_path):
    first = embedder(export(tmp_path, weights="table.bin"))
    assert embedder(tmp_path, first.identity).text("cat") == pytest.approx([0.6, 0.8])
    export(tmp_path, -TABLE, weights="table.bin")
    assert embedder(tmp_path).text("cat") == pytest.approx([-0.6, -0.8])
    with pytest.raises(SettingsError, match="another encoder: the external weights' SHA-256"):
        embedder(tmp_path, first.identity)


def test_an_identity_without_the_weights_hash_takes_that_of_the_weights_at_hand(tmp_path):
    identity = embedder(export(tmp_path, weights="table.bin")).identity
    first_format = {key: value for key, value in identity.items() if key != "weights_sha256"}
    assert embedder(tmp_path, first_format).identity == identity


def test_external_weights_are_fetched_with_the_network(tmp_path, monkeypatch):
    """The client's cache holds each file as a link to a blob, and the blobs in many folders."""
    hub, snapshot = export(tmp_path / "hub", weights="table.bin"), tmp_path / "snapshots" / "commit"
    (snapshot / "onnx").mkdir(parents=True)

    def download(name, file, revision):
        if not (hub / file).exists():
            raise files.errors.EntryNotFoundError(file)
        (snapshot / file).symlink_to(shutil.copy(hub / file, tempfile.mkdtemp(dir=tmp_path)))

    download("maker/model", "tokenizer.json", "commit")
    monkeypatch.setattr(files, "snapshot_download", lambda *_, **__: snapshot)
    monkeypatch.setattr(files, "hf_hub_download", download)
    monkeypatch.setattr(network, "_open", {})
    assert embedder("maker/model").text("cat") == pytest.approx([0.6, 0.8])


def test_external_weights_that_are_missing_or_elsewhere_are_named(tmp_path):
    (export(tmp_path, weights="table.bin") / "onnx/table.bin").unlink()
    with pytest.raises(SettingsError, match=r"has no onnx/table\.bin"):
        embedder(tmp_path)
    with pytest.raises(SettingsError, match=r"outside its folder: \.\./table\.bin"):
        embedder(export(tmp_path, weights="../table.bin"))


def test_a_network_may_take_int32(tmp_path):
    assert embedder(export(tmp_path, kind=TensorProto.INT32)).text("cat") == pytest.approx([0.6, 0.8])


def test_a_long_context_is_used_only_if_asked_for_or_stored(tmp_path, monkeypatch):
    (export(tmp_path) / "sentence_bert_config.json").write_text('{"max_seq_length": 8192}')
    session, lengths = network.onnxruntime.InferenceSession, []
    run = session.run
    monkeypatch.setattr(session, "run", lambda *a: lengths.append(a[2]["input_ids"].size) or run(*a))
    embedder(tmp_path).text("cat " * 9000)
    assert lengths == [512, 512]  # The trial at the start, and the text.
    long = embedder(tmp_path, encoder__max_tokens=9999).identity
    assert long["max_tokens"] == 8192 and embedder(tmp_path, long).identity == long


@pytest.mark.parametrize(("layers", "groups"), [(1, []), (2, [[0]]), (5, [[0, 1], [2, 3]])])
def test_an_embedding_is_the_last_layer_and_the_halves_of_the_others_from_their_centres(
    layers, groups, tmp_path
):
    def unit(vector):
        return vector / np.linalg.norm(vector)

    def parts(text):
        means = [unit(mean) for mean in tiny.mean_after_each_layer(text, layers)]
        return np.array([means[-1], *(unit(sum(means[i] for i in group)) for group in groups)])

    whole = Embedder(settings_with(features__encoder=str(tiny.write(tmp_path, layers))))
    assert not set(" ".join(TEXTS).split()) & set(tiny.WORDS[1:])  # So each is read as unknown words.
    expected = np.concatenate([unit(each) for each in parts("t0w1 t2w5 t3w0") - parts("?")])
    assert whole.text("t0w1 t2w5 t3w0") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "config", "prompt"),
    [
        (
            "model",
            {"prompts": {"query": "q: ", "Classification": "c: "}, "default_prompt_name": "query"},
            "c: ",
        ),
        ("model", {"prompts": {"query": "q: "}, "default_prompt_name": "query"}, "q: "),
        ("model", {"prompts": {"query": "q: ", "document": ""}, "default_prompt_name": None}, ""),
        ("multilingual-e5-base", {}, "query: "),
        ("multilingual-e5-large-instruct", {}, ""),
        ("style5-base", {}, ""),
    ],
)
def test_the_prompt_is_the_models_own_unless_one_is_set_or_stored(name, config, prompt, tmp_path):
    folder = export(tmp_path / name)
    (folder / "config_sentence_transformers.json").write_text(json.dumps(config))
    identity = embedder(folder).identity
    assert identity["prefix"] == prompt
    assert embedder(folder, encoder__prefix=" ").identity["prefix"] == " "
    assert embedder(folder, identity | {"prefix": ""}).identity["prefix"] == ""


def test_safetensors_without_their_extra_say_what_to_install(tmp_path, monkeypatch):
    (export(tmp_path) / "model.safetensors").write_text("weights")
    monkeypatch.setattr(conversion, "cached_assets_path", lambda *_: tmp_path)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert embedder(tmp_path).identity["file"] == "onnx/model.onnx"
    (tmp_path / "onnx/model.onnx").unlink()
    with pytest.raises(SettingsError, match=r"needs sentence_transformers: pip install '\.\[transformers\]'"):
        embedder(tmp_path)
