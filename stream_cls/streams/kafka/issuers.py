"""Where a bearer token comes from: an OAuth server, or AWS's signer. No error quotes a secret or a token."""

import base64
import contextlib
import importlib.util
import os
import re
import ssl
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote_plus, urlencode

import msgspec

from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.settings.secrets import read_secret
from stream_cls.streams.interface import Outage

_ASSUMED_SECONDS = 300.0  # For a token that does not say how long it lasts.
_LONGEST_REPLY = 1 << 20
_TRY_AGAIN = (408, 429)
_ERRORS = (
    "invalid_(?:request|client|grant|scope|target)|unauthorized_client|unsupported_grant_type|access_denied"
)
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?:")


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires: float  # In seconds since 1970.


class _Reply(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class _Claims(msgspec.Struct):
    exp: float


def from_token_server(settings: KafkaSettings) -> Token:
    """The client credentials grant of RFC 6749, section 4.4."""
    asked_at, reply = time.time(), _ask(settings)
    try:
        found = msgspec.json.decode(reply, type=_Reply, strict=False)  # Some give the seconds as a string.
    except ValueError:
        found = _Reply("")
    if not re.fullmatch(r"[\w.~+/-]+=*", found.access_token, re.ASCII):  # RFC 6750, section 2.1.
        raise StreamError(
            f"the reply of {settings.oauth_token_url} has no usable access_token; check kafka.oauth_token_url"
        )
    expires = asked_at + found.expires_in if found.expires_in else _expiry_in(found.access_token)
    return Token(found.access_token, expires or asked_at + _ASSUMED_SECONDS)


def _ask(settings: KafkaSettings) -> bytes:
    from http.client import HTTPException
    from urllib import error, request

    url, secret = settings.oauth_token_url, read_secret("kafka.password_from", settings.password_from)
    form = {"grant_type": "client_credentials", **settings.oauth_parameters}
    form |= {"scope": settings.oauth_scope} if settings.oauth_scope else {}
    basic = base64.b64encode(f"{quote_plus(settings.username)}:{quote_plus(secret)}".encode()).decode()
    headers = {"Authorization": f"Basic {basic}", "Accept": "application/json"}
    opener = request.OpenerDirector()  # With no handler for redirects, which would take the secret along.
    for handler in (
        request.ProxyHandler(),
        request.HTTPHandler(),
        request.HTTPSHandler(context=_trust(settings)),
    ):
        opener.add_handler(handler)
    try:
        asking = request.Request(url, urlencode(form).encode(), headers)
        with opener.open(asking, timeout=settings.timeout_seconds / 2) as response:
            status, body = response.status, response.read(_LONGEST_REPLY)
    except (OSError, HTTPException) as failure:
        cause = failure.reason if isinstance(failure, error.URLError) else failure
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise StreamError(
                f"the certificate of {url} is not trusted; check kafka.ca_file: {cause}"
            ) from None
        reason = cause if isinstance(cause, OSError) else type(cause).__name__
        raise Outage(f"the token server {url} does not answer ({reason})") from None
    if status >= 500 or status in _TRY_AGAIN:
        raise Outage(f"the token server {url} answers with status {status}")
    if status != 200:
        code = re.search(_ERRORS.encode(), body)  # The rest of the reply may repeat what it was sent.
        raise StreamError(
            f"the token server {url} refused with status {status}{f' ({code[0].decode()})' if code else ''}; "
            "check kafka.oauth_token_url, kafka.username, kafka.password_from and kafka.oauth_scope"
        )
    return bytes(body)


def _trust(settings: KafkaSettings) -> ssl.SSLContext | None:
    """The brokers' authority is trusted beside the system's, since a token server is often a public one."""
    if not settings.oauth_token_url.startswith("https:"):
        return None
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.ca_file:
        try:
            context.load_verify_locations(settings.ca_file)
        except OSError as error:
            raise SettingsError(f"cannot load kafka.ca_file {settings.ca_file}: {error}") from None
    return context


def _expiry_in(token: str) -> float | None:
    """Read it from a JSON Web Token."""
    with contextlib.suppress(ValueError, IndexError):
        return msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims).exp
    return None


def aws_region(servers: Sequence[str], settings: KafkaSettings) -> str:
    if not importlib.util.find_spec("aws_msk_iam_sasl_signer"):
        raise SettingsError("kafka.sasl_mechanism=AWS_MSK_IAM needs: pip install '.[msk]' in a clone")
    named = (match[1] for server in servers if (match := _MSK_HOST.search(server)))
    variables = map(os.environ.get, ("AWS_REGION", "AWS_DEFAULT_REGION"))
    if not (region := next(filter(None, (settings.aws_region, *named, *variables)), None)):
        raise SettingsError("AWS_MSK_IAM needs kafka.aws_region, since the brokers' names do not give it")
    return region


def from_aws(region: str) -> Token:
    """Sign with what AWS's own chain finds: variables, a profile, or the role of a pod, task or instance."""
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    from botocore import exceptions

    try:
        value, expires = MSKAuthTokenProvider.generate_auth_token(region)
    except (AttributeError, ValueError):  # The signer does not look whether the chain found any.
        raise SettingsError(
            "AWS_MSK_IAM finds no AWS credentials; give this process a role, a profile, "
            "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ) from None
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.CredentialRetrievalError,
    ) as error:
        raise Outage(f"cannot fetch AWS credentials: {error}") from None
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise SettingsError(f"cannot use the AWS credentials: {error}") from None
    return Token(value, expires / 1000)
