"""The Apache Kafka broker that tests marked `kafka` share."""

import os
import shutil

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("kafka") and not (shutil.which("java") and shutil.which("mvn")):
        reason = "the Kafka tests need Java 17 or later, and Maven"
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    from tests.kafka.broker import Broker

    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running
