"""Screens each label before the default model learns it. Every check rests on the log of labels alone."""

from typing import NamedTuple

from stream_cls.batch import NO_CLASS, Doubles, Features, Floats, Int32s, Snapshot
from stream_cls.compiled import inlined
from stream_cls.models import copies, disputes, examples, importance, newcomers, replay, selection
from stream_cls.models.arrays import Columns, Lesson
from stream_cls.models.losses import argmax
from stream_cls.models.recipe import Recipe

# What screening finds about a label, as bits.
EXCESS_WEIGHT = 1  # It is learned at the greatest weight.
NEAR_COPY = 2  # It is not learned.
DISPUTED = 4  # It is held back.
LOPSIDED = 8  # Others are replayed beside it, and it does not calibrate the model.
COMPLAINT = 16  # It does not calibrate the model.


class Guard(NamedTuple):
    importance: importance.Importance
    copies: copies.Copies
    selection: selection.Selection
    calibration: selection.Undo  # Of the blend's weights.
    disputes: disputes.Disputes
    replay: replay.Replay

    @staticmethod
    def opened(recipe: Recipe, mixture: Doubles, stored: Snapshot | None) -> "Guard":
        parts = stored or {}
        return Guard(
            importance.Importance.opened(parts.get("importance")),
            copies.Copies.opened(parts.get("copies")),
            selection.Selection.opened(parts.get("selection")),
            selection.Undo.opened(mixture, parts.get("calibration")),
            disputes.Disputes.opened(recipe.multi_label, parts.get("disputes")),
            replay.Replay.opened(recipe.multi_label, parts.get("replay")),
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


class Answer(NamedTuple):
    """What the model believes about a document, beside its label."""

    said: int  # The likeliest class.
    doubt: float  # 1 - its probability.
    given: int  # The same class if that is among the labels, and else the least likely of them.
    telling: bool  # The model knew the text and the labels, and did answer.


@inlined
def answer_of(recipe: Recipe, beliefs: Floats, live: Floats, targets: Int32s, familiar: bool) -> Answer:
    said, given = argmax(beliefs, live), NO_CLASS
    if said == NO_CLASS:
        return Answer(NO_CLASS, 1.0, -2, False)
    telling = familiar and (beliefs[said] >= 0.5 or not recipe.multi_label)
    for c in targets:
        if given != said and (given == NO_CLASS or c == said or beliefs[c] < beliefs[given]):
            given = c
        telling &= live[c] > 0
    return Answer(said, 1.0 - beliefs[said], given, telling)


@inlined
def screen(
    recipe: Recipe,
    guard: Guard,
    columns: Columns,
    totals: Doubles,
    features: Features,
    i: int,
    lesson: Lesson,
    answer: Answer,
    answered: int,
) -> tuple[int, bool]:
    """Return the findings about the label of document i, and whether the disputes are due for a review."""
    targets, found, review, right = lesson.targets, 0, False, answer.said == answer.given
    selection.observe_answered(guard.selection, answered)
    for c in targets:
        newcomers.reinstate(columns.handicaps, c)
    if recipe.guarded:
        importance.observe(guard.importance, lesson.weight)
        found = EXCESS_WEIGHT * (lesson.weight > importance.MOST_WEIGHT * guard.importance.usual[0])
        if right and copies.is_saturated(guard.copies, features, i, answer.said, lesson.serial):
            return NEAR_COPY, False
        for c in targets:
            found |= LOPSIDED * replay.is_lopsided(columns, totals, c)
    if answer.telling:
        selection.observe_answer(guard.selection, answer.doubt, right)
    complaint = selection.are_complaints(guard.selection)
    if complaint and recipe.guarded:
        # Reports of what one class wrongly takes, and never of what it misses, would wear that class away.
        one_sided = answer.telling and not right and replay.is_starved(columns, totals, answer.said)
        found |= COMPLAINT | LOPSIDED * one_sided
    if answer.telling and recipe.drift_threshold:
        disputes.forgive(guard.disputes, complaint * max(answered - 1, 0), answer.doubt, right)
        found |= _dispute(recipe, guard, columns, totals, features, i, lesson, answer, found)
        review = disputes.is_review_due(guard.disputes, columns.alarms[answer.said] > recipe.drift_threshold)
    return found, review


@inlined
def _dispute(
    recipe: Recipe,
    guard: Guard,
    columns: Columns,
    totals: Doubles,
    features: Features,
    i: int,
    lesson: Lesson,
    answer: Answer,
    found: int,
) -> int:
    """Weigh the label as evidence against the answer. Return DISPUTED if it is held back."""
    said, given = answer.said, answer.given
    typical = selection.most_are_labelled(guard.selection) and not found & LOPSIDED
    evidence = disputes.evidence_of(guard.disputes, answer.doubt, said == given, typical)
    evidence *= min(lesson.weight / guard.importance.usual[0], 1.0)
    in_dispute = disputes.observe(
        guard.disputes, columns, totals, said, given, lesson.serial, evidence, recipe.drift_threshold
    )
    if not in_dispute or said == given:
        return 0
    # A new class has to take its documents from the old ones.
    columns.conceded[said] |= given != NO_CLASS and disputes.is_new_rival(columns, said, given, lesson.serial)
    if columns.conceded[said]:
        return 0
    return DISPUTED * examples.add(
        guard.disputes.held, features, i, lesson.targets, lesson.weight, lesson.serial, said
    )


@inlined
def withdraw(guard: Guard, columns: Columns, serial: int) -> None:
    """Keep nothing of a label that is taken back."""
    disputes.withdraw(guard.disputes, columns, serial)
    examples.remove(guard.replay.sample, serial)
