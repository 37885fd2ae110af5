"""Several workers' tasks, with lists for their topics, and the examples that they commit."""

import itertools
import math
from collections import defaultdict

import msgspec
import numpy as np

from stream_cls.batch import Records
from stream_cls.decode import Decoder
from stream_cls.engine import Learner
from stream_cls.engine.engine import answer
from stream_cls.engine.output import Output
from stream_cls.engine.removed import Removed
from stream_cls.group.entries import first_place
from stream_cls.group.repartition import Repartitioner
from stream_cls.group.tasks import Tasks, TaskSnapshot

NOW = 1_800_000_000_000


def records(topic, number, values, start, times=None):
    places = np.arange(start, start + len(values))
    return Records(f"{topic}/{number}", values, places, [None] * len(values), times, number)


class Cluster:
    """Each task reads one input partition, which is a list of (time, event)."""

    def __init__(self, folder, settings, inputs, seed=""):
        self.folder, self.settings, self.inputs, self.seed = folder, settings, inputs, seed
        self.repartition, self.documents = defaultdict(list), defaultdict(list)
        self.offsets, self.examples, self.letters = [0] * len(inputs), [], []
        self.clock, self.entries, self.workers = itertools.count(NOW, 100), itertools.count(1), []

    def assign(self, *shares):
        """New workers with empty disks take over."""
        for worker in self.workers:
            worker.tasks.close()
        self.workers = [Member(self, share) for share in shares]

    def settle(self):
        for _ in range(1000):
            for worker in self.workers:
                worker.turn()
            if self.offsets == list(map(len, self.inputs)) and all(each.is_idle() for each in self.workers):
                return self.assign()
        raise AssertionError("the group is stuck")


class Member:
    def __init__(self, cluster, numbers):
        self.cluster, settings, self.skew = cluster, cluster.settings, 0
        self.tasks = Tasks(cluster.folder / str(numbers[0]))
        self.learner, self.output = Learner(settings), Output(settings)
        for n in numbers:
            task = self.tasks.renew(n, settings)
            task.take_in(records("documents", n, cluster.documents[n], 0))
            task.settle(settings, 0)
        ends = {n: len(cluster.repartition[n]) for n in numbers}
        self.repartitioner = Repartitioner(
            self.tasks.owned, len(cluster.inputs), ends, settings.event_fields, cluster.seed
        )

    def is_idle(self):
        unread = (
            len(self.cluster.repartition[n]) - each.inbox.read_to for n, each in self.tasks.owned.items()
        )
        return not (self.repartitioner.is_waiting or any(unread))

    def turn(self, most=20, room=1 << 20):
        cluster, repartitioner, runs = self.cluster, self.repartitioner, []
        left_over = repartitioner.has_due
        for n, task in self.tasks.owned.items():
            at = task.inbox.read_to
            values = cluster.repartition[n][at : at + most]
            repartitioner.receive([records("repartition", n, values, at)], {n: at + len(values)})
        for _ in range(most * repartitioner.takes_input(left_over=left_over)):
            time, n = self._next()
            if time < math.inf:
                at, cluster.offsets[n] = cluster.offsets[n], cluster.offsets[n] + 1
                value = msgspec.json.encode(cluster.inputs[n][at][1])
                events, _ = Decoder(cluster.settings).decode(records("in", n, [value], at, np.array([time])))
                runs.append((n, events, answer(self.learner, self.output, events).decisions.answers))
        self._append(repartitioner.route(runs, self._next()[0], next(cluster.clock) + self.skew))
        joined = [self.tasks.join(events, n, Removed()) for n, events in repartitioner.take(room)[0].items()]
        self.tasks.teach(joined, self._send)
        cluster.letters += [letter for each in joined for letter in each.plan.dead_letters]
        repartitioner.write_waiting(self._append)
        for n, task in self.tasks.owned.items():
            standing = TaskSnapshot(task.join.snapshot(), {}, inbox=task.inbox.position())
            cluster.documents[n] += task.pieces(standing)
            task.committed(standing, 0, 0)

    def _next(self):
        inputs, offsets = self.cluster.inputs, self.cluster.offsets
        heads = [(inputs[n][offsets[n]][0], n) for n in self.tasks.owned if offsets[n] < len(inputs[n])]
        return min(heads, default=(math.inf, 0))

    def _append(self, outgoing):
        offsets = []
        for n, value in outgoing:
            offsets.append(len(self.cluster.repartition[n]))
            self.cluster.repartition[n].append(value)
        return offsets

    def _send(self, examples):
        self.cluster.examples += examples
        return first_place(next(self.cluster.entries))
