"""Teaches a new shadow the labels from before its time."""

import dataclasses

import numpy as np

from stream_cls.batch import IF_STANDING, UNLEARN, Strings
from stream_cls.engine import Learner
from stream_cls.engine.candidates import Candidate
from stream_cls.examples_log.blocks import ExampleLog
from stream_cls.examples_log.replay import teach
from stream_cls.examples_log.standing import present_names
from stream_cls.examples_log.work import Work
from stream_cls.labels import pack_labels
from stream_cls.settings.stored import describe


def late_shadow(learner: Learner, log: ExampleLog) -> str | None:
    """Name a shadow that has seen fewer labels than the log holds, if there is one."""
    late = (name for name, each in learner.candidates.items() if each.is_late and log.start < each.began)
    return next(late, None)


def taught_shadow(present: Learner, log: ExampleLog, name: str) -> Work[Candidate]:
    """It needs the columns of the other models, so it learns each label under its class's present name."""
    shadow = present.candidates[name]
    settings = shadow.settings
    stored = dict.fromkeys(("decider", "scorecard", "lexicon")) | {
        **dict.fromkeys(("version", "serial", "class_drifts"), 0),
        "settings": describe(settings),
        "serving": settings.model.kind,
        "classes": present.classes.snapshot(),
        "described": [label.strip() for label in settings.encoder.descriptions],
        "abandoned": [],
        "models": {},
    }
    learner = Learner(settings, stored, like=[shadow])
    learner.removed.serials, learner.serial = present.removed.serials, log.start
    learner.skip(0, log.start)
    for *_, examples in log.read():
        _add_new_classes(learner, present)
        lists, codes = present_names(present, examples)
        packed = [
            pack_labels(each or ()) if settings.model.multi_label else "".join(each or ()) for each in lists
        ]
        renamed = dataclasses.replace(
            examples, facts=examples.facts.copy(), labels=Strings.of(packed).take(codes)
        )
        # A label that leads to no class still takes the place of the one before it.
        renamed.facts["actions"][np.array([each is None for each in lists], np.bool_)[codes]] &= (
            UNLEARN | IF_STANDING
        )
        yield from teach(learner, present, renamed)
    _add_new_classes(learner, present)
    return dataclasses.replace(learner.served_by, bit=shadow.bit, began=present.serial, is_late=False)


def _add_new_classes(learner: Learner, present: Learner) -> None:
    for name in present.classes.names[len(learner.classes) :]:
        learner.add_class(name, 0)
    learner.classes_changed()
