"""OAuth against a real broker and a token server, and MSK IAM as far as a signed token."""

import base64
import contextlib
import hashlib
import hmac
import os
import time
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest

from stream_cls.errors import SettingsError, StreamClsError, StreamError
from stream_cls.settings import load_settings
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.cluster import client_for, parse_topic
from stream_cls.streams.kafka.tokens import tokens_for
from stream_cls.worker import Job
from tests.group.team import Team
from tests.kafka.token_server import TokenServer, jwt
from tests.worker.events import labelled
from tests.worker.running import Running, settings

SECRET = "s3cret:with+odd/signs"
NOWHERE = ["127.0.0.1:1"]  # Never connected to.


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", SECRET)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with TokenServer(SECRET) as running:
        yield running


def oauth(server, **changes):
    sasl = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "OAUTHBEARER", "oauth_scope": "kafka"}
    client = {"username": server.client, "password_from": "env:CLIENT_SECRET"}
    return sasl | client | {"oauth_token_url": server.url} | changes


def sign_in(broker, listener, **kafka):
    client = client_for(parse_topic(broker.url("any", listener)).servers, KafkaSettings(**kafka))
    with contextlib.closing(client.admin()) as admin:
        return admin.replicas("any")


@pytest.mark.kafka
@pytest.mark.parametrize(("library", "grouped"), [("kafka-python", True), ("librdkafka", False)])
def test_a_worker_goes_on_through_expiries_and_an_outage_of_the_token_server(
    broker, server, tmp_path, caplog, capfd, library, grouped
):
    caplog.set_level("DEBUG", "stream_cls")
    team, server.seconds = Team(broker, tmp_path, partitions=1), 4
    job = Job(
        [broker.url(team.inputs[0], "OAUTH")],
        broker.url(team.output, "OAUTH"),
        state=tmp_path,
        group=team.name if grouped else None,
    )
    kafka = oauth(server, client=library, timeout_seconds=2, oauth_extensions={"logicalCluster": "c1"})
    with Running(job, settings(kafka=kafka, group__session_seconds=2)) as running:
        running.until_ready()
        sent, expiry = 0, max(server.issued.values())
        while time.time() < expiry + 1:
            team.publish(labelled(sent, sent := sent + 1))
            running.until(lambda: running.status.predictions == sent)

        server.reply = 503, {}
        running.until(lambda: "answers with status 503" in (running.status.unready or ""))
        team.publish(labelled(sent, sent := sent + 1))
        server.reply = None
        running.until(lambda: running.status.predictions == running.worker.runtime.learner.version == sent)
    assert [each["id"] for each in broker.values(team.output, sent)] == [f"d{i}" for i in range(sent)]
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    kept += b"".join(record.value for record in broker.records(f"{team.name}-examples")) if grouped else b""
    printed = "".join(capfd.readouterr())
    assert "Traceback" not in printed
    assert not [
        each for each in (SECRET, *server.issued) if each.encode() in kept + (caplog.text + printed).encode()
    ]


@pytest.mark.kafka
def test_both_ends_may_have_tls_under_one_authority(broker, server, library):
    with TokenServer(SECRET, certificate=broker.keys / "broker.pem") as secure:
        kafka = oauth(secure, client=library, security_protocol="SASL_SSL")
        with pytest.raises(StreamError, match=f"certificate of {secure.url} is not trusted"):
            sign_in(broker, "OAUTHTLS", **kafka)
        assert sign_in(broker, "OAUTHTLS", **kafka, ca_file=str(broker.keys / "broker.crt")) == []


@pytest.mark.kafka
def test_a_token_that_the_broker_refuses_is_a_clear_error(broker, server, library):
    with pytest.raises(
        StreamError, match=r"refused the token.*insufficient_scope.*kafka.oauth_scope"
    ) as raised:
        sign_in(broker, "OAUTH", **oauth(server, client=library, oauth_scope="mail", timeout_seconds=1))
    assert not isinstance(raised.value, Outage) and not any(
        each in str(raised.value) for each in server.issued
    )


def test_one_token_serves_all_connections_for_half_its_life(server, monkeypatch):
    kafka = oauth(server, oauth_parameters={"audience": "brokers"})
    first = tokens_for(NOWHERE, KafkaSettings(**kafka)).current()
    tokens, now = tokens_for(NOWHERE, KafkaSettings(**kafka, name="another client")), time.time()
    assert server.forms == [{"grant_type": "client_credentials", "scope": "kafka", "audience": "brokers"}]
    monkeypatch.setattr(time, "time", lambda: now + 1790)
    assert tokens.current() is first and first.value not in repr(first)
    monkeypatch.setattr(time, "time", lambda: now + 1810)
    second, tokens.accepted = tokens.current(), True
    assert second.value != first.value

    server.secret = "replaced"
    monkeypatch.setattr(time, "time", lambda: second.expires - 1)
    assert tokens.current() is second
    monkeypatch.setattr(time, "time", lambda: second.expires + 1)
    with pytest.raises(Outage, match="invalid_client"):
        tokens.current()
    monkeypatch.setenv("CLIENT_SECRET", "replaced")
    monkeypatch.setattr(time, "time", lambda: second.expires + 3)
    assert tokens.current().value in server.issued


