#!/usr/bin/env python3
"""Run the manual's Debezium recipe against real Debezium, through inserts, updates and deletes.

It starts Apache Kafka, PostgreSQL and Kafka Connect on loopback, in a temporary folder. Needs Java 17 or
later, Maven, PostgreSQL's server programs, and an environment with the project's test dependencies.
"""

import argparse
import contextlib
import glob
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import platformdirs

from tests.decode.debezium import FORMS, STEPS, TABLE, TOPIC, check
from tests.kafka.broker import Broker, wait_until
from tests.programs import free_address

POM = Path(__file__).resolve().with_name("debezium-files") / "pom.xml"
JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"


def jars():
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("stream-cls-kafka") / f"debezium-{digest}"
    if not folder.exists():
        print("Fetching Kafka Connect and Debezium with Maven", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", POM, *goal], check=True)
        partial.rename(folder)
    return folder


def postgres_program(name):
    """Debian keeps the server's programs off the PATH."""
    path = os.pathsep.join([os.environ["PATH"], *sorted(glob.glob("/usr/lib/postgresql/*/bin"))])  # noqa: PTH207
    return shutil.which(name, path=path) or sys.exit(f"PostgreSQL's {name} is missing")


@contextlib.contextmanager
def running(command, log, **options):
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def postgres(folder):
    """Give its port, and a function that runs SQL."""
    data, port = folder / "postgres", free_address().rpartition(":")[2]
    data.mkdir()
    user = {"user": "nobody", "cwd": data} if os.geteuid() == 0 else {}  # It refuses to run as root.
    if user:
        folder.chmod(0o755)
        shutil.chown(data, "nobody")
    initialise = [
        postgres_program("initdb"),
        "-D",
        data,
        "-U",
        "shop",
        "-A",
        "trust",
        "-E",
        "UTF8",
        "--no-sync",
    ]
    subprocess.run(initialise, check=True, stdout=subprocess.DEVNULL, **user)
    server = [postgres_program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""]
    client = [
        postgres_program("psql"),
        "-XAtq",
        "-h",
        "127.0.0.1",
        "-p",
        port,
        "-U",
        "shop",
        "postgres",
        "-c",
    ]
    with running([*server, "-c", "wal_level=logical"], folder / "postgres.log", **user):
        wait_until(lambda: subprocess.run([*client, "SELECT 1"], capture_output=True).returncode == 0)
        yield port, lambda sql: subprocess.check_output([*client, sql], text=True).strip()


def connect(folder, broker, port):
    """One connector for each form: without schemas, and with them, which is Connect's default."""
    worker = {
        "bootstrap.servers": broker.address,
        "listeners": f"http://{free_address()}",
        "key.converter": JSON_CONVERTER,
        "value.converter": JSON_CONVERTER,
        "offset.storage.file.filename": folder / "offsets",
        "plugin.discovery": "service_load",
    }
    connectors = {
        form: {
            "name": form,
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": "127.0.0.1",
            "database.port": port,
            "database.user": "shop",
            "database.dbname": "postgres",
            "topic.prefix": form,
            "slot.name": form,
            "publication.name": form,
            "key.converter": JSON_CONVERTER,
            "value.converter": JSON_CONVERTER,
            "key.converter.schemas.enable": str(form == "schemas").lower(),
            "value.converter.schemas.enable": str(form == "schemas").lower(),
        }
        for form in FORMS
    }
    files = []
    for name, properties in {"worker": worker, **connectors}.items():
        files.append(folder / f"{name}.properties")
        files[-1].write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{jars()}/*"]
    return running([*java, "org.apache.kafka.connect.cli.ConnectStandalone", *files], folder / "connect.log")


def capture(folder, broker):
    """Make the changes, and return each form's topic once all of them are in it."""
    topics = {form: broker.topic(name=TOPIC.replace("shop", form, 1)) for form in FORMS}
    with postgres(folder) as (port, sql):
        sql(TABLE)
        with connect(folder, broker, port) as process:

            def until(condition):
                wait_until(lambda: process.poll() is not None or condition(), 300)
                assert process.poll() is None, (folder / "connect.log").read_text()[-3000:]

            until(lambda: all(map(broker.records, topics.values())))  # The snapshot.
            for statement in STEPS:
                sql(statement)
            until(
                lambda: all(b"last" in (broker.records(topic)[-1].value or b"") for topic in topics.values())
            )
    return topics


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="keep the records, as the tests' fixture does"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="stream-cls-") as name, Broker(Path(name, "broker")) as broker:
        topics = capture(Path(name), broker)
        if arguments.save:
            lines = (
                {"form": form, "key": each.key.decode(), "value": each.value and each.value.decode()}
                for form, topic in topics.items()
                for each in broker.records(topic)
            )
            arguments.save.write_text("".join(json.dumps(line) + "\n" for line in lines))
        for form, topic in topics.items():
            for erasing in (False, True):
                check(broker, Path(name, f"{form}-{erasing}"), form, topic, erasing)
                print(f"{form}, {'erasing' if erasing else 'skipping'} deletes: as the manual says")


if __name__ == "__main__":
    main()
