"""Hands the answers that are due to a learner's figures. Its models never hear of them."""

from stream_cls.batch import DueAnswers
from stream_cls.engine.learner import Learner


def confirm(learner: Learner, due: DueAnswers | None) -> None:
    """In a group, some may still arrive after confirming was turned off."""
    if due and learner.scorecard.due:
        learner.scorecard.due.record(due, learner.classes.current_ids)
