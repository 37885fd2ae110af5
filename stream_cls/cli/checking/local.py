"""The state directory and the files that a job would write."""

import os
from collections.abc import Iterator
from pathlib import Path

from stream_cls.cli.checking.findings import Finding, Verdict
from stream_cls.errors import StateError
from stream_cls.settings import Settings
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import StateDirectory
from stream_cls.streams.kafka.cluster import is_topic
from stream_cls.worker import Job


def stored_state(job: Job) -> tuple[Finding, Checkpoint | None]:
    if (folder := job.state_folder) is None:
        return Finding(Verdict.OK, "state", "none, so what is learned lasts only for the run"), None
    subject, stored = f"state {folder}", None
    if folder.exists():
        try:
            with StateDirectory(folder, Settings(), read_only=True) as directory:
                stored = Checkpoint.of(snapshot) if (snapshot := directory.load()) else None
        except StateError as error:
            return Finding(Verdict.PROBLEM, subject, str(error)), None
    if stored and bool(stored.replica) != bool(job.group):
        owner = "a group's worker, so it needs --group" if stored.replica else "a worker that is alone"
        return Finding(Verdict.PROBLEM, subject, f"it belongs to {owner}"), None
    if not _may_fill(next(each for each in (folder, *folder.absolute().parents) if each.exists())):
        return Finding(Verdict.PROBLEM, subject, "it cannot be written"), stored
    return Finding(
        Verdict.OK, subject, f"model version {stored.model_version:,}" if stored else "new"
    ), stored


def check_files(job: Job) -> Iterator[Finding]:
    for role, address in job.sinks.items():
        if address != "-" and not is_topic(address):
            path = Path(address)
            fine = os.access(path, os.W_OK) and not path.is_dir() if path.exists() else _may_fill(path.parent)
            verdict, detail = (
                (Verdict.OK, "can be written") if fine else (Verdict.PROBLEM, "cannot be written")
            )
            yield Finding(verdict, f"{role} {address}", detail)


def _may_fill(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
