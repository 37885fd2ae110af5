"""The Apache Kafka broker that tests marked `kafka` share."""

import gc
import logging
import os
import shutil

import pytest

from tests.kafka.conftest import broker  # noqa: F401


def pytest_collection_modifyitems(items):
    """Spread the files that mostly wait for a broker among those that compute, so that no core is idle."""
    waits = {item.path for item in items if item.get_closest_marker("kafka")}
    paths, place = list(dict.fromkeys(item.path for item in items)), {}
    for kind in (True, False):
        own = [path for path in paths if (path in waits) == kind]
        place |= {path: i / len(own) * (0.8 if kind else 1) for i, path in enumerate(own)}
    items.sort(key=lambda item: place[item.path])


def pytest_collection_finish():
    """As the command does. Or each full collection would look through all that the tests import."""
    gc.freeze()
    gc.set_threshold(50_000)
    logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)  # It warns whenever the machine is busy.


@pytest.fixture(autouse=True)
def _log_level():
    """A command that runs in this process sets it, which would show in the next test's `caplog`."""
    yield
    logging.getLogger("stream_cls").setLevel(logging.NOTSET)


def pytest_runtest_setup(item):
    if item.get_closest_marker("kafka") and not (shutil.which("java") and shutil.which("mvn")):
        reason = "the Kafka tests need Java 17 or later, and Maven"
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
