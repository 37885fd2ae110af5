"""Screens each label before the default model learns it. Every check rests on the log of labels alone."""

from typing import NamedTuple

from stream_cls.batch import NO_CLASS, Doubles, Features, Floats, Int32s, Snapshot
from stream_cls.compiled import inlined
from stream_cls.models import copies, disputes, examples, importance, newcomers, replay, selection
from stream_cls.models.arrays import CLOCK, Columns, Update
from stream_cls.models.hyperparameters import Hyperparameters
from stream_cls.models.losses import likeliest

# What screening finds about a label, as bits.
EXCESS_WEIGHT = 1  # It is learned at the greatest weight.
NEAR_COPY = 2  # It is not learned.
DISPUTED = 4  # It is held back.
LOPSIDED = 8  # Others are replayed beside it, and it does not calibrate the model.
COMPLAINT = 16  # It does not calibrate the model.
TABLE_FULL = 32  # Features made way since the last label. The model adds this one itself.


class Screening(NamedTuple):
    importance: importance.Importance
    copies: copies.Copies
    selection: selection.Selection
    calibration: selection.EarlierValues  # Of the blend's weights.
    disputes: disputes.Disputes
    replay: replay.Replay

    @staticmethod
    def opened(params: Hyperparameters, mixture: Doubles, stored: Snapshot | None) -> "Screening":
        parts = stored or {}
        return Screening(
            importance.Importance.opened(parts.get("importance")),
            copies.Copies.opened(parts.get("copies")),
            selection.Selection.opened(parts.get("selection")),
            selection.EarlierValues.opened(mixture, parts.get("calibration")),
            disputes.Disputes.opened(params.multi_label, parts.get("disputes")),
            replay.Replay.opened(params.multi_label, parts.get("replay")),
        )

    def snapshot(self) -> Snapshot:
        return {
            "importance": self.importance.snapshot(),
            "copies": self.copies._asdict(),
            "selection": self.selection._asdict(),
            "calibration": self.calibration._asdict(),
            "disputes": self.disputes.snapshot(),
            "replay": self.replay.snapshot(),
        }


class Belief(NamedTuple):
    """What the model believes about a document, beside its label."""

    said: int  # The likeliest class.
    doubt: float  # 1 - its probability.
    given: int  # The same class if that is among the labels, and else the least likely of them.
    telling: bool  # The model knew the text and the labels, and did answer.


@inlined
def belief_of(
    params: Hyperparameters, beliefs: Floats, live: Floats, targets: Int32s, familiar: bool
) -> Belief:
    said, given = likeliest(beliefs, live, targets, params.multi_label), NO_CLASS
    if said == NO_CLASS:
        return Belief(NO_CLASS, 1.0, -2, False)
    telling = familiar and (beliefs[said] >= 0.5 or not params.multi_label)
    for c in targets:
        if given != said and (given == NO_CLASS or c == said or beliefs[c] < beliefs[given]):
            given = c
        telling &= live[c] > 0
    return Belief(said, 1.0 - beliefs[said], given, telling)


@inlined
def screen(
    params: Hyperparameters,
    screening: Screening,
    columns: Columns,
    totals: Doubles,
    features: Features,
    i: int,
    update: Update,
    answer: Belief,
    answered: int,
) -> tuple[int, bool]:
    """Return the findings about the label of document i, and whether the disputes are due for a verdict."""
    targets, found, verdict_due, right = update.targets, 0, False, answer.said == answer.given
    selection.observe_answered(screening.selection, answered)
    for c in targets:
        newcomers.reinstate(columns.handicaps, c)
    if params.screens:
        importance.observe(screening.importance, update.weight)
        found = EXCESS_WEIGHT * (update.weight > importance.MOST_WEIGHT * screening.importance.usual[0])
        if right and copies.is_saturated(screening.copies, features, i, answer.said, update.serial):
            return NEAR_COPY, False
        for c in targets:
            found |= LOPSIDED * replay.is_lopsided(columns, totals, c)
    if answer.telling:
        selection.observe_answer(
            screening.selection, answer.doubt, right, totals[CLOCK] / len(columns.labels)
        )
    complaint = selection.are_complaints(screening.selection)
    if complaint and params.screens:
        # Reports of what one class wrongly takes, and never of what it misses, would wear that class away.
        one_sided = answer.telling and not right and replay.is_starved(columns, totals, answer.said)
        one_sided |= screening.disputes.held.used[0] > 0  # So would learning one side of a dispute.
        found |= COMPLAINT | LOPSIDED * one_sided
    if answer.telling and params.drift_threshold:
        disputes.forgive(screening.disputes, complaint * max(answered - 1, 0), answer.doubt, right)
        disputes.weigh_support(screening.disputes, columns, targets, update.serial, 1)
        found |= _dispute(params, screening, columns, totals, features, i, update, answer, found)
        verdict_due = disputes.is_verdict_due(
            screening.disputes, columns.alarms[answer.said] > params.drift_threshold
        )
    return found, verdict_due


@inlined
def _dispute(
    params: Hyperparameters,
    screening: Screening,
    columns: Columns,
    totals: Doubles,
    features: Features,
    i: int,
    update: Update,
    answer: Belief,
    found: int,
) -> int:
    """Weigh the label as evidence against the answer. Return DISPUTED if it is held back."""
    said, given = answer.said, answer.given
    typical = selection.most_are_labelled(screening.selection) and not found & LOPSIDED
    evidence = disputes.evidence_of(screening.disputes, answer.doubt, said == given, typical)
    evidence *= min(update.weight / screening.importance.usual[0], 1.0)
    in_dispute = disputes.observe(
        screening.disputes,
        columns,
        totals,
        said,
        given,
        update.serial,
        evidence,
        answer.doubt,
        params.drift_threshold,
    )
    if not in_dispute or said == given:
        return 0
    # A new class has to take its documents from the old ones.
    columns.conceded[said] |= given != NO_CLASS and disputes.is_new_rival(columns, said, given, update.serial)
    if columns.conceded[said]:
        return 0
    return DISPUTED * examples.add(
        screening.disputes.held, features, i, update.targets, update.weight, update.serial, said
    )


@inlined
def withdraw(screening: Screening, columns: Columns, serial: int) -> None:
    """Keep nothing of a label that is taken back."""
    disputes.withdraw(screening.disputes, columns, serial)
    examples.remove(screening.replay.sample, serial)
