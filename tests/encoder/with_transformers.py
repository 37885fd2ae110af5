"""Models that have only safetensors. These tests need the `transformers` extra, so the suite leaves them out.

pip install -e '.[transformers]' pytest pytest-timeout && pytest tests/encoder/with_transformers.py
"""

import json
import shutil
import string
import sys

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling

from stream_cls.encoder import conversion, network
from stream_cls.encoder.embedder import Embedder
from stream_cls.errors import SettingsError
from tests.encoder.examples import TAUGHT, UNSEEN
from tests.engine.streams import Harness, settings_with

TEXTS = ["a", "Where is my refund?", "the quick brown fox jumps over the lazy dog " * 30]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A random model with all that is unusual: shards, two poolings without the prompt, a dense step."""
    monkeypatch.setattr(conversion, "cached_assets_path", lambda *_: tmp_path)
    torch.manual_seed(0)
    letters = [mark + letter for mark in ("", "##") for letter in string.ascii_lowercase]
    words = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters])}
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=32,
    )
    bert, folder = transformers.BertModel(config), tmp_path / "model"
    bert.save_pretrained(folder)
    transformers.BertTokenizer(vocab=words).save_pretrained(folder)
    steps = [
        Transformer(str(folder), max_seq_length=64),
        Pooling(16, ("mean", "max"), include_prompt=False),
        Dense(32, 8),
    ]
    SentenceTransformer(modules=steps, prompts={"classification": "sort "}).save(
        str(folder), create_model_card=False
    )
    (folder / "model.safetensors").unlink()
    bert.save_pretrained(folder, max_shard_size="30KB")
    return folder


def embedder(name, stored=None):
    return Embedder(settings_with(features__encoder=str(name)), stored, linear=True)


def test_the_copy_gives_the_models_own_vectors_and_is_made_once(folder, monkeypatch):
    expected = SentenceTransformer(str(folder)).encode(TEXTS, prompt="sort ", normalize_embeddings=True)
    first = embedder(folder)
    assert first.identity["file"] == "model.safetensors.index.json"
    assert np.array([first.text(text) for text in TEXTS]) == pytest.approx(expected, abs=0.01)  # In 8 bits.
    assert np.abs(expected[0] - expected[1]).max() > 0.05
    monkeypatch.setattr(network, "_open", {})
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    moved = shutil.copytree(folder, folder.with_name("moved"))
    assert (embedder(moved, first.identity).text("a") == first.text("a")).all()
    assert Embedder(settings_with(features__encoder=str(moved))).sizes == [8, 16, 16]


def test_a_pickle_is_never_loaded(folder):
    """The library would load any file that the index of shards names."""
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    shards = {file: load_file(folder / file) for file in index["weight_map"].values()}
    torch.save({k: v for shard in shards.values() for k, v in shard.items()}, folder.with_name("all.bin"))
    index["weight_map"] = dict.fromkeys(index["weight_map"], str(folder.with_name("all.bin")))
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(SettingsError, match="cannot convert"):
        embedder(folder)


def test_a_models_own_code_is_never_run(folder):
    ran = folder.with_name("ran")
    (folder / "own.py").write_text(f"open({str(ran)!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(SettingsError, match=r"cannot convert.*custom code"):
        embedder(folder)
    assert not ran.exists()


def test_weights_that_are_missing_are_not_made_up(folder):
    for shard in folder.glob("model-*.safetensors"):
        save_file({k: v.clone() for k, v in load_file(shard).items() if "query.weight" not in k}, shard)
    with pytest.raises(SettingsError, match="its weights do not fit its architecture"):
        embedder(folder)


def test_e5_works_by_its_name():
    name = "intfloat/e5-small-v2"
    expected, own = SentenceTransformer(name).encode(TEXTS, prompt="query: "), embedder(name)
    assert min(own.text(text) @ each for text, each in zip(TEXTS, expected, strict=True)) > 0.98
    words, both = Harness(), Harness(features__encoder=name)
    words.send(TAUGHT), both.send(TAUGHT)
    assert both.test(UNSEEN) > words.test(UNSEEN)
