"""Receives the bodies of requests, within limits of size, time and memory."""

import asyncio

from fastapi import Request
from starlette.requests import ClientDisconnect

from stream_cls.events import Reason
from stream_cls.web.replies import Refusal

MAX_BODY_BYTES = 4 << 20
MAX_HELD_BYTES = 64 << 20
UPLOAD_SECONDS = 30.0
_SMALL_BYTES = 64 << 10  # The server buffers as much for any connection, so these are never turned away.


class Uploads:
    """Used only on the server's event loop, so it needs no lock."""

    def __init__(self) -> None:
        self._held = 0  # By all the bodies that are still arriving.

    async def body_of(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._held += len(chunk)
                    self._check(len(body))
            return bytes(body)
        except ClientDisconnect:
            raise Refusal(400, Reason.INVALID_JSON, "the body was cut short") from None
        except TimeoutError:
            raise Refusal(
                408, "timeout", f"the body did not arrive within {UPLOAD_SECONDS:g} seconds"
            ) from None
        finally:
            self._held -= len(body)
            body.clear()  # A refusal's traceback would keep it until the next garbage collection.

    def _check(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise Refusal(413, Reason.TOO_LARGE, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
        if size > _SMALL_BYTES and self._held > MAX_HELD_BYTES:
            raise Refusal(503, "unavailable", "too many large bodies are arriving at once")
