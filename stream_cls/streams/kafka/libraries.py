"""Which client library serves some settings."""

from typing import Literal

from stream_cls.errors import SettingsError
from stream_cls.settings.kafka import KafkaSettings

# Others of one name differ between the two, in their limits or in what they depend on.
_SHARED_OPTIONS = {"client_id", "client_rack", "compression_type", "linger_ms", "max_poll_records"}
_CONFLUENT_KAFKA = (2, 16), (3, 0)  # The range of the extra. Another program may have installed its own.


def library_for(settings: KafkaSettings) -> Literal["kafka-python", "librdkafka"]:
    if settings.client == "kafka-python" or (settings.client == "auto" and _has_python_option(settings)):
        return "kafka-python"
    if _has_librdkafka():
        return "librdkafka"
    if settings.client == "librdkafka":
        raise SettingsError("kafka.client=librdkafka needs: pip install '.[librdkafka]' in a clone")
    return "kafka-python"


def _has_python_option(settings: KafkaSettings) -> bool:
    if not (given := {*settings.consumer_options, *settings.producer_options} - _SHARED_OPTIONS):
        return False
    from kafka import KafkaConsumer, KafkaProducer

    return not given.isdisjoint(KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG)


def _has_librdkafka() -> bool:
    try:
        from confluent_kafka import version
    except ImportError:
        return False
    oldest, too_new = _CONFLUENT_KAFKA
    return oldest <= tuple(map(int, str(version()).split(".")[:2])) < too_new