@pytest.mark.parametrize(
    ("reply", "is_outage", "message"),
    [
        ((401, {"error": "invalid_client", "error_description": SECRET}), False, r"401 \(invalid_client\)"),
        ((307, {}), False, "status 307"),
        ((200, "<html>"), False, "no usable access_token"),
        ((200, {"access_token": "a\x01b=c"}), False, "no usable access_token"),
        ((429, {}), True, "status 429"),
    ],
)
def test_what_the_token_server_says_is_explained_and_not_quoted(server, reply, is_outage, message):
    server.reply = reply
    with pytest.raises(StreamError, match=message) as raised:
        tokens_for(NOWHERE, KafkaSettings(**oauth(server))).current()
    assert (isinstance(raised.value, Outage), len(server.forms)) == (is_outage, 1)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(("claim", "given", "seconds"), [(50, "90", 90), (50, None, 50), (None, None, 300)])
def test_the_expiry_is_the_replys_or_else_the_tokens(server, claim, given, seconds):
    token = jwt(exp=time.time() + claim) if claim else "opaque"
    server.reply = 200, {"access_token": token, "expires_in": given}
    found = tokens_for(NOWHERE, KafkaSettings(**oauth(server))).current()
    assert found.expires - time.time() == pytest.approx(seconds, abs=15)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["oauth_token_url=https://ann:hunter2@127.0.0.1/token"], "no credentials in it"),
        (["oauth_token_url=file:///hunter2"], "http or https"),
        (["oauth_parameters.client_secret=hunter2"], "use kafka.password_from"),
        (["oauth_extensions.logical_cluster=x"], "a name of letters"),
        (["sasl_mechanism=OAUTHBEARER"], "each need the other"),
        (["sasl_mechanism=AWS_MSK_IAM", "security_protocol=SASL_PLAINTEXT"], "SASL_SSL"),
    ],
)
def test_bad_settings_are_refused_and_not_quoted(assignments, message):
    with pytest.raises(SettingsError, match=message) as raised:
        client_for(NOWHERE, load_settings(assignments=[f"kafka.{each}" for each in assignments]).kafka)
    assert "hunter2" not in str(raised.value)


IAM = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Dummy credentials, and no other place to look for any."""
    pytest.importorskip("aws_msk_iam_sasl_signer")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setattr("stream_cls.streams.kafka.tokens._shared", {})


def signature(host, query):
    """Signature Version 4 of a presigned GET."""
    signed = sorted((k, v) for k, v in query.items() if k not in ("X-Amz-Signature", "User-Agent"))
    request = [
        "GET",
        "/",
        urlencode(signed, quote_via=quote),
        f"host:{host}\n",
        "host",
        hashlib.sha256().hexdigest(),
    ]
    scope, key = query["X-Amz-Credential"].partition("/")[2], f"AWS4{SECRET}".encode()
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    for part in (*scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", query["X-Amz-Date"], scope, digest])):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def test_iam_signs_for_the_region_in_the_brokers_name(aws, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    servers = ["boot-abc.c1.kafka-serverless.eu-west-1.amazonaws.com:9098"]  # Only its name is read.
    token = tokens_for(servers, KafkaSettings(**IAM)).current()
    url = urlsplit(base64.urlsafe_b64decode(token.value + "==").decode())
    query = dict(parse_qsl(url.query))
    assert (url.netloc, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", "kafka-cluster:Connect")
    assert query["X-Amz-Signature"] == signature(url.netloc, query)
    assert token.expires - time.time() == pytest.approx(900, abs=30)


def test_iam_names_a_missing_region_and_missing_credentials(aws, monkeypatch):
    with pytest.raises(SettingsError, match=r"needs kafka\.aws_region"):
        client_for(NOWHERE, KafkaSettings(**IAM))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(SettingsError, match="finds no AWS credentials"):
        tokens_for(NOWHERE, KafkaSettings(**IAM, aws_region="eu-west-1")).current()


@pytest.mark.kafka
def test_each_client_hands_the_iam_token_to_the_broker(broker, aws, library):
    """Apache Kafka cannot read it, and says so."""
    kafka = IAM | {"client": library, "aws_region": "eu-west-1", "ca_file": str(broker.keys / "broker.crt")}
    with pytest.raises(StreamClsError, match=r"refused the token.*invalid_token.*kafka-cluster:Connect"):
        sign_in(broker, "OAUTHTLS", **kafka, timeout_seconds=1)
