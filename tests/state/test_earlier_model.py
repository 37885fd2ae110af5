"""Which model a rollback returns to when it is given no version."""

from types import SimpleNamespace

import pytest

from stream_cls.engine.removed import Removed
from stream_cls.state.models import earlier_model


@pytest.mark.parametrize(
    ("kept", "abandoned", "present", "expected"),
    [
        ([50, 100, 200], [], 200, 100),
        ([50, 100, 200, 201], [[100, 200]], 201, 50),
        ([50, 100, 200, 201], [[100, 200]], 300, 201),
        ([50, 100, 200], [[100, 200]], 300, 100),  # A group's worker keeps no model at a rollback.
        ([50, 100, 200, 201, 300, 301], [[100, 200], [201, 300]], 301, 50),
    ],
)
def test_it_is_the_latest_that_the_present_one_has_grown_from(tmp_path, kept, abandoned, present, expected):
    (tmp_path / "models").mkdir()
    for n, version in enumerate(kept):
        (tmp_path / f"models/20260101T000000.{n:06}Z-version-{version}.checkpoint").touch()
    learner = SimpleNamespace(version=present, abandoned=abandoned, removed=Removed())
    assert earlier_model(tmp_path, learner, None).model_version == expected
