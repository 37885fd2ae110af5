"""The one broker that all processes of a test run share. Beside a plain listener it has one of each sort.

Over the plain one, and as `ann`, anything is allowed. `bob` may do only what a test grants him.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from tests.kafka.broker import QUICK, Broker, wait_until

PASSWORD, KEY_PASSWORD = "correct-horse", "battery-staple"
BOB = {"security_protocol": "SASL_PLAINTEXT", "username": "bob", "password_from": "env:TEST_PASSWORD"}

_LISTENERS = ("TLS:SSL", "MUTUAL:SSL", "SASL:SASL_PLAINTEXT", "SASLTLS:SASL_SSL")
_LISTENERS += ("OAUTH:SASL_PLAINTEXT", "OAUTHTLS:SASL_SSL")
_PLAIN = f'plain.PlainLoginModule required user_ann="{PASSWORD}" user_bob="{PASSWORD}";'
_SCRAM = "scram.ScramLoginModule required;"
# Kafka's built-in validator takes tokens that are not signed, and checks their subject, scope and times.
_OAUTH = (
    'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" '
    'unsecuredValidatorRequiredScope="kafka";'
)
_MODULES = {
    "sasl": {"PLAIN": _PLAIN, "SCRAM-SHA-256": _SCRAM, "SCRAM-SHA-512": _SCRAM},
    "sasltls": {"SCRAM-SHA-512": _SCRAM},
    "oauth": {"OAUTHBEARER": _OAUTH},
    "oauthtls": {"OAUTHBEARER": _OAUTH},
}


class SharedBroker(Broker):
    def __init__(self, folder):
        self.keys, self.has_policy = folder / "keys", bool(shutil.which("javac"))
        properties = ["ssl.keystore.type=PEM", f"ssl.keystore.location={self.keys}/broker.pem"]
        properties += ["ssl.truststore.type=PEM", f"ssl.truststore.location={self.keys}/client.crt"]
        properties += ["listener.name.mutual.ssl.client.auth=required"]
        properties += ["authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"]
        properties += ["super.users=User:ANONYMOUS;User:ann;User:CN=client"]
        # Without this, a connection would outlive its token.
        properties += ["listener.name.oauth.oauthbearer.connections.max.reauth.ms=3600000"]
        properties += ["create.topic.policy.class.name=ManagedLimits"] * self.has_policy
        for listener, modules in _MODULES.items():
            properties.append(f"listener.name.{listener}.sasl.enabled.mechanisms={','.join(modules)}")
            for mechanism, module in modules.items():
                key = f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"
                properties.append(f"{key}=org.apache.kafka.common.security.{module}")
        options = [*(f"--listener={each}" for each in _LISTENERS), *(f"--set={each}" for each in properties)]
        super().__init__(folder, *options, *QUICK)
        self.environment = os.environ | {"CLASSPATH": str(self.keys)}

    def start(self):
        if not self.keys.exists():
            self.keys.mkdir(parents=True)
            _make_keys(self.keys)
            if self.has_policy:
                classes = f"{self._tool('jars').strip()}/*"
                source = Path(__file__).with_name("ManagedLimits.java")
                quick = ["-J-XX:TieredStopAtLevel=1", "-proc:none"]
                subprocess.run(["javac", *quick, "-cp", classes, "-d", self.keys, source], check=True)
        super().start()
        self.connections = contextlib.ExitStack()
        self._admin = self.connections.enter_context(super().admin())

    def admin(self):
        """This broker never fails, so one connection will do."""
        return contextlib.nullcontext(self._admin)

    def grant(self, kind, name, *operations):
        """Let bob do these. A name that ends in * is a prefix."""
        pattern = ACLResourcePatternType.PREFIXED if name.endswith("*") else ACLResourcePatternType.LITERAL
        resource = ResourcePattern(ResourceType[kind], name.removesuffix("*"), pattern)
        acls = [
            ("User:bob", "*", ACLOperation[each], ACLPermissionType.ALLOW, resource) for each in operations
        ]
        with self.admin() as admin:
            admin.create_acls([ACL(*acl) for acl in acls])
            wait_until(lambda: all(admin.describe_acls(ACLFilter(*acl))[0] for acl in acls))


def _make_keys(folder):
    """Self-signed certificates, made with OpenSSL, for the broker and for a client."""
    for name, protection in {"broker": ["-nodes"], "client": ["-passout", f"pass:{KEY_PASSWORD}"]}.items():
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-subj", f"/CN={name}", *protection]
        request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run(request, cwd=folder, check=True, capture_output=True)
    (folder / "broker.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.crt").read_text()
    )
    (folder / "key-password").write_bytes(f"{KEY_PASSWORD}\r\n".encode())


@contextlib.contextmanager
def shared_broker(tmp_path_factory):
    """The first process to come starts it, and the last to leave ends it."""
    run = tmp_path_factory.getbasetemp()
    run = run.parent if "PYTEST_XDIST_WORKER" in os.environ else run
    broker = SharedBroker(run / "broker")
    with (run / "broker-users").open("w") as users, (run / "broker-turn").open("w") as turn:
        try:
            fcntl.flock(turn, fcntl.LOCK_EX)
            fcntl.flock(users, fcntl.LOCK_SH)
            broker.start()
            fcntl.flock(turn, fcntl.LOCK_UN)
            with broker.connections:
                yield broker
        finally:
            fcntl.flock(turn, fcntl.LOCK_EX)
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                broker.kill()
                shutil.rmtree(broker.folder / "data")
            fcntl.flock(users, fcntl.LOCK_UN)
