"""What a job needs of one Kafka cluster: a connection, topics, rights and transactions."""

import contextlib
from collections.abc import Iterator, Sequence

import msgspec

from stream_cls.cli.checking.findings import Finding, Verdict, guarded
from stream_cls.cli.checking.samples import check_topic_sample
from stream_cls.console import counted
from stream_cls.group.limits import TopicLimits
from stream_cls.group.topics import Topics, plan_topics
from stream_cls.settings import Settings
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.streams.kafka.client import Partition, stated_configs
from stream_cls.streams.kafka.cluster import client_for, is_topic, parse_topic
from stream_cls.streams.kafka.libraries import library_for
from stream_cls.streams.kafka.rights import Rights
from stream_cls.streams.kafka.start import find_start
from stream_cls.worker import Job
from stream_cls.worker.committer import group_of
from stream_cls.worker.streams import stored_start

_OF_INTERNAL_TOPICS = ("Read", "Write", "DescribeConfigs")


class ClusterCheck:
    def __init__(
        self, servers: tuple[str, ...], job: Job, settings: Settings, stored: Checkpoint | None
    ) -> None:
        self._servers, self._job, self._settings, self._stored = servers, job, settings, stored
        self._inputs = self._here(job.inputs)
        self._group = group_of(job, settings.kafka, stored) if self._inputs and is_topic(job.output) else None
        self._kafka = msgspec.structs.replace(settings.kafka, name=self._group or settings.kafka.name)
        self._client = client_for(servers, self._kafka)
        self._readable: list[str] = []

    def findings(self) -> Iterator[Finding]:
        with contextlib.closing(self._client.admin()) as admin:
            brokers = admin.brokers()
        kafka = self._kafka
        sasl = f" and {kafka.sasl_mechanism}" if "SASL" in kafka.security_protocol else ""
        how = f"{library_for(kafka)} with {kafka.security_protocol}{sasl}"
        detail = f"{counted(brokers, 'broker')}, through {how}"
        yield Finding(Verdict.OK, f"connection to {','.join(self._servers)}", detail)
        for topic in self._inputs:
            yield from guarded(f"input {topic}", self._input(topic))
        for role, address in self._job.sinks.items():
            for topic in self._here([address]):
                yield from guarded(f"{role} {topic}", self._sink(f"{role} {topic}", topic))
        if self._job.group:
            yield from guarded("the group's topics", self._own_topics(self._job.group))
        if self._group:
            yield from guarded(f"consumer group {self._group}", self._consumer_group(self._group))
            if kafka.guarantee == "exactly_once":
                yield from guarded("transactions", self._transactions(self._group))
        yield from guarded("start", self._start())
        for topic in self._readable:
            yield from guarded(f"input {topic}", check_topic_sample(self._client, topic, self._settings))

    def _here(self, addresses: Sequence[str]) -> list[str]:
        topics = (parse_topic(address) for address in addresses if is_topic(address))
        return list(dict.fromkeys(topic.name for topic in topics if topic.servers == self._servers))

    def _rights(self) -> contextlib.closing[Rights]:
        return contextlib.closing(Rights(self._servers, self._kafka))

    def _topic(self, subject: str, topic: str, needed: Sequence[str]) -> tuple[Finding, set[str] | None, int]:
        """Return what there is to say of any topic, the rights on it, and its partitions."""
        with self._rights() as rights:
            given = rights.on_topic(topic)
            shape = rights.replicas(topic) if given != set() else []
        found = (
            f"{counted(len(shape), 'partition')}, {counted(min(shape), 'replica')}"
            if shape
            else "not there yet"
        )
        if given is None:
            finding = Finding(
                Verdict.WARNING,
                subject,
                f"{found}; the brokers do not tell whether we may {', '.join(needed)}",
            )
        elif missing := [right for right in needed if right not in given]:
            finding = Finding(Verdict.PROBLEM, subject, f"we may not {', '.join(missing)}")
        else:
            finding = Finding(Verdict.OK, subject, f"{found}; we may {', '.join(needed)}")
        return finding, given, len(shape)

    def _input(self, topic: str) -> Iterator[Finding]:
        subject = f"input {topic}"
        finding, given, partitions = self._topic(subject, topic, ["Read"])
        if finding.verdict is not Verdict.PROBLEM and not partitions:
            finding = Finding(Verdict.PROBLEM, subject, "the topic does not exist")
        yield finding
        if finding.verdict is Verdict.PROBLEM:
            return
        self._readable.append(topic)
        if topic == self._settings.label_input(self._inputs) and given and "Write" not in given:
            yield Finding(
                Verdict.WARNING, subject, "we may not Write, which labels from the page and POST /events need"
            )
        if "compact" in stated_configs(self._client, [topic], "cleanup.policy").get(topic, ""):
            yield Finding(
                Verdict.WARNING, subject, "it is compacted, so a label can delete the document with its key"
            )

    def _sink(self, subject: str, topic: str) -> Iterator[Finding]:
        finding, _, partitions = self._topic(subject, topic, ["Write"])
        if partitions or finding.verdict is Verdict.PROBLEM:
            yield finding
            return
        is_own = bool(self._job.group) and topic == Topics.of(self._job.name).dead_letters
        with self._rights() as rights:
            is_made = rights.may_create(topic) and (is_own or rights.creates_topics_on_use())
        if is_made:
            yield finding._replace(detail=f"{finding.detail}, and it will be created")
        elif is_made is None:
            yield Finding(
                Verdict.WARNING,
                subject,
                "the topic does not exist; create it, unless the brokers do at first use",
            )
        else:
            yield Finding(
                Verdict.PROBLEM, subject, "the topic does not exist, and will not be created for us"
            )

    def _own_topics(self, group: str) -> Iterator[Finding]:
        topics, usable = Topics.of(group), self._readable == self._inputs
        for topic in topics.internal:
            subject = f"group's topic {topic}"
            finding, given, partitions = self._topic(subject, topic, _OF_INTERNAL_TOPICS)
            if finding.verdict is not Verdict.PROBLEM and not partitions:
                with self._rights() as rights:
                    if not rights.may_create(topic):
                        finding = Finding(
                            Verdict.PROBLEM, subject, "it does not exist, and we may not Create it"
                        )
            usable &= finding.verdict is not Verdict.PROBLEM
            yield finding
            yield from _for_erasure(subject, given, ["Delete"], "erasure and trimming need")
        if topics.dead_letters in self._here(list(self._job.sinks.values())):
            with self._rights() as rights:
                given = rights.on_topic(topics.dead_letters)
            yield from _for_erasure(
                f"dead letters {topics.dead_letters}", given, ["Read", "Delete"], "erasure needs"
            )
        if usable:
            yield from self._limits(group)

    def _limits(self, group: str) -> Iterator[Finding]:
        with contextlib.closing(self._client.admin()) as admin:
            plan = plan_topics(admin, group, self._job.topics, self._settings.group)
        limits = TopicLimits(group, plan.layouts)
        limits.require_retention(self._settings)
        notes = limits.notes()
        detail = f"{counted(plan.tasks, 'task')}, so as many workers can share the work"
        yield Finding(Verdict.WARNING if notes else Verdict.OK, "the group's topics", detail, notes)

    def _consumer_group(self, group: str) -> Iterator[Finding]:
        subject, job = f"consumer group {group}", self._job
        with self._rights() as rights:
            allowed = rights.may_read_group(group)
        if not allowed:
            absent = (
                "it has no coordinator; check that the cluster has offsets.topic.replication.factor brokers"
            )
            yield Finding(Verdict.PROBLEM, subject, absent if allowed is None else "we may not Read")
            return
        yield Finding(Verdict.OK, subject, "we may Read")
        if not (job.group or job.relearn or job.skip_ahead):
            with contextlib.closing(self._client.consumer(group)) as consumer:
                partitions = [Partition(t, n) for t in self._readable for n in range(consumer.partitions(t))]
                commits = consumer.committed(partitions).values()
            own = self._stored and self._stored.commit
            if not all(own and commit.metadata.startswith(own.state_id) for commit in commits):
                ways = "give that state, --relearn, --skip-ahead or another kafka.name"
                yield Finding(Verdict.PROBLEM, subject, f"its offsets are another state's; {ways}")

    def _transactions(self, group: str) -> Iterator[Finding]:
        ids = f"ids that start with {group}-" if self._job.group else f"the id {group}"
        with self._rights() as rights:
            allowed = rights.may_write_transactions(f"{group}-check" if self._job.group else group, group)
        if allowed is None:
            way_out = "a group needs them" if self._job.group else "kafka.guarantee=at_least_once needs none"
            detail = (
                "the brokers offer none, or are fewer than their transaction.state.log.replication.factor; "
                f"{way_out}"
            )
        else:
            detail = f"we may {'' if allowed else 'not '}Write under {ids}"
        yield Finding(Verdict.OK if allowed else Verdict.PROBLEM, "transactions", detail)

    def _start(self) -> Iterator[Finding]:
        kafka, known = self._kafka, stored_start(self._job, self._stored.positions if self._stored else {})
        new = [topic for topic in self._readable if topic not in known.topics]
        if new and self._job.group:
            with contextlib.closing(self._client.admin()) as admin:
                new = [] if admin.replicas(Topics.of(self._job.group).examples) else new
        if new:
            detail = find_start(self._client, new, kafka).described(kafka)
            yield Finding(Verdict.OK, f"start in {', '.join(new)}", detail)
        elif self._readable:
            yield Finding(
                Verdict.OK, "start", f"where the {'group' if self._job.group else 'worker'} left off"
            )


def _for_erasure(subject: str, given: set[str] | None, needed: Sequence[str], use: str) -> Iterator[Finding]:
    """A group runs without these rights, until the day that it must erase."""
    if given is None:
        yield Finding(Verdict.WARNING, subject, f"see that we may {', '.join(needed)}, which {use}")
    elif missing := [right for right in needed if right not in given]:
        yield Finding(Verdict.WARNING, subject, f"we may not {', '.join(missing)}, which {use}")
    else:
        yield Finding(Verdict.OK, subject, f"we may {', '.join(needed)}, which {use}")
