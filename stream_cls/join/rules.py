"""What an event does, given what is known about its id. Every rule of the join is here."""

from stream_cls.batch import DOCUMENT, IF_STANDING, LABEL, LEARN, PREDICT, REPEAT, UNLEARN
from stream_cls.compiled import inlined
from stream_cls.join.counters import FORGOTTEN, LABEL_CHANGED, LABEL_STANDS, TEXT_CHANGED

# The states of an id. Records store these numbers.
UNKNOWN = 0  # Also what a document finds when its id was last used for unrelated text.
WAITING = 1  # A label has come, but no document.
WITHDRAWN = 2  # That label was retracted while it waited.
UNLABELLED = 3  # From here on there is a document.
LEARNED = 4  # A label was given to the learner.
RETRACTED = 5  # Its record keeps the label that was retracted.
STATES = 6


@inlined
def transition(state: int, kind: int, labelled: bool, same_label: bool) -> tuple[int, int]:
    """Return the actions that an event causes, and the next state of its id.

    `same_label` says that the event's label equals the one that is learned or waiting.
    Only the learner knows whether it still holds a label, so a repeat is passed on, and so is
    whatever follows a retraction.
    """
    retract_again = UNLEARN | IF_STANDING if state == RETRACTED else 0
    if kind == DOCUMENT:
        if state == WAITING or (labelled and state != LEARNED):
            return PREDICT | retract_again | LEARN, LEARNED
        if labelled:
            return PREDICT | (REPEAT if same_label else UNLEARN | LEARN), LEARNED
        return PREDICT, max(state, UNLABELLED)
    if kind == LABEL:
        if state < UNLABELLED:
            return 0, WAITING
        if state != LEARNED:
            return retract_again | LEARN, LEARNED
        return REPEAT if same_label else UNLEARN | LEARN, LEARNED
    if state == LEARNED:
        return UNLEARN, RETRACTED
    return retract_again, WITHDRAWN if state == WAITING else state


@inlined
def unmet_condition(state: int, has_text: bool, same_text: bool, standing: int, seen: int, given: int) -> int:
    """Return why a conditional label or retraction does not count, or 0. The last three are labels' keys.

    If the document is not remembered, a text that comes with the label stands in for it.
    """
    if state == WAITING:
        return LABEL_CHANGED
    if state < UNLABELLED:
        return 0 if has_text else FORGOTTEN
    if not same_text:
        return TEXT_CHANGED
    if standing == seen:
        return 0
    return LABEL_STANDS if standing == given else LABEL_CHANGED


@inlined
def outranks_teacher(state: int, is_taught: bool) -> bool:
    """Whether the teacher's label or retraction is void: someone has given a label, or taken one back.

    `is_taught` says that the label which is learned or waiting is the teacher's own.
    """
    return state == RETRACTED or (state in (WAITING, LEARNED) and not is_taught)


@inlined
def without_taught(state: int, labelled: bool, same_label: bool, edited: bool) -> int:
    """Return the state that an event meets, given one whose label is the teacher's.

    That label gives way to any other and to an edit, as if it had never come. If it was learned, it is
    unlearned by an operation of its own, so that a person's label is the document's first.
    """
    if edited or (labelled and not same_label):
        return UNLABELLED if state == LEARNED else WITHDRAWN
    return state


@inlined
def is_overruled(state: int, same_label: bool, same_as_own: bool) -> bool:
    """Whether a document brings a label that an event has since corrected or retracted, and so brings none.

    `same_as_own` says that the last label to come inside this document was the same.
    """
    return same_as_own and (state == RETRACTED or (state == LEARNED and not same_label))


@inlined
def label_weight(own: float, of_document: float) -> float:
    """A weight of 0 stands for none given."""
    return own if own > 0 else of_document if of_document > 0 else 1.0
