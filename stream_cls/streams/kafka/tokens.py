"""Bearer tokens for SASL: shared by all connections of a process, and renewed before they expire."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.issuers import Token, aws_region, from_aws, from_token_server

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0  # After a failure. Each connection asks, and the issuer should not hear from them all.


class Tokens:
    """Any thread may ask.

    Credentials that never worked are an error. Once they have, any refusal is an outage, since an expired
    token or a secret that is being replaced looks the same.
    """

    def __init__(self, issue: Callable[[], Token], hint: str) -> None:
        self.accepted = False  # By a broker, ever.
        self._issue, self._hint = issue, hint
        self._lock = threading.Lock()
        self._token: Token | None = None
        self.renew_at = 0.0
        self._failure: StreamError | SettingsError | None = None

    def current(self) -> Token:
        """Renew a token halfway through its life, so that a connection has the other half to ask again."""
        with self._lock:
            if time.time() >= self.renew_at:
                self._renew()
            if self._token and time.time() < self._token.expires:
                return self._token
            failure = self._failure or Outage("the token for Kafka has expired")
            raise (Outage if self.accepted else type(failure))(str(failure))

    def refusal(self, servers: str, cause: str) -> StreamError:
        """A broker has refused a token, so the next connection gets a new one."""
        with self._lock:
            self._token = None
            if self._failure:
                return Outage(str(self._failure))
            self.renew_at = 0.0
        message = f"Kafka at {servers} refused the token ({cause}); check {self._hint}"
        return Outage(message) if self.accepted else StreamError(message)

    def _renew(self) -> None:
        try:
            self._token, self._failure = self._issue(), None
        except (StreamError, SettingsError) as error:
            if self._token and not self._failure:
                log.warning("%s; using the last token until it expires", error)
            self._failure, self.renew_at = error, time.time() + _RETRY_SECONDS * self.accepted
        else:
            self.renew_at = (time.time() + self._token.expires) / 2


_shared: dict[bytes, Tokens] = {}


def tokens_for(servers: Sequence[str], settings: KafkaSettings) -> Tokens | None:
    """Return the tokens, if the mechanism has any. Nothing is fetched yet."""
    if settings.sasl_mechanism == "AWS_MSK_IAM":
        region = aws_region(servers, settings)
        tokens = Tokens(
            partial(from_aws, region), "kafka.aws_region, and that IAM allows kafka-cluster:Connect"
        )
    elif settings.sasl_mechanism == "OAUTHBEARER":
        hint = "kafka.oauth_scope, kafka.oauth_parameters and kafka.oauth_extensions"
        tokens = Tokens(partial(from_token_server, settings), hint)
    else:
        return None
    # A job's clients differ in these, which no token depends on.
    common = msgspec.structs.replace(settings, name="", consumer_options={})
    return _shared.setdefault(msgspec.json.encode((servers, common)), tokens)
