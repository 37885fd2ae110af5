"""Machine code is used again wherever the sources are the same, and never where they are not."""

import runpy
import shutil
import sys
from types import ModuleType

import pytest

SOURCE = """
from stream_cls.compiled import inlined, kernel
from elsewhere import FACTOR

@inlined
def scaled(x):
    return FACTOR * x

@kernel
def answer(x):
    return scaled(x) + 1
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Load the kernel as a new process would. Return its answer for 10, and whether it had to be compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    folders = (tmp_path / str(number) for number in range(100))

    def start(source=SOURCE, factor=2):
        (folder := next(folders)).mkdir()
        (folder / "kernels.py").write_text(source)
        for name in ("elsewhere", "kernels"):
            monkeypatch.setitem(sys.modules, name, ModuleType(name))
        sys.modules["elsewhere"].FACTOR = factor
        answer = runpy.run_path(folder / "kernels.py", run_name="kernels")["answer"]
        return answer(10), bool(answer.stats.cache_misses)

    return start


def test_another_installation_of_the_same_sources_compiles_nothing(start):
    assert [start(), start()] == [(21, True), (21, False)]


def test_an_edited_piece_or_a_constant_from_elsewhere_is_compiled_in(start):
    start()
    assert start(SOURCE.replace("FACTOR * x", "FACTOR - x")) == (-7, True)
    assert start(factor=3) == (31, True)


def test_a_cut_file_is_replaced(start, tmp_path):
    start()
    [file] = (path for path in tmp_path.glob("cache/*/*") if path.suffix != ".lock")
    file.write_bytes(file.read_bytes()[:100])
    assert [start(), start()] == [(21, True), (21, False)]


def test_a_cache_that_cannot_be_written_is_done_without(start, tmp_path):
    start()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("not a folder")
    assert start() == (21, True)
