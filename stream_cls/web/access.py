"""Decides who may use the API."""

import hmac
import ipaddress
import re

from fastapi import Request

from stream_cls.errors import SettingsError
from stream_cls.settings.process import HttpSettings
from stream_cls.settings.secrets import read_secret
from stream_cls.web.replies import Refusal


class Gate:
    """Checks a request to a server that was told to listen on `host`, and is bound to `bound_to`."""

    def __init__(self, settings: HttpSettings, host: str, bound_to: str) -> None:
        self._token = read_secret("http.token_from", settings.token_from).encode(errors="replace")
        if settings.token_from and not re.fullmatch(rb"[!-~]+", self._token):
            raise SettingsError(
                f"the token in {settings.token_from} (http.token_from) must be one word of printable ASCII"
            )
        self._names = {"localhost", host.lower()}
        self.needs_token = bool(self._token)
        self.is_off = not self._token and not _is_loopback(bound_to)

    async def __call__(self, request: Request) -> None:
        if self.is_off:
            raise Refusal(403, "api_off", "on this address the API is off until http.token_from is set")
        if _is_cross_origin(request):
            raise Refusal(403, "cross_origin", "requests from another origin are refused")
        if self._token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self._token):
                raise Refusal(401, "unauthorised", "the Authorization header needs the right bearer token")
        else:
            # A site can point its own name at 127.0.0.1, and so become this origin in a browser's eyes.
            name = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
            if name not in self._names and not _is_loopback(name):
                raise Refusal(
                    403, "unexpected_host", "without a token, the Host header must be a loopback one"
                )


def _is_cross_origin(request: Request) -> bool:
    """A browser's own verdict comes first, since it stays right behind a proxy that rewrites Host."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
