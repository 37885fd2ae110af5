import pytest

from tests.kafka.broker import LIBRARIES


@pytest.fixture(params=LIBRARIES)
def library(request):
    return request.param
