"""`stream-cls check` says what a worker would meet, and changes nothing."""

import re
import socket

import pytest
from typer.testing import CliRunner

from stream_cls.cli import app
from tests.decode.registry import Registry
from tests.group.team import Team
from tests.kafka.pipeline import Pipeline
from tests.kafka.shared import BOB
from tests.worker.events import as_lines, labelled


@pytest.fixture(autouse=True)
def own_log(monkeypatch):
    monkeypatch.setattr("stream_cls.cli.logs.start_logging", lambda _: None)


def checked(*arguments, status, **kafka):
    flags = [f"--set=kafka.{key}={value}" for key, value in kafka.items()]
    result = CliRunner().invoke(app, ["check", *map(str, arguments), *flags], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return re.sub(" +", " ", result.output)


def problems(report):
    return [line.removeprefix("problem ") for line in report.splitlines() if line.startswith("problem")]


def test_a_file_is_shown_as_it_would_be_read(tmp_path):
    events = [{"id": 1, "body": "red\x1b[31m " + "x" * 99, "label": "a"}, {"id": 1, "label": "b"}]
    events += [{"id": 1, "retract": True}, b"{oops", {"id": 1, "erase": True}, {"body": "unseen"}]
    (source := tmp_path / "in.jsonl").write_bytes(as_lines(events))
    job = ["--input", source, "--state", tmp_path / "state", "--set=input.text_field=body"]
    report = checked(*job, "--output", tmp_path / "out", status=0)
    assert f':1 document id="1" text="red\\u001b[31m {"x" * 51}…" label="a"\n' in report
    for line in (
        ':2 label id="1" label="b"',
        ':3 retraction id="1"',
        ":4 dead letter, invalid_json",
        ":5 erasure",
    ):
        assert line in report
    assert "unseen" not in report and list(tmp_path.iterdir()) == [source]
    [problem] = problems(checked(*job, "--output", tmp_path / "no/out", status=1))
    assert problem.endswith("no/out: cannot be written")


def test_settings_under_which_nothing_is_read_are_a_problem(tmp_path):
    (source := tmp_path / "in.jsonl").write_bytes(as_lines([{"body": "words"}]))
    assert "0 of its first 1 record would be used" in problems(checked("--input", source, status=1))[0]
    assert "review.share" in problems(checked("--input", source, "--review=-", "--output=x", status=1))[0]


def test_brokers_that_are_away_are_a_problem_and_not_waited_for(tmp_path, library):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        job = ["--input", f"kafka://127.0.0.1:{deaf.getsockname()[1]}/in", "--state", tmp_path]
        [problem] = problems(checked(*job, status=1, client=library, timeout_seconds=1))
    assert "does not answer" in problem


@pytest.mark.kafka
def test_a_running_worker_is_not_disturbed(broker, tmp_path, library):
    pipeline = Pipeline(broker, tmp_path, partitions=1, kafka__client=library)
    job = ["--input", broker.url(pipeline.input), "--output", broker.url(pipeline.output), "--state"]
    pipeline.publish(30)
    report = checked(*job, pipeline.state, status=0, client=library, start="now", learn_history="true")
    assert "up to 30 earlier records are learned, but not published" in report
    assert re.findall(r'document id="d(\d+)"', report) == ["25", "26", "27", "28", "29"]
    assert not pipeline.state.exists()
    with pipeline.running() as running:
        pipeline.wait_for_end(running)
        running.until(lambda: running.status.predictions == 30)
        assert "where the worker left off" in checked(*job, pipeline.state, status=0, client=library)
        [problem] = problems(checked(*job, tmp_path / "other", status=1, client=library))
        assert "its offsets are another state's" in problem
        [problem] = problems(checked(*job, pipeline.state, "--set=features.stemmer=english", status=1))
        assert "learned under other settings" in problem
        pipeline.publish(1)
        running.until(lambda: running.status.predictions == 31)
    assert not running.status.failed_commits


@pytest.mark.kafka
def test_each_right_that_a_group_lacks_is_named_until_it_has_all(broker, tmp_path, password, library):
    team = Team(broker, tmp_path, partitions=2)
    [source], name = team.inputs, team.name
    team.publish(labelled(0, 1))
    job = ["--input", broker.url(source, "SASL"), "--output", broker.url(team.output, "SASL")]
    job += ["--group", name, "--state", tmp_path]
    own = [f"group's topic {name}-{each}" for each in ("examples", "documents", "repartition")]

    broker.grant("TOPIC", source, "DESCRIBE")
    broker.grant("GROUP", name, "DESCRIBE")
    broker.grant("TRANSACTIONAL_ID", f"{name}-*", "DESCRIBE")
    assert problems(checked(*job, status=1, client=library, **BOB)) == [
        f"input {source}: we may not Read",
        f"output {team.output}: we may not Write",
        f"dead letters {name}-dead-letters: we may not Write",
        *(f"{each}: we may not Read, Write, DescribeConfigs" for each in own),
        f"consumer group {name}: we may not Read",
        f"transactions: we may not Write under ids that start with {name}-",
    ]

    broker.grant("TOPIC", source, "READ")
    broker.grant("TOPIC", team.output, "WRITE")
    broker.grant("TOPIC", f"{name}-*", "READ", "WRITE", "DESCRIBE_CONFIGS")
    broker.grant("GROUP", name, "READ")
    broker.grant("TRANSACTIONAL_ID", f"{name}-*", "WRITE")
    report = checked(*job, status=1, client=library, **BOB)
    assert problems(report)[1:] == [f"{each}: it does not exist, and we may not Create it" for each in own]
    assert all(f"warning {each}: we may not Delete, which erasure" in report for each in own)
    assert f"warning dead letters {name}-dead-letters: we may not Delete, which erasure" in report

    broker.grant("TOPIC", f"{name}-*", "CREATE", "DELETE")
    report = checked(*job, status=0, client=library, **BOB)
    assert all(f"ok {each}: we may Delete" in report for each in own)
    assert f"warning input {source}: we may not Write" in report and "2 tasks" in report
    with broker.admin() as admin:
        assert not [topic for topic in admin.list_topics() if name in topic]
        assert not [each for each in admin.list_groups() if name in each["group_id"]]
        assert name not in str(admin.list_transactions())


@pytest.mark.kafka
def test_missing_topics_are_named_and_not_created(broker, tmp_path, library):
    source, output = f"absent-{library}", f"unmade-{library}"
    job = ["--input", broker.url(source), "--output", broker.url(output), "--state", tmp_path]
    report = checked(*job, status=1, client=library)
    assert problems(report) == [f"input {source}: the topic does not exist"]
    assert f"ok output {output}: not there yet; we may Write, and it will be created" in report
    with broker.admin() as admin:
        assert not {source, output} & set(admin.list_topics())


@pytest.mark.kafka
def test_a_services_limits_are_reported(broker, tmp_path):
    if not broker.has_policy:
        pytest.skip("this test needs javac")
    job = ["--input", broker.url(broker.topic()), "--output", broker.url(broker.topic()), "--state", tmp_path]
    job += ["--group", "managed-checked"]
    [problem] = problems(checked(*job, status=1))
    assert "retention.ms is 7776000000 and must be -1, unless group.checkpoints" in problem
    report = checked(*job, f"--set=group.checkpoints={tmp_path}/shared", status=0)
    assert "managed-checked-documents keeps records for 90 days" in report and "is a dead letter" in report


def test_a_column_that_may_be_the_label_is_a_warning(tmp_path):
    (source := tmp_path / "in.csv").write_text("text,category\nhello there,a\ngood bye,b\n")
    assert re.search("^warning .*input.label_field=category", checked("--input", source, status=0), re.M)


@pytest.mark.kafka
def test_a_text_that_is_not_read_is_a_warning_of_the_check_and_once_of_the_worker(broker, tmp_path, caplog):
    pipeline, events = (
        Pipeline(broker, tmp_path, partitions=1),
        [{"title": "t", "body": "many words", "x": 1}] * 30,
    )
    broker.publish(pipeline.input, events)
    report = checked("--input", broker.url(pipeline.input), "--state", tmp_path, status=0)
    assert re.search("^warning .*only titles are read.*input.text_field=body", report, re.M)
    caplog.clear()
    with pipeline.running() as running:
        running.until_events(30)
    assert (caplog.text.count("only titles are read"), caplog.text.count("no label is read")) == (1, 0)


@pytest.mark.kafka
@pytest.mark.parametrize("use", ["input.format=registry", "prediction.format=avro"])
def test_the_registry_is_asked_even_with_no_record_to_read(broker, tmp_path, use):
    job = [
        "--input",
        broker.url(broker.topic()),
        "--output",
        broker.url("unmade"),
        "--state",
        tmp_path,
        "--set",
        use,
    ]
    with Registry() as registry:
        job.append(f"--set=registry.url={registry.url}")
        assert f"ok schema registry: {registry.url} answers" in checked(*job, status=0)
        if "avro" in use:  # And the check before has registered nothing.
            [problem] = problems(checked(*job, "--set=registry.auto_register=false", status=1))
            assert "lacks the schema of predictions" in problem
    [problem] = problems(checked(*job, status=1))
    assert problem.startswith("schema registry: ") and "gives no answer" in problem
