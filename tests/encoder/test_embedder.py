import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from stream_cls.batch import Documents
from stream_cls.encoder import files
from stream_cls.encoder.embedder import Embedder
from stream_cls.encoder.layers import between_layers
from stream_cls.encoder.network import onnxruntime  # Imported there with its telemetry off.
from stream_cls.errors import SettingsError
from tests.encoder.examples import MODEL, TAUGHT, UNSEEN, encoded
from tests.engine.streams import settings_with

NETWORK = "onnx/model_quantized.onnx"
HELLO_WORLD = [101, 7592, 2088, 102]


@pytest.fixture
def folder(tmp_path):
    source, folder = files.ModelFiles(MODEL, "", "").folder, tmp_path / "model"
    (folder / "onnx").mkdir(parents=True)
    (folder / "1_Pooling").mkdir()
    for name in (NETWORK, "tokenizer.json", "tokenizer_config.json", "config.json"):
        shutil.copyfile(source / name, folder / name)
    return folder


def embedder(name, **changes):
    return Embedder(settings_with(features__encoder=str(name), **changes), linear=True)


@pytest.mark.parametrize(
    ("config", "setting", "pool"),
    [
        ({}, None, lambda t: t.sum(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, None, lambda t: t[0]),
        ({"pooling_mode_max_tokens": True}, None, lambda t: t.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, None, lambda t: t[3]),
        ({"pooling_mode_weightedmean_tokens": True}, "first", lambda t: t[0]),
    ],
)
def test_it_pools_as_the_model_says(folder, config, setting, pool):
    (folder / "1_Pooling/config.json").write_text(json.dumps(config))
    ids = np.array([HELLO_WORLD])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = pool(onnxruntime.InferenceSession(folder / NETWORK).run(None, inputs)[0][0])
    got = embedder(folder, encoder__pooling=setting).text("Hello world")
    assert got == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


def test_it_reads_a_document_as_the_word_model_does():
    documents = Documents.of(["Q&amp;A"], [f"<style>{'p { top: 0 }' * 200}</style><p>rеfund me</p>"])
    cleaning, raw = embedder(MODEL), embedder(MODEL, features__html=False)
    assert (cleaning.document(documents, 0) == cleaning.text("Q&A\nrefund me")).all()
    assert (raw.document(documents, 0) != raw.text("Q&A\nrefund me")).any()


def test_it_reads_up_to_the_models_own_limit(folder):
    assert embedder(folder, encoder__max_tokens=9999).identity["max_tokens"] == 128
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 10}')
    text = embedder(folder).text
    assert (text("a " * 8 + "cat") == text("a " * 8 + "dog " * 100_000)).all()
    assert (text("a " * 7 + "cat") != text("a " * 7 + "dog")).any()


def test_a_prefix_is_read_and_special_tokens_stay_text():
    plain = embedder(MODEL)
    assert (embedder(MODEL, encoder__prefix="query: ").text("x") == plain.text("query: x")).all()
    assert (plain.text("a [SEP] b") == plain.text("a [ sep ] b")).all()


def test_the_inner_layers_of_a_real_export_are_found():
    graph = files.read_network(files.ModelFiles(MODEL, "", "").as_published().network).graph
    assert between_layers(graph) == [f"/encoder/layer.{i}/output/LayerNorm/Add_1_output_0" for i in range(5)]


def test_threads_do_not_change_a_vector():
    text = "the quick brown fox jumps over the lazy dog " * 10
    assert (embedder(MODEL, encoder__threads=2).text(text) == embedder(MODEL).text(text)).all()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        (NETWORK, None, "a pickle, such as pytorch_model.bin, is never loaded"),
        (NETWORK, "not a network", "cannot run"),
        ("1_Pooling/config.json", "{", "cannot read"),
        ("1_Pooling/config.json", '{"pooling_mode": "weightedmean"}', "choose an encoder.pooling"),
        ("sentence_bert_config.json", '{"max_seq_length": 600}', "cannot run"),
    ],
)
def test_a_broken_model_is_named_at_the_start(folder, file, content, message):
    (folder / file).unlink() if content is None else (folder / file).write_text(content)
    with pytest.raises(SettingsError, match=message):
        embedder(folder, encoder__max_tokens=9999)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(SettingsError, match="absent is not a folder"):
        embedder(tmp_path / "absent")


def test_a_state_takes_the_same_file_from_anywhere_and_no_other(folder, tmp_path):
    harness = encoded()
    harness.send(TAUGHT)
    before = harness.ask(UNSEEN[0]["text"])
    harness.restart(tmp_path, settings_with(features__encoder=str(folder), encoder__max_tokens=12))
    assert harness.ask(UNSEEN[0]["text"]) == before
    weights = bytearray((folder / NETWORK).read_bytes())
    weights[5_000_000] ^= 1
    (folder / NETWORK).write_bytes(weights)
    with pytest.raises(SettingsError, match="another encoder: the network's SHA-256"):
        harness.restart(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features__encoder": ""}, "features.encoder is"),
        ({"encoder__pooling": "max"}, "the pooling"),
        ({"encoder__max_tokens": 20}, "the length limit"),
        ({"encoder__prefix": "x"}, "encoder.prefix"),
    ],
)
def test_other_vectors_are_refused(change, message, tmp_path):
    settings = settings_with(**{"features__encoder": MODEL, "encoder__max_tokens": 12} | change)
    with pytest.raises(SettingsError, match=message):
        encoded().restart(tmp_path, settings)


def test_the_stored_revision_is_the_one_fetched(monkeypatch, tmp_path):
    harness, asked, download = encoded(), [], files.snapshot_download
    revision = harness.head.embedder.identity["revision"]
    monkeypatch.setattr(
        files, "snapshot_download", lambda *a, **k: asked.append(k["revision"]) or download(*a, **k)
    )
    harness.restart(tmp_path)
    assert asked == [revision] and len(revision) == 40


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "stream_cls.encoder.network", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SettingsError, match=r"needs onnxruntime: pip install '\.\[encoder\]'"):
        encoded()


def test_with_the_encoder_off_none_of_it_is_imported():
    program = (
        "import sys; from stream_cls.engine import warm_up; from stream_cls.settings import Settings;"
        "warm_up(Settings()); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not {"stream_cls.encoder", "onnxruntime", "tokenizers"} & {*modules.stdout.split()}
