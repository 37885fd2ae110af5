"""Who may use the HTTP API."""

from typing import Annotated

from msgspec import Meta

from stream_cls.settings.section import Section


class HttpSettings(Section, frozen=True):
    """Who may use the HTTP API."""

    token_from: Annotated[
        str,
        Meta(
            description="Where the API's bearer token is: `env:NAME` or `file:PATH`. "
            "Without one, the API answers only on a loopback address.",
            pattern="^$|^(env|file):.",
        ),
    ] = ""
