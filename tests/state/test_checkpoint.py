import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.errors import StateError
from stream_cls.state.checkpoint_file import DamagedCheckpointError, read_checkpoint, write_checkpoint
from tests.state.checkpoints import checkpoint_bytes


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints") / "model"


def test_values_come_back(path):
    values = {"n": 2**70, "x": [0.1, -math.inf, None, True], "é": {"": "\ud83d"}}
    write_checkpoint(path, values | {"tuple": (1, 2), "scalar": np.float32(0.5)})
    assert read_checkpoint(path) == values | {"tuple": [1, 2], "scalar": 0.5}


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12, dtype=np.float32).reshape(3, 4).T,
        np.arange(9, dtype=np.uint64)[::2],
        np.array([True, False, True]),
        np.array(1.5),
        np.zeros((4, 0), np.int16),
        np.frombuffer(b"read-only", np.uint8),
    ],
)
def test_arrays_come_back_ready_for_a_kernel(path, array):
    write_checkpoint(path, {"odd": np.zeros(3, np.uint8), "heads": [{"weights": array}]})
    back = read_checkpoint(path)["heads"][0]["weights"]
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.writeable and back.flags.c_contiguous and back.flags.aligned


def test_the_format_is_pinned(path):
    write_checkpoint(path, {"a": 1, "b": np.array([1, 2], "<i2")})
    manifest = b'{"values":{"a":1,"b":null},"arrays":[{"place":["b"],"dtype":"<i2","shape":[2]}]}'
    assert path.read_bytes() == checkpoint_bytes(manifest, b"\1\0\2\0")


@pytest.mark.parametrize("value", [np.array([object()]), {1: 2}, b"bytes"])
def test_what_would_not_come_back_is_refused(path, value):
    with pytest.raises(TypeError):
        write_checkpoint(path, {"value": value})


def test_every_flipped_bit_and_every_cut_is_noticed(path):
    write_checkpoint(path, {"a": 1, "b": np.arange(2)})
    whole = path.read_bytes()
    number = int.from_bytes(whole)
    flipped = [(number ^ 1 << bit).to_bytes(len(whole)) for bit in range(8 * len(whole))]
    for content in [*flipped, *(whole[:size] for size in range(len(whole))), whole + b"\0"]:
        path.write_bytes(content)
        with pytest.raises(DamagedCheckpointError):
            read_checkpoint(path)


def test_a_newer_format_is_refused_as_such(path):
    path.write_bytes(checkpoint_bytes(b"anything", version=3))
    with pytest.raises(StateError, match=r"format 3.*upgrade") as caught:
        read_checkpoint(path)
    assert not isinstance(caught.value, DamagedCheckpointError)


entries = st.fixed_dictionaries(
    {
        "place": st.lists(st.sampled_from(["a", "b", "z", 0, 5, -1, 2**70]), max_size=3),
        "dtype": st.sampled_from(["<f4", "|u1", "|O", "<f1", "|b8", "V8", "<i8,<i8"]),
        "shape": st.lists(st.sampled_from([0, 1, 2, 8, -1, 2**40, 2**70]), max_size=3),
    }
)


@settings(deadline=None, derandomize=True, max_examples=400)
@given(st.lists(entries, max_size=2), st.sampled_from([0, 1, 4, 8]))
def test_a_false_manifest_with_true_checksums_gives_numbers_or_a_clear_error(path, arrays, size):
    manifest = json.dumps({"values": {"a": None, "b": [None]}, "arrays": arrays}).encode()
    path.write_bytes(checkpoint_bytes(manifest, bytes(size)))
    try:
        snapshot = read_checkpoint(path)
    except DamagedCheckpointError:
        return
    found = [value for value in snapshot.values() if isinstance(value, np.ndarray)]
    assert all(array.dtype.kind in "biuf" and array.nbytes <= size for array in found)


@pytest.mark.parametrize("manifest", [b"[" * 100_000, b"\xff", b"[]", b'{"values": {}}'], ids=len)
def test_a_manifest_that_is_none(path, manifest):
    path.write_bytes(checkpoint_bytes(manifest))
    with pytest.raises(DamagedCheckpointError):
        read_checkpoint(path)
