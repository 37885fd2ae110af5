"""Calls an OpenAI-compatible API, on a thread of its own. It follows no redirect, and sends no call twice."""

import asyncio
import contextlib
import email.utils
import logging
import math
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Annotated, Any, NamedTuple

import httpx
import msgspec

from stream_cls.errors import SettingsError
from stream_cls.settings.secrets import read_secret
from stream_cls.settings.teacher import TeacherSettings
from stream_cls.teacher.counts import Failure

MOST_BYTES = 1 << 20
_MOST_LISTED_BYTES = 16 << 20
_LISTING_SECONDS = 5.0
_USUAL_RETRY_AFTER, _LONGEST_RETRY_AFTER = 1.0, 3600.0
_QUOTED_CHARACTERS, _ECHO_CHARACTERS = 200, 16
_TO_CHECK = {401: "teacher.key_from", 404: "teacher.url and teacher.model"}

Read = Callable[[str], tuple[str, ...] | None]
"""Turns the content of a reply into labels, or None if it is invalid."""


class Result(NamedTuple):
    labels: tuple[str, ...] | None = None
    failure: Failure | None = None
    detail: str = ""  # Of a failure. It holds neither the key nor a document.
    retry_after: float = 0.0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    is_of_settings: bool = False  # The failure means a wrong key, address or model.


class Unanswered(Exception):
    def __init__(self, failure: Failure, detail: str) -> None:
        super().__init__(detail)
        self.failure = failure


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None = None
    completion_tokens: Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Usage | None = None


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


class _Error(msgspec.Struct):
    message: str = ""
    error: "_Error | str | None" = None


