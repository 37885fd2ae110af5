"""TLS, SASL and permissions against listeners of a real broker."""

import contextlib
import functools
import json
import shutil
import subprocess

import pytest
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from stream_cls.engine.commands import Rename
from stream_cls.errors import SettingsError, StreamError
from stream_cls.group.site import GroupSite
from stream_cls.settings import load_settings
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.cluster import client_for, parse_topic
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker import Job
from tests.group.team import Team
from tests.kafka.broker import wait_until
from tests.kafka.shared import BOB, KEY_PASSWORD, PASSWORD
from tests.worker.events import labelled
from tests.worker.running import Running, command, settings

pytestmark = pytest.mark.kafka

SIGN_IN = {"username": "ann", "password_from": "env:TEST_PASSWORD"}


@pytest.fixture(scope="module", autouse=True)
def scram_user(broker):
    with broker.admin() as admin:
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            admin.alter_user_scram_credentials([UserScramCredentialUpsertion("ann", mechanism, PASSWORD)])


@pytest.fixture(autouse=True)
def among_the_keys(broker, password, monkeypatch):
    monkeypatch.chdir(broker.keys)


TLS = {"security_protocol": "SSL", "ca_file": "broker.crt"}
CLIENT = {
    "certificate_file": "client.crt",
    "key_file": "client.key",
    "key_password_from": "file:key-password",
}


def running_on(broker, listener, folder, kafka):
    source, sink = broker.topic(), broker.topic()
    broker.publish(source, labelled(0, 5))
    job = Job([broker.url(source, listener)], broker.url(sink, listener), state=folder)
    return Running(job, settings(kafka=kafka))


@pytest.mark.parametrize(
    ("listener", "kafka"),
    [
        ("TLS", TLS),
        ("SASL", SIGN_IN | {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "SCRAM-SHA-256"}),
    ],
)
def test_each_role_connects_to_a_secured_listener(broker, library, listener, kafka):
    """Whole workers run over the other listeners and mechanisms below."""
    servers, topic = parse_topic(broker.url(broker.topic(), listener))
    client = client_for(servers, KafkaSettings(**kafka, client=library))
    for connect in (client.admin, lambda: client.consumer(topic), lambda: client.producer(topic)):
        with contextlib.closing(connect()) as role:
            assert (role.layout(topic).partitions if connect == client.admin else role.partitions(topic)) == 1


@pytest.mark.parametrize(
    ("listener", "kafka"),
    [
        ("MUTUAL", TLS | CLIENT),
        ("SASLTLS", SIGN_IN | TLS | {"security_protocol": "SASL_SSL", "sasl_mechanism": "SCRAM-SHA-512"}),
    ],
)
def test_a_secured_listener_works_and_no_secret_is_kept(broker, tmp_path, caplog, library, listener, kafka):
    caplog.set_level("DEBUG", "stream_cls")
    with running_on(broker, listener, tmp_path, kafka | {"client": library}) as running:
        running.until(lambda: running.status.predictions == 5)
    kept = (
        b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()) + caplog.text.encode()
    )
    assert PASSWORD.encode() not in kept and KEY_PASSWORD.encode() not in kept


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_the_authorities_that_the_environment_names_are_trusted(
    broker, tmp_path, monkeypatch, library, variable
):
    certificate = shutil.copy("broker.crt", tmp_path)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv(variable, certificate if variable == "SSL_CERT_FILE" else str(tmp_path))
    servers, topic = parse_topic(broker.url(broker.topic(), "TLS"))
    client = client_for(servers, KafkaSettings(security_protocol="SSL", client=library))
    with contextlib.closing(client.consumer(None)) as consumer:
        assert consumer.partitions(topic) == 1


def failure_on(broker, listener, kafka):
    """Return what a worker meets first. librdkafka tells it only once its time is up."""
    servers, topic = parse_topic(broker.url("docs", listener))
    source = KafkaSource(client_for(servers, KafkaSettings(**kafka, timeout_seconds=1)), [topic])
    with pytest.raises(StreamError) as raised, contextlib.closing(source):
        source.connect()
    return raised.value


def until_failure(broker, listener, kafka, message):
    """On a busy machine the broker may really not answer within a second, so it asks again."""
    return wait_until(lambda: message in str(error := failure_on(broker, listener, kafka)) and error, 30)


