"""The package as users get it: installed in a new environment, and run far from the checkout."""

import importlib.metadata
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.programs import need

ROOT = Path(__file__).parents[1]
PINS = ROOT / "tools/requirements.txt"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EVENTS = [
    {"text": "win a free prize", "label": "spam"},
    {"text": "see you at lunch", "label": "ham"},
    {"text": "a FREE prize"},
]


def run(*command, cwd, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder / "dist", ROOT, cwd=folder)
    return next((folder / "dist").glob("*.whl"))


def git_url(folder):
    """A repository of the working tree as it is, committed or not."""
    git = [
        need("git"),
        f"--git-dir={folder}/repository.git",
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@a.invalid",
    ]
    run(*git, "init", "--bare", cwd=folder)
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=folder)
    run(*git, f"--work-tree={ROOT}", "commit", "--no-gpg-sign", "--no-verify", "-m", "All", cwd=folder)
    return f"git+{(folder / 'repository.git').as_uri()}"


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    [site] = folder.glob("venv/lib/*/site-packages")
    # Unpacking them again would take most of this test's time. pip still installs any that is missing.
    for each in needed_by(map(Requirement, PROJECT["dependencies"])):
        for name in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(each.locate_file(name))
    return folder


def needed_by(requirements):
    """Yield the installed distributions that these name, and those that they need in turn."""
    for wanted in requirements:
        yield (found := importlib.metadata.distribution(wanted.name))
        extras = [{"extra": extra} for extra in ("", *wanted.extras)]
        further = map(Requirement, found.requires or ())
        yield from needed_by(
            each for each in further if not each.marker or any(map(each.marker.evaluate, extras))
        )


@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", [wheel, git_url])
@pytest.mark.long
def test_an_installed_package_runs_the_main_job(package, elsewhere):
    programs = elsewhere / "venv/bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "uninstall", "--yes", "stream-cls", cwd=elsewhere)
    run(*pip, "install", "--no-compile", "--constraint", PINS, package(elsewhere), cwd=elsewhere)

    events = "".join(json.dumps(event) + "\n" for event in EVENTS)
    flags = ["--input", "-", "--state", package.__name__, "--http", "127.0.0.1:0"]
    output = run(programs / "stream-cls", "run", *flags, cwd=elsewhere, input=events)
    assert [json.loads(line)["label"] for line in output.splitlines()] == [None, "spam", "spam"]

    [installed] = elsewhere.glob("venv/lib/*/site-packages/stream_cls")
    assert files_in(installed) == files_in(ROOT / "stream_cls")


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in paths if "__pycache__" not in path.parts and not path.name.startswith(".")}


def test_every_dependency_is_pinned_within_its_range():
    pins = dict(line.split("==") for line in PINS.read_text().splitlines() if not line.startswith("#"))
    by_extra = PROJECT["optional-dependencies"]
    # `transformers` needs an older tokenizers than the pinned one, so it has an environment of its own.
    extras = [each for name in by_extra.keys() - {"transformers"} for each in by_extra[name]]
    for wanted in map(Requirement, PROJECT["dependencies"] + extras):
        if wanted.name != PROJECT["name"]:
            assert pins[canonicalize_name(wanted.name)] in wanted.specifier