class Client:
    def __init__(self, settings: TeacherSettings) -> None:
        try:
            self._settings, self._base = settings, httpx.URL(settings.url)
        except httpx.InvalidURL as error:
            raise SettingsError(f"bad value for teacher.url: {error}") from None
        self.name = f"the teacher at {self._base.copy_with(query=None, fragment=None)}"
        self._key = self._read_key()
        try:
            trusted = ssl.create_default_context(cafile=settings.ca_file or None)
        except OSError as error:
            raise SettingsError(f"cannot use teacher.ca_file: {error}") from None
        logging.getLogger("httpx").setLevel(logging.WARNING)  # It would log each call, with its address.
        self._http = httpx.AsyncClient(
            verify=trusted,
            trust_env=False,
            proxy=settings.proxy or None,
            timeout=None,  # Its limits are for each read, so a reply that trickles would never meet them.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=settings.concurrency),
            headers={"Accept-Encoding": "identity", "User-Agent": "stream-cls"},
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="teacher", daemon=True)
        self._thread.start()

    def verify(self) -> bool:
        """Return whether the server lists the model, or False if it has no list.

        Raise `SettingsError` if it refuses the key or lists only others, and `Unanswered` if it is away.
        """
        seconds, model = min(self._settings.timeout_seconds, _LISTING_SECONDS), self._settings.model
        listing = self._exchange("models", None, seconds, _MOST_LISTED_BYTES)
        response, body = asyncio.run_coroutine_threadsafe(listing, self._loop).result()
        if response.status_code in (401, 403):
            problem = "refuses the key of" if self._settings.key_from else "needs a key; set"
            raise SettingsError(f"{self.name} {problem} teacher.key_from (status {response.status_code})")
        if response.has_redirect_location:
            raise SettingsError(
                f"{self.name} redirects, which is not followed; set teacher.url to the target"
            )
        try:
            names = [each.id for each in msgspec.json.decode(body, type=_Models).data]
        except (ValueError, RecursionError):
            return False
        # Ollama and Gemini list a model under a longer name than the one that they take.
        if names and not {model, f"{model}:latest", f"models/{model}"} & set(names):
            some = self._without_key(", ".join(map(repr, sorted(names)[:20])))[:1000]
            more = ", and more" * (len(names) > 20)
            raise SettingsError(f"{self.name} has no teacher.model {model!r}; it has {some}{more}")
        return bool(names)

    def ask(self, request: dict[str, Any], read: Read) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(self._ask(request, read), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _hang_up(self) -> None:
        calls = asyncio.all_tasks() - {asyncio.current_task()}
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)
        await self._http.aclose()

    async def _ask(self, request: dict[str, Any], read: Read) -> Result:
        try:
            response, body = await self._exchange(
                "chat/completions", request, self._settings.timeout_seconds, MOST_BYTES
            )
        except Unanswered as error:
            return Result(None, error.failure, str(error))
        except SettingsError as error:  # The key's file has gone, or the server has another certificate.
            return Result(None, Failure.UNREACHABLE, str(error))
        if not response.is_success:
            return self._refusal(response, body, request)
        try:
            completion = msgspec.json.decode(body, type=_Completion)
        except (ValueError, RecursionError):
            return Result(None, Failure.INVALID, f"{self.name} sent something other than a chat completion")
        choice, usage = completion.choices[0], completion.usage or _Usage()
        used = Result(prompt_tokens=usage.prompt_tokens or 0, completion_tokens=usage.completion_tokens or 0)
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return used._replace(failure=Failure.REFUSED, detail=f"{self.name} declined to answer")
        if (labels := read(choice.message.content or "")) is None:
            cut = ", and was cut at the limit of tokens" * (choice.finish_reason == "length")
            detail = f"a reply of {self.name} was not JSON that names a known class{cut}"
            return used._replace(failure=Failure.INVALID, detail=detail)
        return used._replace(labels=labels)

    async def _exchange(
        self, path: str, request: dict[str, Any] | None, seconds: float, most: int
    ) -> tuple[httpx.Response, bytes]:
        url = self._base.copy_with(path=f"{self._base.path.rstrip('/')}/{path}")
        self._key, body = self._read_key(), bytearray()
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if request:
            headers["Content-Type"] = "application/json"
        method, content = ("POST", msgspec.json.encode(request)) if request else ("GET", None)
        try:
            async with (
                asyncio.timeout(seconds),
                self._http.stream(method, url, content=content, headers=headers) as response,
            ):
                async for piece in response.aiter_raw():  # Never unpacked, so the limit holds.
                    body += piece
                    if len(body) > most:
                        raise Unanswered(Failure.INVALID, f"{self.name} sent more than {most:,} bytes")
        except TimeoutError:
            raise Unanswered(Failure.TIMEOUT, f"{self.name} gave no answer in {seconds:g} s") from None
        except (httpx.HTTPError, OSError) as error:
            said = self._without_key(str(error) or type(error).__name__)[:_QUOTED_CHARACTERS]
            if "CERTIFICATE_VERIFY_FAILED" in said:
                raise SettingsError(f"{self.name} is not trusted: {said}; see teacher.ca_file") from None
            raise Unanswered(Failure.UNREACHABLE, f"{self.name} cannot be reached: {said}") from None
        return response, bytes(body)

    def _refusal(self, response: httpx.Response, body: bytes, request: dict[str, Any]) -> Result:
        status, said = response.status_code, self._without_key(_message_in(body))[:_QUOTED_CHARACTERS]
        detail = f"{self.name} answers {status}"
        # The message tells what to fix. But it may quote the key, or a document, which no log may hold.
        if said and status not in (401, 403) and not _echoes(said, request):
            detail += f": {said!r}"
        if status in _TO_CHECK:
            return Result(None, Failure.REJECTED, f"{detail}; check {_TO_CHECK[status]}", is_of_settings=True)
        wait = retry_after(response.headers.get("Retry-After", ""), time.time())
        if status == 429:
            return Result(None, Failure.RATE_LIMITED, detail, _USUAL_RETRY_AFTER if wait is None else wait)
        return Result(None, Failure.SERVER_ERROR if status >= 500 else Failure.REJECTED, detail, wait or 0.0)

    def _read_key(self) -> str:
        """It is read for each request, so that a file's can be replaced."""
        key = read_secret("teacher.key_from", self._settings.key_from).strip()
        if self._settings.key_from and not (key and key.isascii() and key.isprintable()):
            raise SettingsError("teacher.key_from must give one line of ASCII")
        return key

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "***") if self._key else text


def retry_after(header: str, now: float) -> float | None:
    """Read a number of seconds or a date, as HTTP allows."""
    seconds = math.nan
    try:
        seconds = float(header)
    except ValueError:
        with contextlib.suppress(ValueError, OverflowError):
            seconds = email.utils.parsedate_to_datetime(header).timestamp() - now
    return None if math.isnan(seconds) else min(max(seconds, 0.0), _LONGEST_RETRY_AFTER)


def _message_in(body: bytes) -> str:
    try:
        error = msgspec.json.decode(body, type=_Error)
    except (ValueError, RecursionError):
        return ""
    return error.error.message if isinstance(error.error, _Error) else error.error or error.message


def _echoes(said: str, request: dict[str, Any]) -> bool:
    documents = [each["content"] for each in request["messages"] if each["role"] == "user"]
    pieces = [said[at : at + _ECHO_CHARACTERS] for at in range(len(said) - _ECHO_CHARACTERS + 1)]
    return any(text in said or any(piece in text for piece in pieces) for text in documents)