@pytest.mark.parametrize(
    ("library", "mechanism"), [("kafka-python", "PLAIN"), ("librdkafka", "SCRAM-SHA-512")]
)
def test_a_wrong_password_is_a_clear_error(broker, monkeypatch, capfd, library, mechanism):
    monkeypatch.setenv("TEST_PASSWORD", "wrong-horse")
    kafka = SIGN_IN | {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": mechanism, "client": library}
    error = until_failure(broker, "SASL", kafka, "refused the user name or password")
    assert not isinstance(error, Outage) and "horse" not in f"{error} {capfd.readouterr()}"


def test_a_wrong_password_ends_the_command_and_stays_out_of_its_log(
    broker, tmp_path, monkeypatch, quick_processes
):
    monkeypatch.setenv("TEST_PASSWORD", "wrong-horse")
    kafka = SIGN_IN | {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "SCRAM-SHA-512"}
    kafka["client"] = "kafka-python"  # Whose own log goes into the command's.
    flags = [f"--set=kafka.{key}={value}" for key, value in kafka.items()]
    job = ["--input", broker.url("docs", "SASL"), "--state", tmp_path, "--http", "127.0.0.1:0"]
    done = command("run", *job, *flags, "--set=log.format=json", "--set=kafka.timeout_seconds=2")
    assert done.returncode == 1 and b"horse" not in done.stderr
    assert "refused the user name or password" in json.loads(done.stderr.splitlines()[-1])["message"]


@pytest.mark.parametrize(
    ("listener", "kafka", "message"),
    [
        ("TLS", TLS | {"ca_file": "client.crt"}, "not trusted"),
        ("SASLTLS", SIGN_IN | TLS | {"security_protocol": "SASL_SSL"}, "does not offer"),
    ],
)
def test_an_untrusted_broker_or_a_wrong_mechanism_is_a_clear_error(broker, library, listener, kafka, message):
    assert not isinstance(until_failure(broker, listener, kafka | {"client": library}, message), Outage)


@pytest.mark.parametrize(("listener", "kafka"), [("MUTUAL", TLS), ("TLS", {}), ("SASL", {})])
def test_a_listener_that_hangs_up_points_to_the_security_settings(broker, library, listener, kafka):
    error = until_failure(broker, listener, kafka | {"client": library}, "kafka.security_protocol")
    assert isinstance(error, Outage)


def test_a_group_needs_only_the_documented_permissions(broker, tmp_path, library):
    team, own = Team(broker, tmp_path, partitions=2), ("CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS")
    broker.grant("TOPIC", team.inputs[0], "READ")
    broker.grant("TOPIC", team.output, "WRITE")
    broker.grant("TOPIC", f"{team.name}-dead-letters", "CREATE", "WRITE")
    broker.grant("TOPIC", f"{team.name}-examples", *own)
    broker.grant("TOPIC", f"{team.name}-documents", *own, "DELETE")
    broker.grant("TOPIC", f"{team.name}-repartition", *own, "DELETE")
    broker.grant("GROUP", team.name, "READ")
    broker.grant("TRANSACTIONAL_ID", f"{team.name}-*", "WRITE")
    team.publish([*labelled(0, 10), b"{oops"])
    url = functools.partial(broker.url, listener="SASL")
    job = Job([url(team.inputs[0])], url(team.output), state=tmp_path, group=team.name)
    with Running(job, settings(kafka=BOB | {"client": library, "start": "2020-01-01"})) as running:
        running.until(lambda: running.status.learned == 10 and running.status.rejected)
        assert GroupSite(tmp_path).execute(Rename("billing", "invoices")) == 11
    assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_topic_into_a_file_needs_no_right_on_a_group(broker, tmp_path, library):
    broker.grant("TOPIC", topic := broker.topic(), "READ")
    job = Job([broker.url(topic, "SASL")], str(tmp_path / "out"), state=tmp_path / "state")
    with Running(job, settings(kafka=BOB | {"client": library, "start": "2020-01-01"})) as running:
        for count in (5, 10):
            broker.publish(topic, labelled(count - 5, count))
            running.until_events(count)
    assert running.status.predictions == 10


def grant_a_lone_worker(broker, names, but=None):
    """In place of the one right that it is not to have, it gets one that is of no use."""
    for kind, role, right in (
        ("TOPIC", "input", "READ"),
        ("TOPIC", "output", "WRITE"),
        ("GROUP", "name", "READ"),
        ("TRANSACTIONAL_ID", "name", "WRITE"),
    ):
        useless = "DELETE" if role == "name" else "DESCRIBE"
        broker.grant(kind, names[role], useless if (kind, role) == but else right)


@pytest.mark.parametrize(
    ("kind", "role", "called"),
    [
        ("TOPIC", "input", "topic"),
        ("TOPIC", "output", "topic"),
        ("GROUP", "name", "consumer group"),
        ("TRANSACTIONAL_ID", "name", "transactional id"),
    ],
)
def test_a_missing_permission_names_its_resource(broker, tmp_path, library, kind, role, called):
    names = {"input": broker.topic(), "output": broker.topic(), "name": f"{library}-{kind}-{role}"}
    broker.publish(names["input"], labelled(0, 1))
    grant_a_lone_worker(broker, names, but=(kind, role))
    job = Job([broker.url(names["input"], "SASL")], broker.url(names["output"], "SASL"), state=tmp_path)
    kafka = BOB | {"client": library, "name": names["name"], "timeout_seconds": 2}
    with (
        pytest.raises(StreamError, match=f"refused a request for the {called} {names[role]}: "),
        Running(job, settings(kafka=kafka)) as running,
    ):
        running.until(lambda: running.status.predictions)


def test_a_size_limit_that_may_not_be_read_is_found_by_trying(broker, tmp_path, library):
    source, output, letters = broker.topic(), broker.topic(), broker.topic(**{"max.message.bytes": "300000"})
    grant_a_lone_worker(broker, {"input": source, "output": output, "name": source})
    broker.grant("TOPIC", letters, "WRITE")
    broker.publish(source, [*labelled(0, 2), b"\x01" * 70_000])
    url = functools.partial(broker.url, listener="SASL")
    job = Job([url(source)], url(output), state=tmp_path, dead_letter=url(letters))
    with Running(job, settings(kafka=BOB | {"client": library, "name": source})) as running:
        running.until(lambda: running.status.events == 3)
        assert len(broker.values(letters, at_least=1)) == 1
    assert [each["id"] for each in broker.values(output, at_least=2)] == ["d0", "d1"]


@pytest.mark.parametrize("key", ["password_from", "password", "consumer_options.sasl_plain_password"])
def test_a_secret_is_refused_as_a_setting_and_not_quoted_back(key):
    with pytest.raises(SettingsError, match="password") as raised:
        load_settings(assignments=[f"kafka.{key}={PASSWORD}"])
    assert PASSWORD not in str(raised.value)
