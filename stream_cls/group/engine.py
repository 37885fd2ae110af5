"""The engine, cut at the seam after the join: it predicts here, and sends its lessons to the log."""

from collections.abc import Callable, Sequence

from stream_cls.batch import DueAnswers, Events
from stream_cls.engine import Engine, Learner, Outcome
from stream_cls.engine.answered import count_answered
from stream_cls.engine.predictions import PredictionWriter
from stream_cls.engine.refusals import too_many_classes
from stream_cls.events import DeadLetter
from stream_cls.group.entries import Example, Examples
from stream_cls.group.examples import examples_of, operations_of, send_examples
from stream_cls.group.lanes import Lanes
from stream_cls.join import MemoryStore
from stream_cls.settings import Settings


class GroupEngine(Engine):
    """Its learner is blank until it is given the group's, and in place of one join it has the lanes."""

    join: Lanes  # type: ignore[assignment]

    def __init__(self, settings: Settings, lanes: Lanes) -> None:
        super().__init__(settings, MemoryStore())
        self.join = lanes

    def adopt(self, learner: Learner, settings: Settings) -> None:
        self.learner, self.settings, self._writer = learner, settings, PredictionWriter(settings)

    def answer(self, events: Events, lane: int) -> Outcome:
        """Join and predict. The lane can take no more events until `teach` is given the outcome."""
        own = self.join.owned[lane]
        own.stale = True
        plan = own.join.plan(events)
        own.answered = count_answered(plan.operations, own.answered)
        return self._outcome(events, plan, self.learner.serve(plan.operations), [])

    def teach(
        self, answered: Sequence[tuple[int, Events, Outcome]], send: Callable[[list[Example]], int]
    ) -> list[DueAnswers]:
        """Send some lanes' examples, and have each remember its documents under their places in the log.

        Return the answers that fell due.
        """
        lessons = [examples_of(each.plan, events.ids, each.decisions.answers) for _, events, each in answered]
        places = send_examples([example for examples in lessons for example in examples], send)
        news = []
        for (lane, _, outcome), examples in zip(answered, lessons, strict=True):
            own, places = places[: len(examples)], places[len(examples) :]
            news.append(self.join.owned[lane].join.remember(outcome.plan, outcome.decisions.answers, own))
        return [due for due in news if due]

    def refuse(self, entry: Examples, i: int, label: str, source: str, offset: int) -> DeadLetter:
        """Describe an example that brought one class too many."""
        alone = Examples(entry.author, entry.fields, entry.examples[i : i + 1])
        operations, id_ = operations_of([(0, alone)], self.settings), entry.examples[i].id
        return too_many_classes(self.settings, operations, 0, label, id_, f"{source}:{offset}")
