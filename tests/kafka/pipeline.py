"""A topic of events, a topic of predictions, and the check that each was predicted and learned once."""

from stream_cls.worker import Job, Worker
from tests.worker.events import as_lines, labelled, read_lines
from tests.worker.running import Running, settings


class Pipeline:
    def __init__(self, broker, folder, partitions=3, **changes):
        self.broker, self.folder, self.state = broker, folder, folder / "state"
        self.input, self.output = broker.topic(partitions), broker.topic(partitions)
        self.changes = {"kafka__consumer_options": {"max_poll_records": 20}, **changes}
        self.events = []

    def publish(self, count, **options):
        events = labelled(len(self.events), len(self.events) + count)
        self.broker.publish(self.input, events, **options)
        self.events += events

    def job(self, **changes):
        defaults = {"output": self.broker.url(self.output), "state": self.state}
        return Job([self.broker.url(self.input)], **defaults | changes)

    def running(self, job=None, **changes):
        return Running(job or self.job(), settings(**self.changes | changes))

    def run_to_end(self, job=None, **changes):
        with self.running(job, **changes) as running:
            self.wait_for_end(running)
        return running

    def wait_for_end(self, running):
        ends = {f"{p.topic}/{p.partition}": end for p, end in self.broker.ends(self.input).items()}
        running.until(lambda: running.status.unready is None and running.worker.source.position() == ends)

    def predictions(self):
        return self.broker.values(self.output, at_least=len(self.events))

    def assert_exactly_once(self):
        """Every event is labelled, so the versions give the order in which the partitions were read.

        A run over a file in that order, with no failure, must give the very same predictions.
        """
        served = sorted(self.predictions(), key=lambda prediction: prediction["model_version"])
        by_id = {event["id"]: event for event in self.events}
        assert sorted(prediction["id"] for prediction in served) == sorted(by_id)
        source, sink = self.folder / "reference-in", self.folder / "reference-out"
        source.write_bytes(as_lines(by_id[prediction["id"]] for prediction in served))
        Worker(Job([str(source)], str(sink)), settings()).run()
        assert served == read_lines(sink)
