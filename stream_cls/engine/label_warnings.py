"""What is amiss with a learner's labels now.

The log tells of each once, as it begins. These come from the state, so they last exactly as long as their
cause does, through a restart too, and every worker of a group has the same ones.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream_cls.engine.learner import Learner
from stream_cls.engine.notices import ATYPICAL, ONE_CLASS_LABELS, RECENT_LABELS, quoted
from stream_cls.engine.probation import LABELS_NEEDED
from stream_cls.models.arrays import CLOCK, SAW_EMPTY
from stream_cls.models.importance import MOST_WEIGHT
from stream_cls.quality.report import LabelWarning
from stream_cls.quality.window import Entries

_MOST_NAMES = 3
_TELLING_SHARE = 0.05  # Of atypical labels, since any stream has a short run of them now and then.
_FINDINGS = {
    "complaint": "{share} looked like complaints: wrong answers get a label far more often than right ones. "
    "They are learned, but the figures that rest on labels then describe them and not the model. "
    "Watch the estimated accuracy, or set quality.confirm_after_seconds.",
    "lopsided": "{share} came lopsided, with far more than a class's usual share ({names}). "
    "Earlier examples are replayed beside them.",
    "near_copy": "{share} went to near copies of another document ({names}). Only a few copies are learned.",
    "excess_weight": "{share} had an unusual weight ({names}). "
    f"None counts for more than {MOST_WEIGHT:g} usual ones.",
}


def label_warnings(learner: Learner, window: Entries) -> list[LabelWarning]:
    """`window` has the recent labels. The gravest warning comes first."""
    model, messages = learner.served_by.model, {}
    if len(learner.classes) == 1 and model.totals[CLOCK] >= ONE_CLASS_LABELS and not model.totals[SAW_EMPTY]:
        messages["one_class"] = (
            f"Only one class, {quoted(learner.classes.names)}, has been taught, so it is the answer to "
            "everything and accuracy means nothing. Label some documents of another class."
        )
    messages |= _findings(learner, window)
    if disputed := int(model.screening.disputes.held.standing.sum()):
        messages["disputed"] = (
            f"Labels that contradict confident answers are held back, {disputed:,} now, until it is clear "
            "whether they are slips or a change of meaning."
        )
    if waiting := [label for held in learner.probation.held.values() for label in held.waiting]:
        messages["new_class"] = (
            f"On probation, and no class until it has {LABELS_NEEDED} labels: {_commonest(waiting)}."
        )
    return [LabelWarning(kind, message) for kind, message in messages.items()]


def _findings(learner: Learner, window: Entries) -> dict[str, str]:
    """A label that is corrected, taken back or undone leaves the window, and so counts no longer."""
    recent, messages = np.argsort(window.serials)[-RECENT_LABELS:], {}
    for kind, wording in _FINDINGS.items():
        rows = recent[np.isin(window.serials[recent], learner.notices.found[kind])]
        is_remedied = kind == "complaint" and learner.scorecard.due is not None
        if len(rows) > (kind in ATYPICAL) * _TELLING_SHARE * len(recent) and not is_remedied:
            names = dict(zip(learner.classes.ids.tolist(), learner.classes.names, strict=True))
            truths = window.truths[rows]
            labels = [names[id_] for id_ in truths[truths != 0].tolist() if id_ in names]
            share = f"{len(rows):,} of the last {len(recent):,} labels"
            messages[kind] = wording.format(share=share, names=_commonest(labels) if labels else "no class")
    return messages


def _commonest(labels: Sequence[str]) -> str:
    counts = Counter(labels)
    named = quoted([label for label, _ in counts.most_common(_MOST_NAMES)])
    return named + (f" and {len(counts) - _MOST_NAMES:,} more" if len(counts) > _MOST_NAMES else "")
