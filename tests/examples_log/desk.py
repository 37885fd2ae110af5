"""A state directory, the worker that feeds it, and the commands on it, all in this process."""

import json

from typer.testing import CliRunner

from stream_cls.cli import app
from stream_cls.settings import changed
from stream_cls.state.models import learner_in, read_state
from stream_cls.worker import Job, Worker
from tests.engine.streams import frozen
from tests.worker.events import as_lines, read_lines
from tests.worker.running import Running

SMALL = {"model.memory_mib": 8}


class Desk:
    def __init__(self, folder, **changes):
        folder.mkdir(exist_ok=True)
        self.source, self.sink, self.state = folder / "in.jsonl", folder / "out.jsonl", folder / "state"
        self.source.touch()
        self.changes = SMALL | {key.replace("__", "."): value for key, value in changes.items()}

    def append(self, events):
        with self.source.open("ab") as file:
            file.write(as_lines(events))

    def run(self, events=(), job=None, **changes):
        """Append the events, work through them, and return their predictions."""
        self.append(events)
        before = len(self.predictions())
        Worker(self._job(**job or {}), self._configure(changes)).run()
        return self.predictions()[before:]

    def running(self, job=None, **changes):
        return Running(self._job(follow=True, **job or {}), self._configure(changes))

    def predictions(self):
        return read_lines(self.sink) if self.sink.exists() else []

    def __call__(self, *words, **options):
        arguments = [*map(str, words), "--state", str(self.state)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    def export(self):
        return [json.loads(line) for line in self("export").splitlines()]

    @property
    def learner(self):
        return learner_in(read_state(self.state))

    def files_with(self, text):
        files = (path for path in self.state.rglob("*") if path.is_file())
        return sorted(
            str(path.relative_to(self.state)) for path in files if text.encode() in path.read_bytes()
        )

    def _job(self, **changes):
        return Job([str(self.source)], str(self.sink), state=self.state, **changes)

    def _configure(self, changes):
        own = self.changes | {key.replace("__", "."): value for key, value in changes.items()}
        return lambda base: changed(base, own)


def knowledge(learner, name=None):
    """What a model has learned, to the bit."""
    model = (learner.candidates[name] if name else learner.served_by).model.snapshot()
    return learner.classes.names, frozen({key: model[key] for key in ("table", "mixture", "totals")})


def by(labeller, events):
    return [event | {"labeller": labeller} for event in events]
