"""Every command line and setting in deploy/ goes through the real parsers."""

import dataclasses
import re
import shlex
import string
from pathlib import Path

import pytest
import typer.main

from stream_cls.cli import app
from stream_cls.settings import load_settings
from stream_cls.worker import Job
from tests.deploy.files import DEPLOY, ROOT, compose_worker, pod


def parse(arguments):
    name, *rest = arguments
    return typer.main.get_command(app).commands[name].make_context(name, rest).params


def job_of(arguments):
    given = parse(arguments) | {"state": Path(parse(arguments)["state"])}
    return Job(**{field.name: given[field.name] for field in dataclasses.fields(Job)})


def joined_lines(path):
    return path.read_text().replace("\\\n", " ")


def test_compose_runs_a_group_with_a_token_and_a_volume():
    worker = compose_worker()
    job = job_of(worker["command"])
    settings = load_settings(None, parse(worker["command"])["assignments"] or (), worker["environment"])
    assert job.group
    assert str(job.state) in worker["volumes"]
    assert settings.http.token_from.removeprefix("env:") in worker["environment"]


def test_the_stateful_set_runs_a_group_and_mounts_what_it_names():
    [worker] = pod()["containers"]
    job, given = job_of(worker["args"]), parse(worker["args"])
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in worker["volumeMounts"]}
    config = DEPLOY / "kubernetes" / Path(given["config"]).relative_to(mounts["settings"])
    settings = load_settings(config, given["assignments"] or (), {})
    assert job.group
    assert job.state == mounts["state"]
    assert settings.http.token_from == f"file:{mounts['secrets']}/token"
    assert given["http"] == f"0.0.0.0:{worker['ports'][0]['containerPort']}"


def test_the_unit_runs_a_worker_in_the_folder_that_systemd_makes():
    unit = joined_lines(DEPLOY / "systemd/stream-cls.service")

    def words(key):
        return shlex.split(" ".join(re.findall(f"^{key}=(.*)", unit, re.MULTILINE)))

    variables = dict(word.split("=", 1) for word in words("Environment"))
    job = job_of([string.Template(word).substitute(variables) for word in words("ExecStart")[1:]])
    assert job.reads_kafka
    assert job.state == Path("/var/lib", *words("StateDirectory"))
    assert Path(variables["NUMBA_CACHE_DIR"]) == Path("/var/cache", *words("CacheDirectory"))


@pytest.mark.parametrize(
    "path", [DEPLOY / "Dockerfile", ROOT / "docs/production.md"], ids=lambda path: path.name
)
def test_other_command_lines_parse(path):
    lines = re.findall(r"(?:^|/bin/)stream-cls ([a-z].*)", joined_lines(path), re.MULTILINE)
    assert lines
    for line in lines:
        given = parse(shlex.split(line, comments=True))
        load_settings(None, given["assignments"] or (), {})


def test_the_build_context_holds_what_the_dockerfile_copies():
    copies = re.findall(
        r"^COPY (?!--from)(?:--\S+ )?(.*) \S+$", joined_lines(DEPLOY / "Dockerfile"), re.MULTILINE
    )
    sources = set(" ".join(copies).split())
    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in sources)
