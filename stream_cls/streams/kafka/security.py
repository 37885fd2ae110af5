"""The security settings, checked alike for every client library, and the refusals that they can meet."""

import ssl

from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.settings.secrets import read_secret
from stream_cls.streams.interface import Outage

# A listener that expects another protocol, or a client certificate, just hangs up.
_HANG_UP_HINT = "; if it is up, check kafka.security_protocol and kafka.certificate_file"


def tls_context(settings: KafkaSettings) -> ssl.SSLContext | None:
    """Load the certificates, if the protocol has TLS."""
    if "SSL" not in settings.security_protocol:
        if settings.certificate_file or (
            settings.ca_file and not settings.oauth_token_url.startswith("https:")
        ):
            raise SettingsError("certificates are used only when kafka.security_protocol is SSL or SASL_SSL")
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file or None)
    except OSError as error:
        raise SettingsError(f"cannot load kafka.ca_file {settings.ca_file}: {error}") from None
    # Python 3.13 turns this on, and then refuses private authorities that Java and librdkafka accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.certificate_file:
        try:
            context.load_cert_chain(
                settings.certificate_file, settings.key_file or None, key_password(settings)
            )
        except OSError as error:
            raise SettingsError(
                f"cannot load kafka.certificate_file with kafka.key_file and kafka.key_password_from: {error}"
            ) from None
    return context


def key_password(settings: KafkaSettings) -> str:
    return read_secret("kafka.key_password_from", settings.key_password_from)


def sasl_password(settings: KafkaSettings) -> str | None:
    """Check the SASL settings, and read the password if the brokers are to be given one."""
    mechanism = settings.sasl_mechanism
    if bool(settings.oauth_token_url) != (mechanism == "OAUTHBEARER"):
        raise SettingsError("kafka.sasl_mechanism=OAUTHBEARER and kafka.oauth_token_url each need the other")
    if mechanism == "AWS_MSK_IAM":
        if settings.security_protocol != "SASL_SSL" or settings.username or settings.password_from:
            raise SettingsError("AWS_MSK_IAM needs kafka.security_protocol=SASL_SSL, and no user or password")
        return None
    if "SASL" not in settings.security_protocol:
        if settings.username or settings.password_from or settings.oauth_token_url:
            raise SettingsError(
                "a user is signed in only when kafka.security_protocol is SASL_SSL or SASL_PLAINTEXT"
            )
        return None
    if not (settings.username and settings.password_from):
        raise SettingsError(f"{settings.security_protocol} needs kafka.username and kafka.password_from")
    if mechanism == "OAUTHBEARER":
        return None
    return read_secret("kafka.password_from", settings.password_from)


def wrong_mechanism(servers: str) -> StreamError:
    return StreamError(f"Kafka at {servers} does not offer this kafka.sasl_mechanism")


def wrong_password(servers: str) -> StreamError:
    return StreamError(
        f"Kafka at {servers} refused the user name or password; "
        "check kafka.username, kafka.password_from and kafka.sasl_mechanism"
    )


def untrusted(servers: str, cause: str) -> StreamError:
    return StreamError(f"the certificate of Kafka at {servers} is not trusted; check kafka.ca_file: {cause}")


def no_answer(servers: str, cause: str, *, hung_up: bool) -> Outage:
    hint = _HANG_UP_HINT if hung_up else ""
    return Outage(f"Kafka at {servers} does not answer" + (f" ({cause})" if cause else "") + hint)
