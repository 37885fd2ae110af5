"""Takes erased documents out of a model."""

import logging

import numpy as np

from stream_cls.batch import LEARN, REPEAT, UNLEARN, Flags
from stream_cls.engine import Learner
from stream_cls.engine.lexicon import Lexicon
from stream_cls.engine.removed import IntSet, Removed
from stream_cls.examples_log.blocks import ExampleLog, Examples
from stream_cls.examples_log.replay import remade, succeed
from stream_cls.examples_log.standing import missing_labels, standing_examples, took_effect
from stream_cls.examples_log.work import Work
from stream_cls.spans import hashes


def is_purged(removed: Removed, examples: Examples) -> Flags:
    ids = examples.ids
    return removed.purging.has(hashes(*ids)) & (ids.ends > ids.starts)


def purged(present: Learner, log: ExampleLog) -> Work[Learner]:
    """Return a learner without the ids that are being purged.

    It is made again if the log covers the model. If not, their labels are taken back as by a retraction.
    """
    was_taught = False
    for *_, examples in log.read():
        was_taught |= bool(is_purged(present.removed, examples).any())
        yield None
    if missing_labels(present, log):
        learner = yield from _retracted(present, log)
    elif was_taught:
        learner = yield from remade(present, log, present.settings)
    else:
        learner = copy_of(present)
    learner.removed.purges += 1
    if was_taught or log.start or present.commands_from:  # Else the log shows that no kept model had them.
        learner.removed.clean_from = learner.version
    return learner


def copy_of(present: Learner) -> Learner:
    """Return a successor that differs in nothing."""
    learner = Learner(present.settings, present.snapshot())
    succeed(learner, present)
    return learner


def _retracted(present: Learner, log: ExampleLog) -> Work[Learner]:
    """The join has retracted the labels of the documents that it remembered.

    The log may have others, and retractions that came to a frozen model.
    """
    fields, lexicon = present.settings.event_fields, Lexicon(present.settings.model.lexicon_words)
    retractions, retracted = [], IntSet()
    for examples in standing_examples(present, log):
        if (own := examples.take(is_purged(present.removed, examples))).size:
            taken = own.columns().examples().operations(fields)
            taken.previous_labels, taken.previous_weights = taken.labels, taken.weights
            taken.previous_serials, taken.previous_keys = taken.serials, taken.keys
            taken.labels, taken.actions[:] = taken.labels._replace(ends=taken.labels.starts), UNLEARN
            retractions.append(taken)
            retracted.add(hashes(*own.ids))
        yield None
    # It does not say whose its words are, so it is made again from the documents that are left.
    for *_, examples in log.read():
        counted = took_effect(present, examples.serials)
        left = examples.take(counted & ~present.removed.has_erased(examples.ids)).operations(fields)
        lexicon.observe(left.documents, left.actions, left.serials, present.served_by.featuriser)
        missed = ~counted & (examples.facts["actions"] & (LEARN | REPEAT) == 0)
        missed &= is_purged(present.removed, examples) & ~retracted.has(hashes(*examples.ids))
        if missed.any():
            retractions.append(examples.take(missed).columns().examples().operations(fields))
        yield None
    learner = Learner(present.settings, present.snapshot())
    learner.lexicon, learner.frozen = lexicon, False
    for taken in retractions:
        taken.serials = np.zeros_like(taken.serials)  # They are no new labels.
        learner.apply(taken)
    for candidate in learner.candidates.values():
        candidate.drop_vectors_through(log.start)
    learner.frozen = learner.settings.model.frozen
    succeed(learner, present)
    return learner


def describe_erasure(count: int, missing: int) -> str:
    done = f"{count:,} {'id is' if count == 1 else 'ids are'} erased"
    if not missing:
        return f"{done}, and the model is as if it had never seen {'it' if count == 1 else 'them'}"
    return (
        f"{done}. The stored text is gone, and each label that could be found was taken back as by a "
        f"retraction. The examples log lacks {missing:,} labels, so exact removal from the weights "
        "needs `stream-cls rebuild --force`, which loses those"
    )


def say_erased(count: int, missing: int) -> None:
    logging.getLogger(__name__).log(
        logging.WARNING if missing else logging.INFO, "%s", describe_erasure(count, missing)
    )
