"""Which client a worker gets."""

import sys

import confluent_kafka
import pytest

from stream_cls.errors import SettingsError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.cluster import client_for

EITHER = {
    "consumer_options": {"client_id": "a", "client_rack": "b", "max_poll_records": 5},
    "producer_options": {"compression_type": "zstd", "linger_ms": 0},
}


def client(**settings):
    """Making one checks its options, and connects to nothing."""
    return type(client_for(["127.0.0.1:9092"], KafkaSettings(**settings))).__name__


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "NativeClient"),
        (EITHER, "NativeClient"),
        (EITHER | {"client": "kafka-python"}, "PythonClient"),
        ({"producer_options": {"max_request_size": 1_000_000}}, "PythonClient"),
        ({"producer_options": {"message_max_bytes": 1_000_000}}, "NativeClient"),
        ({"consumer_options": {"fetch_max_wait_ms": 10}}, "PythonClient"),
        # Both have this one, but librdkafka would not start with it above the transaction's timeout.
        ({"producer_options": {"delivery_timeout_ms": 120_000}}, "PythonClient"),
        ({"producer_options": {"batch_size": 1000}, "client": "librdkafka"}, "NativeClient"),
    ],
)
def test_librdkafka_is_used_unless_a_setting_says_otherwise(settings, expected):
    assert client(**settings) == expected


@pytest.mark.parametrize("version", [None, "2.3.0", "3.0.0rc1"])
def test_without_a_supported_confluent_kafka_it_is_kafka_python(monkeypatch, version):
    if version:
        monkeypatch.setattr(confluent_kafka, "version", lambda: version)
    else:
        monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert client() == "PythonClient"
    with pytest.raises(SettingsError, match="pip install"):
        client(client="librdkafka")


def test_a_mistyped_option_is_the_one_that_is_blamed():
    with pytest.raises(SettingsError, match=r"producer_options\.lingre_ms"):
        client(producer_options={"max_request_size": 1_000_000, "lingre_ms": 1})
