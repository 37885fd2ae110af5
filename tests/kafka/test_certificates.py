"""Which certificates kafka-python's connections accept. The handshakes are in memory."""

import contextlib
import ssl
import subprocess

import pytest

from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.security import tls_context

NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


@pytest.fixture
def keys(tmp_path, monkeypatch):
    """Two authorities from a plain `openssl req -x509`, and a broker that the first has signed."""
    (tmp_path / "names").write_text("subjectAltName=DNS:broker")
    for command in (
        *(f"req -x509 {NEW_KEY} -subj /CN={ca} -keyout {ca}.key -out {ca}.crt" for ca in ("ca", "other")),
        f"req {NEW_KEY} -subj /CN=broker -keyout broker.key -out broker.csr",
        "x509 -req -in broker.csr -CA ca.crt -CAkey ca.key -set_serial 1 -extfile names -out broker.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def strict_as_in_python_3_13(monkeypatch):
    default = ssl.create_default_context

    def strict(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


def shake_hands(ca_file, host):
    """Return the broker's names as the client has verified them."""
    server, up, down = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO(), ssl.MemoryBIO()
    server.load_cert_chain("broker.crt", "broker.key")
    context = tls_context(KafkaSettings(security_protocol="SSL", ca_file=ca_file))
    client = context.wrap_bio(down, up, server_hostname=host)
    for side in (client, server.wrap_bio(up, down, server_side=True)) * 3:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client.getpeercert()["subjectAltName"]


def test_a_plain_authority_is_trusted_for_what_it_signed_and_no_more(keys):
    assert shake_hands("ca.crt", "broker") == (("DNS", "broker"),)
    for ca_file, host in (("other.crt", "broker"), ("ca.crt", "impostor")):
        with pytest.raises(ssl.SSLCertVerificationError):
            shake_hands(ca_file, host)
