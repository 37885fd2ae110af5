"""How Kafka is reached."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta

from stream_cls.settings.section import Section

# Settings are stored with the model and shown to operators, so they only ever say where a secret is.
_SECRET_PLACE = "^$|^(env|file):."
_Options = dict[str, bool | int | float | str]


class KafkaSettings(Section, frozen=True):
    """How Kafka is reached."""

    client: Annotated[
        Literal["auto", "kafka-python", "librdkafka"],
        Meta(description="The client library. `auto` prefers librdkafka if it is installed."),
    ] = "auto"
    guarantee: Annotated[
        Literal["exactly_once", "at_least_once"],
        Meta(
            description="`exactly_once` uses transactions. `at_least_once` is quicker, but may repeat "
            "predictions."
        ),
    ] = "exactly_once"
    name: Annotated[
        str,
        Meta(
            description="A single worker's consumer group and transactional id. Unset: made from the "
            "topics' names at the first start."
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
    start: Annotated[
        str,
        Meta(description="Where the first start begins: `beginning`, `now`, or an ISO 8601 time."),
    ] = "beginning"
    learn_history: Annotated[
        bool, Meta(description="Learn from the records before `kafka.start`, instead of skipping them.")
    ] = False
    keep_trace_headers: Annotated[
        bool, Meta(description="Copy the W3C headers `traceparent` and `tracestate` to the prediction.")
    ] = True
    keep_headers: Annotated[
        tuple[str, ...], Meta(description="Further headers to copy to the prediction, in any letter case.")
    ] = ()
    keep_time: Annotated[bool, Meta(description="Give a prediction its event's timestamp.")] = False
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
        Meta(description="The protocol of the brokers' listener."),
    ] = "PLAINTEXT"
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"],
        Meta(description="How to sign in under SASL. `AWS_MSK_IAM` needs the extra `msk`."),
    ] = "PLAIN"
    username: Annotated[str, Meta(description="The SASL user, or the OAuth client's id.")] = ""
    password_from: Annotated[
        str,
        Meta(
            description="Where the SASL password or the OAuth client's secret is: `env:NAME` or `file:PATH`.",
            pattern=_SECRET_PLACE,
        ),
    ] = ""
    oauth_token_url: Annotated[str, Meta(description="The token endpoint, for `OAUTHBEARER`.")] = ""
    oauth_scope: Annotated[str, Meta(description="The scopes to request, separated by spaces.")] = ""
    oauth_parameters: Annotated[
        dict[str, str], Meta(description="Further parameters of that request, such as `audience`.")
    ] = {}
    oauth_extensions: Annotated[
        dict[str, str], Meta(description="SASL extensions for the brokers, such as `logicalCluster`.")
    ] = {}
    aws_region: Annotated[
        str,
        Meta(
            description="For `AWS_MSK_IAM`. By default the one in the brokers' names, or else `AWS_REGION`."
        ),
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
        for option in (*self.consumer_options, *self.producer_options, *self.oauth_parameters):
            if re.search("pass(word|phrase)|secret|jaas|assertion|key.pem", option):
                raise ValueError(f"{option} would be stored with the model; use kafka.password_from")
        if not re.fullmatch(
            r"|https?://(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?(?:[/?][!-~]*)?", self.oauth_token_url
        ):
            raise ValueError("oauth_token_url must be an http or https URL, with no credentials in it")
        for name, value in self.oauth_extensions.items():  # RFC 7628, section 3.1.
            if name == "auth" or not (re.fullmatch("[A-Za-z]+", name) and re.fullmatch("[ -~]+", value)):
                raise ValueError(f"oauth_extensions.{name} must have a name of letters, and an ASCII value")
        if self.start_time is None and self.learn_history and self.start != "now":
            raise ValueError("learn_history needs a kafka.start, before which the history lies")

    @property
    def start_time(self) -> int | None:
        """In milliseconds since 1970, if `start` is a time. One without a zone is in UTC."""
        if self.start in ("beginning", "now"):
            return None
        try:
            moment = datetime.fromisoformat(self.start)
        except ValueError:
            raise ValueError("start must be beginning, now, or a time such as 2026-03-14T12:00Z") from None
        return max(0, round(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))
