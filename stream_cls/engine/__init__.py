"""The stages in order: join, featurise, score and learn, decide, output."""

from stream_cls.engine.engine import Engine
from stream_cls.engine.explanation import Explanation, explain
from stream_cls.engine.learner import Learner
from stream_cls.engine.operations import direct_operations
from stream_cls.engine.output import Outcome
from stream_cls.engine.warmup import warm_up

__all__ = [
    "Engine",
    "Explanation",
    "Learner",
    "Outcome",
    "direct_operations",
    "explain",
    "warm_up",
]
