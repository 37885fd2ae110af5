"""Whether the teacher answers and has something to choose from. It makes no call that is paid for."""

import contextlib
import ipaddress
from collections.abc import Iterator
from urllib.parse import urlsplit

from stream_cls.cli.checking.findings import Finding, Verdict
from stream_cls.settings import Settings
from stream_cls.state.checkpoint import Checkpoint

SUBJECT = "teacher"


def check_teacher(settings: Settings, stored: Checkpoint | None) -> Iterator[Finding]:
    if not (own := settings.teacher).url:
        return
    from stream_cls.teacher.client import Client, Unanswered

    with contextlib.closing(Client(own)) as client:
        try:
            listed = client.verify()
        except Unanswered as error:
            yield Finding(Verdict.PROBLEM, SUBJECT, f"{error}; a worker would answer alone")
        else:
            budget = f"up to {100 * own.most_share:g}% of documents, and {own.calls_per_hour:,} calls an hour"
            if listed:
                yield Finding(Verdict.OK, SUBJECT, f"{client.name} has {own.model}; it gets {budget}")
            else:
                detail = f"{client.name} lists no models, so only a call will test the address, key and model"
                yield Finding(Verdict.WARNING, SUBJECT, detail)
    parts = urlsplit(own.url)
    if own.key_from and parts.scheme == "http" and not _is_local(parts.hostname or ""):
        yield Finding(Verdict.WARNING, SUBJECT, "the key and the documents are sent unencrypted; use https")
    learned = stored.learner["classes"]["names"] if stored else ()
    if not (settings.model.allowed_labels or settings.encoder.descriptions or learned):
        detail = "it is not asked until there are classes; see encoder.descriptions and model.allowed_labels"
        yield Finding(Verdict.WARNING, SUBJECT, detail)


def _is_local(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
