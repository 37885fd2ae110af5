"""How Kafka is reached."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from stream_cls.settings.section import Section

# Settings are stored with the model and shown to operators, so they only ever say where a secret is.
_SECRET_PLACE = "^$|^(env|file):."
_Options = dict[str, bool | int | float | str]


class KafkaSettings(Section, frozen=True):
    """How Kafka is reached."""

    client: Annotated[
        Literal["kafka-python", "librdkafka"],
        Meta(
            description="The client library. `librdkafka` takes less CPU, and needs the extra of that name."
        ),
    ] = "kafka-python"
    guarantee: Annotated[
        Literal["exactly_once", "at_least_once"],
        Meta(
            description="From topic to topic: `exactly_once` publishes in transactions. `at_least_once` "
            "answers sooner, and may repeat predictions after a failure."
        ),
    ] = "exactly_once"
    name: Annotated[
        str,
        Meta(
            description="The consumer group that holds this worker's offsets, and its transactional id. "
            "By default it is made from the topics' names at the first start. Not for `--group`."
        ),
    ] = ""
    timeout_seconds: Annotated[
        float,
        Meta(
            description="How long a request or a transaction may take before it counts as an outage.",
            ge=1,
            le=300,
        ),
    ] = 10.0
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
        Meta(description="The protocol of the brokers' listener."),
    ] = "PLAINTEXT"
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], Meta(description="How to sign in under SASL.")
    ] = "PLAIN"
    username: Annotated[str, Meta(description="The SASL user.")] = ""
    password_from: Annotated[
        str,
        Meta(description="Where the SASL password is: `env:NAME` or `file:PATH`.", pattern=_SECRET_PLACE),
    ] = ""
    ca_file: Annotated[
        str, Meta(description="PEM certificates to trust under TLS, in place of the system's.")
    ] = ""
    certificate_file: Annotated[str, Meta(description="The client's PEM certificate, for mutual TLS.")] = ""
    key_file: Annotated[
        str, Meta(description="The client's PEM private key, unless it is in the certificate's file.")
    ] = ""
    key_password_from: Annotated[
        str,
        Meta(description="Where that key's password is: `env:NAME` or `file:PATH`.", pattern=_SECRET_PLACE),
    ] = ""
    consumer_options: Annotated[
        _Options, Meta(description="Further options of the client's consumer, such as `client_rack`.")
    ] = {}
    producer_options: Annotated[
        _Options, Meta(description="Further options of the client's producer, such as `compression_type`.")
    ] = {}

    def __post_init__(self) -> None:
        for option in (*self.consumer_options, *self.producer_options):
            if re.search("password|secret|jaas", option):
                raise ValueError(f"{option} would be stored with the model; use kafka.password_from")
