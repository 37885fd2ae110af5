"""What a check reports."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from stream_cls.errors import StreamClsError


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"  # A worker would stop, wait, or be of no use.


class Finding(NamedTuple):
    verdict: Verdict
    subject: str
    detail: str
    lines: Sequence[str] = ()


def guarded(subject: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """An error ends one part of the check, and the others go on."""
    try:
        yield from findings
    except StreamClsError as error:
        yield Finding(Verdict.PROBLEM, subject, str(error))
