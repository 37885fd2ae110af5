"""How a schema registry is reached."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from stream_cls.settings.section import Section

_SECRET_PLACE = "^$|^(env|file):."


class RegistrySettings(Section, frozen=True):
    """How the schema registry is reached, for `input.format` and `prediction.format`."""

    url: Annotated[str, Meta(description="Its address, or several with commas between them.")] = ""
    username: Annotated[str, Meta(description="The user or API key, for basic authentication.")] = ""
    password_from: Annotated[
        str, Meta(description="Where its password is: `env:NAME` or `file:PATH`.", pattern=_SECRET_PLACE)
    ] = ""
    token_from: Annotated[
        str,
        Meta(description="Where a bearer token is. It is read anew for each request.", pattern=_SECRET_PLACE),
    ] = ""
    ca_file: Annotated[str, Meta(description="PEM certificates to trust, in place of the system's.")] = ""
    certificate_file: Annotated[str, Meta(description="The client's PEM certificate, for mutual TLS.")] = ""
    key_file: Annotated[
        str, Meta(description="The client's PEM private key, unless it is in the certificate's file.")
    ] = ""
    key_password_from: Annotated[
        str, Meta(description="Where that key's password is.", pattern=_SECRET_PLACE)
    ] = ""
    timeout_seconds: Annotated[
        float, Meta(description="How long a request may take before it counts as an outage.", gt=0, le=300)
    ] = 10.0
    auto_register: Annotated[
        bool, Meta(description="Register the schema of Avro predictions. If off, it must be there already.")
    ] = True

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ValueError("the url would show its password; use registry.username and password_from")
        for parts in map(urlsplit, self.urls):
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("the url must be http://HOST:PORT or https://HOST:PORT")
        if bool(self.username) != bool(self.password_from):
            raise ValueError("username and password_from go together")
        if (self.key_file or self.key_password_from) and not self.certificate_file:
            raise ValueError("a key needs its certificate_file")
        if self.username and self.token_from:
            raise ValueError("give either username or token_from")

    @property
    def urls(self) -> list[str]:
        return [each.strip() for each in self.url.split(",") if each.strip()]
