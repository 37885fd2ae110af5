"""How a starting worker comes by the group's model, and what it must agree with."""

import contextlib
import logging
import secrets
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from stream_cls.engine import Learner
from stream_cls.engine.removed import Removed
from stream_cls.errors import SettingsError, StateError
from stream_cls.examples_log.work import finished
from stream_cls.group.entries import FORMAT, Bootstrap, LogExtent, Origin, Reconfiguration, Remembered
from stream_cls.group.examples_topic import ExamplesTopic
from stream_cls.group.handover import handover_of
from stream_cls.group.log import archive_of
from stream_cls.group.position import settings_hash
from stream_cls.group.replica import Replica
from stream_cls.group.shared import SharedCheckpoints
from stream_cls.settings import Settings
from stream_cls.settings.reloading import differing_values, overruling
from stream_cls.settings.stored import Configure, describe, recall, stored_settings, to_remember
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import StateDirectory
from stream_cls.state.documents import DocumentFiles
from stream_cls.state.examples import ExampleFiles
from stream_cls.state.models import read_state
from stream_cls.state.replies import read_replies
from stream_cls.worker import Job
from stream_cls.worker.runtime import Context
from stream_cls.worker.streams import stored_start, with_new_topics

log = logging.getLogger(__name__)

HandOver = Callable[[Iterator[list[tuple[int, bytes]]]], None]


def open_latest(replica: Replica, own: Checkpoint | None, shared: SharedCheckpoints | None) -> None:
    """Start from a shared checkpoint that is ahead of the worker's own, or else from that."""
    offset = own.replica["group"]["offset"] if own and own.replica else -1
    for stored in shared.later_than(offset) if shared else ():
        try:
            replica.open(Checkpoint.of(stored))
        except StateError as error:
            log.warning("cannot use a shared checkpoint: %s", error)
        else:
            log.info("starting from the shared checkpoint at offset %d", replica.reader.offset)
            return
    try:
        replica.open(own)
    except StateError as error:
        raise StateError(f"{error}; start with an empty state directory") if own else error from None


def enter(
    replica: Replica, examples: ExamplesTopic, context: Context, tasks: int, hand_over: HandOver
) -> Settings:
    """Found the group if nobody has, and come to its terms. Return the settings to read the input by."""
    retry, job, configure = context.retry.call, context.job, context.configure
    if not replica.position:
        replica.catch_up(retry(partial(found, examples, job, configure, tasks, hand_over)) + 1)
    assert replica.learner and replica.position
    superseded, is_upgrade = replica.learner.superseded, replica.position.format < FORMAT
    retry(partial(agree, replica, examples, job, overruling(configure, superseded)))
    if is_upgrade:
        retry(partial(share_model, replica, examples))
    return retry(partial(recall_and_share, replica, examples, overruling(configure, superseded, quiet=True)))


def found(examples: ExamplesTopic, job: Job, configure: Configure, tasks: int, hand_over: HandOver) -> int:
    """Propose the first model, and return the offset of the proposal. Another worker's may come before it."""
    settings, stored, origin, extent = configure(Settings()), None, Origin(job.topics), None
    start, reviews, replies = stored_start(job, {}), None, None
    if settings.group.initial_state:
        seed = read_state(Path(settings.group.initial_state))
        if not (seed.join and seed.clean):
            raise StateError(
                f"group.initial_state {settings.group.initial_state} must be the state of a single worker "
                "that stopped cleanly"
            )
        if Removed(seed.learner.get("removed")).purging:
            raise StateError(
                f"group.initial_state {settings.group.initial_state} stopped in the middle of an erasure; "
                "run its worker until that is done"
            )
        stored = seed.learner
        settings = recall(seed.remembered, seed.model_settings(), configure, quiet=True)
        start = stored_start(job, seed.positions)
        origin = Origin(job.topics, serial=stored["serial"], seeded=True, seed=secrets.token_hex(8))
        with (
            StateDirectory(Path(settings.group.initial_state), settings, read_only=True) as directory,
            contextlib.closing(DocumentFiles(directory.documents_path)) as store,
        ):
            hand_over(handover_of(store, seed.join, tasks, settings.answer_width, origin.seed))
            extent = _archived(examples, directory.examples_path, seed, settings)
            if cache := read_replies(directory.replies_path):
                replies = finished(examples.upload_model({"replies": cache.snapshot()}))
        reviews = finished(examples.upload_model(seed.reviews)) if seed.reviews else None
    start = with_new_topics(job, msgspec.structs.replace(settings.kafka, name=job.name), start)
    origin = msgspec.structs.replace(
        origin, offsets=start.offsets, topic_ids=start.topic_ids, history=start.history
    )
    model = finished(examples.upload_model(Learner(settings, stored).snapshot()))
    return examples.append(Bootstrap(origin, model, to_remember(settings), extent, reviews, replies))


def _archived(examples: ExamplesTopic, folder: Path, seed: Checkpoint, settings: Settings) -> LogExtent:
    """Put a seed's examples log into the topic."""
    serial = seed.learner["serial"]
    with contextlib.closing(ExampleFiles(folder, settings, seed.blocks, serial, read_only=True)) as files:
        extent = LogExtent(start=files.start, offset=0, serial=serial)
        extent.oldest = next((block.written for block in files.read()), 0)
        extent.archive = finished(examples.upload(archive_of(files.read(), extent)))
    return extent


def agree(replica: Replica, examples: ExamplesTopic, job: Job, configure: Configure) -> None:
    """Refuse to join on other terms than the group's, unless the job says to change its settings."""
    assert replica.learner and replica.position
    origin, theirs = replica.position.origin, replica.learner.settings
    own = configure(stored_settings({"settings": describe(theirs)}))
    if origin.inputs != job.topics:
        raise SettingsError(
            f"the group {job.group} reads {', '.join(origin.inputs)}; give --input for just those"
        )
    if own.group.initial_state and not origin.seeded:
        raise SettingsError(
            f"the group {job.group} began without a seed; remove group.initial_state, or start a new group"
        )
    if settings_hash(own) == settings_hash(theirs):
        return
    if not job.change_settings:
        raise SettingsError(
            f"the group {job.group} has other settings: {_differences(own, theirs)}. "
            "Give this worker the same, or add --change-settings to change them for all"
        )
    Learner(own, replica.learner.snapshot())  # Raises here what would otherwise stop every worker.
    replica.catch_up(examples.append(Reconfiguration(describe(own), replica.position.last_command)) + 1)
    agree(replica, examples, job, configure)


def share_model(replica: Replica, examples: ExamplesTopic) -> None:
    """Give every worker this one's model, after an upgrade. Of several that are offered, the first counts.

    Each worker has learned up to its own checkpoint by the earlier release's rules, and from there by these.
    """
    assert replica.learner
    replica.catch_up(examples.append(finished(replica.proposal(replica.learner))) + 1)


def recall_and_share(replica: Replica, examples: ExamplesTopic, configure: Configure) -> Settings:
    """Lay the worker's settings over those that the group remembers, and have it remember any change.

    The first entry in a newer format also stops older workers, which must not serve beside this one.
    """
    assert replica.learner and replica.position
    base = stored_settings({"settings": describe(replica.learner.settings)})
    own = recall(replica.remembered, base, configure)
    if to_remember(own) != replica.remembered or replica.position.format < FORMAT:
        replica.catch_up(examples.append(Remembered(to_remember(own))) + 1)
    return own


def _differences(own: Settings, theirs: Settings) -> str:
    return "; ".join(
        f"{key} is {here} here and {there} there" for key, here, there in differing_values(own, theirs)
    )
