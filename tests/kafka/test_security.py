"""TLS, SASL and permissions against listeners of a real broker."""

import contextlib
import functools
import json
import subprocess

import pytest
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from stream_cls.engine.commands import Rename
from stream_cls.errors import SettingsError, StreamError
from stream_cls.group.site import GroupSite
from stream_cls.settings import load_settings
from stream_cls.worker import Job
from tests.group.team import Team
from tests.kafka.broker import Broker, wait_until
from tests.worker.events import labelled
from tests.worker.running import Running, command, settings

pytestmark = pytest.mark.kafka

PASSWORD, KEY_PASSWORD = "correct-horse", "battery-staple"
SIGN_IN = {"username": "ann", "password_from": "env:TEST_PASSWORD"}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed certificates, made with OpenSSL, for the broker and for a client."""
    folder = tmp_path_factory.mktemp("keys")
    for name, protection in {"broker": ["-nodes"], "client": ["-passout", f"pass:{KEY_PASSWORD}"]}.items():
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-subj", f"/CN={name}", *protection]
        request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run(request, cwd=folder, check=True, capture_output=True)
    (folder / "broker.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.crt").read_text()
    )
    (folder / "key-password").write_bytes(f"{KEY_PASSWORD}\r\n".encode())
    return folder


@pytest.fixture(scope="module")
def broker(tmp_path_factory, keys):
    listeners = ["TLS:SSL", "MUTUAL:SSL", "SASL:SASL_PLAINTEXT", "SASLTLS:SASL_SSL"]
    properties = ["ssl.keystore.type=PEM", f"ssl.keystore.location={keys}/broker.pem"]
    properties += ["ssl.truststore.type=PEM", f"ssl.truststore.location={keys}/client.crt"]
    properties += ["listener.name.mutual.ssl.client.auth=required"]
    properties += ["sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"]
    properties += ["authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"]
    properties += ["allow.everyone.if.no.acl.found=true", "super.users=User:ANONYMOUS"]
    plain = f'plain.PlainLoginModule required user_ann="{PASSWORD}";'
    scram = "scram.ScramLoginModule required;"
    properties += ["listener.name.sasltls.sasl.enabled.mechanisms=SCRAM-SHA-512"]
    for listener in ("sasl", "sasltls"):
        for mechanism, module in {"plain": plain, "scram-sha-256": scram, "scram-sha-512": scram}.items():
            key = f"listener.name.{listener}.{mechanism}.sasl.jaas.config"
            properties.append(f"{key}=org.apache.kafka.common.security.{module}")
    options = [*(f"--listener={each}" for each in listeners), *(f"--set={each}" for each in properties)]
    with Broker(tmp_path_factory.mktemp("secure"), *options) as running:
        with running.admin() as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                admin.alter_user_scram_credentials([UserScramCredentialUpsertion("ann", mechanism, PASSWORD)])
        yield running


@pytest.fixture(autouse=True)
def among_the_keys(keys, monkeypatch):
    monkeypatch.chdir(keys)
    monkeypatch.setenv("TEST_PASSWORD", PASSWORD)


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
        ("MUTUAL", TLS | CLIENT),
        ("SASL", SIGN_IN | {"security_protocol": "SASL_PLAINTEXT"}),
        ("SASL", SIGN_IN | {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "SCRAM-SHA-256"}),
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


@pytest.mark.parametrize(
    ("library", "mechanism"),
    [("kafka-python", "PLAIN"), ("kafka-python", "SCRAM-SHA-512"), ("librdkafka", "SCRAM-SHA-512")],
)
def test_a_wrong_password_is_a_clear_error(broker, tmp_path, monkeypatch, library, mechanism):
    monkeypatch.setenv("TEST_PASSWORD", "wrong-horse")
    kafka = SIGN_IN | {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": mechanism, "client": library}
    flags = [f"--set=kafka.{key}={value}" for key, value in kafka.items()]
    job = ["--input", broker.url("docs", "SASL"), "--state", tmp_path, "--http", "127.0.0.1:0"]
    done = command("run", *job, *flags, "--set=log.format=json", "--set=kafka.timeout_seconds=4")
    assert done.returncode == 1 and b"horse" not in done.stderr
    assert "refused the user name or password" in json.loads(done.stderr.splitlines()[-1])["message"]


@pytest.mark.parametrize(
    ("listener", "kafka", "message"),
    [
        ("TLS", TLS | {"ca_file": "client.crt"}, "not trusted"),
        ("SASLTLS", SIGN_IN | TLS | {"security_protocol": "SASL_SSL"}, "does not offer"),
    ],
)
def test_an_untrusted_broker_or_a_wrong_mechanism_is_a_clear_error(
    broker, tmp_path, library, listener, kafka, message
):
    running = running_on(broker, listener, tmp_path, kafka | {"timeout_seconds": 2, "client": library})
    with pytest.raises(StreamError, match=message), running:
        running.until_ready()


@pytest.mark.parametrize(("listener", "kafka"), [("MUTUAL", TLS), ("TLS", {}), ("SASL", {})])
def test_a_listener_that_hangs_up_points_to_the_security_settings(broker, tmp_path, library, listener, kafka):
    with running_on(broker, listener, tmp_path, kafka | {"timeout_seconds": 2, "client": library}) as running:
        running.until(lambda: "kafka.security_protocol" in running.status.unready, 20)


ANN = SIGN_IN | {"security_protocol": "SASL_PLAINTEXT"}


def allow_only(broker, kind, name, *operations, pattern=ACLResourcePatternType.LITERAL):
    """A resource without any ACL is open to all."""
    resource = ResourcePattern(kind, name, pattern)
    acls = [("User:ann", "*", operation, ACLPermissionType.ALLOW, resource) for operation in operations]
    with broker.admin() as admin:
        admin.create_acls([ACL(*acl) for acl in acls])
        wait_until(lambda: all(admin.describe_acls(ACLFilter(*acl))[0] for acl in acls))


@contextlib.contextmanager
def all_else_forbidden(broker):
    """An ACL on every resource, for another user, leaves none open."""
    kinds = (ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID)
    resources = [
        *(ResourcePattern(kind, "*") for kind in kinds),
        ResourcePattern(ResourceType.CLUSTER, "kafka-cluster"),
    ]
    acls = [("User:bob", "*", ACLOperation.DESCRIBE, ACLPermissionType.ALLOW, each) for each in resources]
    with broker.admin() as admin:
        admin.create_acls([ACL(*acl) for acl in acls])
        try:
            wait_until(lambda: all(admin.describe_acls(ACLFilter(*acl))[0] for acl in acls))
            yield
        finally:
            admin.delete_acls([ACLFilter(*acl) for acl in acls])
            wait_until(lambda: not any(admin.describe_acls(ACLFilter(*acl))[0] for acl in acls))


def test_a_group_needs_only_the_documented_permissions(broker, tmp_path, library):
    team, topic, may = Team(broker, tmp_path, partitions=2), ResourceType.TOPIC, ACLOperation
    own = may.CREATE, may.READ, may.WRITE, may.DESCRIBE_CONFIGS
    allow_only(broker, topic, team.inputs[0], may.READ)
    allow_only(broker, topic, team.output, may.WRITE)
    allow_only(broker, topic, f"{team.name}-dead-letters", may.CREATE, may.WRITE)
    allow_only(broker, topic, f"{team.name}-examples", *own)
    allow_only(broker, topic, f"{team.name}-documents", *own, may.DELETE)
    allow_only(broker, topic, f"{team.name}-repartition", *own, may.DELETE)
    allow_only(broker, ResourceType.GROUP, team.name, may.READ)
    prefixed = ACLResourcePatternType.PREFIXED
    allow_only(broker, ResourceType.TRANSACTIONAL_ID, f"{team.name}-", may.WRITE, pattern=prefixed)
    team.publish([*labelled(0, 10), b"{oops"])
    url = functools.partial(broker.url, listener="SASL")
    job = Job([url(team.inputs[0])], url(team.output), state=tmp_path, group=team.name)
    with all_else_forbidden(broker), Running(job, settings(kafka=ANN | {"client": library})) as running:
        running.until(lambda: running.status.learned == 10 and running.status.rejected)
        assert GroupSite(tmp_path).execute(Rename("billing", "invoices")) == 11


@pytest.mark.parametrize(
    ("kind", "role", "called"),
    [
        (ResourceType.TOPIC, "input", "topic"),
        (ResourceType.TOPIC, "output", "topic"),
        (ResourceType.GROUP, "name", "consumer group"),
        (ResourceType.TRANSACTIONAL_ID, "name", "transactional id"),
    ],
)
def test_a_missing_permission_names_its_resource(broker, tmp_path, library, kind, role, called):
    names = {"input": broker.topic(), "output": broker.topic(), "name": f"{library}-{kind.name}"}
    broker.publish(names["input"], labelled(0, 1))
    allow_only(broker, kind, names[role], ACLOperation.DESCRIBE if role != "name" else ACLOperation.DELETE)
    job = Job([broker.url(names["input"], "SASL")], broker.url(names["output"], "SASL"), state=tmp_path)
    kafka = ANN | {"client": library, "name": names["name"], "timeout_seconds": 2}
    with (
        pytest.raises(StreamError, match=f"refused a request for the {called} {names[role]}: "),
        Running(job, settings(kafka=kafka)) as running,
    ):
        running.until(lambda: running.status.predictions)


def test_a_size_limit_that_may_not_be_read_is_found_by_trying(broker, tmp_path, library):
    source, output, letters = broker.topic(), broker.topic(), broker.topic(**{"max.message.bytes": "300000"})
    allow_only(broker, ResourceType.TOPIC, letters, ACLOperation.WRITE)
    broker.publish(source, [*labelled(0, 2), b"\x01" * 70_000])
    url = functools.partial(broker.url, listener="SASL")
    job = Job([url(source)], url(output), state=tmp_path, dead_letter=url(letters))
    with Running(job, settings(kafka=ANN | {"client": library})) as running:
        running.until(lambda: running.status.events == 3)
        assert len(broker.values(letters, at_least=1)) == 1
    assert [each["id"] for each in broker.values(output, at_least=2)] == ["d0", "d1"]


@pytest.mark.parametrize("key", ["password_from", "password", "consumer_options.sasl_plain_password"])
def test_a_secret_is_refused_as_a_setting_and_not_quoted_back(key):
    with pytest.raises(SettingsError, match="password") as raised:
        load_settings(assignments=[f"kafka.{key}={PASSWORD}"])
    assert PASSWORD not in str(raised.value)
