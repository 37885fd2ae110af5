"""What became of the label of a document in the review queue. The join and the learner may differ on that.

The join remembers the last label that it was given, with the text that the document had at its first. The
learner may have refused that label, and an operator may since have undone it or changed its class.
"""

from typing import Literal, NamedTuple

from stream_cls.engine.learner import Learner
from stream_cls.engine.standing import Label
from stream_cls.join.gather import label_key
from stream_cls.labels import pack_labels

Verdict = Literal["accepted", "near_copy", "disputed", "undone", "edited", "labelled", "forgotten"]
"""What became of a conditional label. The join accepted the first four, and refused the others."""

_SET_ASIDE: tuple[Verdict, ...] = ("near_copy", "disputed")


class Remembered(NamedTuple):
    """What the join remembers of a document that has had a label."""

    revision: int
    labels: list[str] | None  # None once they are taken back.
    labeller: str = ""
    example: int = 0  # Its key in `engine/standing.py`, or 0 if it was not meant to be learned.
    serial: int = 0


class Standing(NamedTuple):
    labels: list[str]  # By their present names.
    labeller: str  # Empty if a later label, which does not stand, has taken the place of the name.


def standing_of(remembered: Remembered | None, learner: Learner) -> Standing | None:
    """Return the label that the document has in the model. One that came to a frozen model counts."""
    if not remembered or (remembered.labels is None and not remembered.example):
        return None
    names, labeller, classes = remembered.labels or [], remembered.labeller, learner.classes
    if remembered.example:
        given, standing = Label(names, 1, remembered.serial), learner.standing
        gone = remembered.labels is None or remembered.serial in learner.removed.serials
        if not (label := standing.get(remembered.example, given, gone=gone)):
            return None
        names = [name for name in label.names if standing.holds(label._replace(names=[name]))]
        if not (names or standing.holds(label)):
            return None
        labeller = labeller if label.names == remembered.labels else ""
    present = (classes.names[at] if (at := classes.column(name)) >= 0 else name for name in names)
    return Standing(list(dict.fromkeys(present)), labeller)


def verdict_on(serial: int, learner: Learner) -> Verdict:
    """Say what the learner did with a label that the join accepted a moment ago."""
    if serial in learner.removed.serials:
        return "undone"
    return next((each for each in _SET_ASIDE if serial in learner.notices.found[each]), "accepted")


def key_of_labels(labels: list[str] | None, learner: Learner) -> int:
    """Return the number by which a condition names these labels, as they are spelled."""
    multi_label = learner.settings.model.multi_label
    packed = "" if labels is None else pack_labels(labels) if multi_label else labels[0]
    return label_key(packed, multi_label=multi_label)
