import pytest

from tests.kafka.broker import LIBRARIES
from tests.kafka.shared import PASSWORD, shared_broker


@pytest.fixture(params=LIBRARIES)
def library(request):
    return request.param


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with shared_broker(tmp_path_factory) as running:
        yield running


@pytest.fixture
def quick_processes(monkeypatch):
    """Spare each worker process a second of importing river's detectors, which only report."""
    monkeypatch.setenv("STREAM_CLS_DRIFT_DETECTOR", "none")


@pytest.fixture
def password(monkeypatch):
    monkeypatch.setenv("TEST_PASSWORD", PASSWORD)
