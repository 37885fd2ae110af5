"""The manual's examples run, and its links lead somewhere."""

import csv
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

from stream_cls.cli import app
from stream_cls.settings import load_settings
from stream_cls.settings.stored import SCOPES

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name} {n}")
        for page in PAGES
        for n, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))
    ]


@pytest.mark.parametrize("block", blocks("toml"))
def test_settings_are_accepted(block, tmp_path):
    (tmp_path / "settings.toml").write_text(block)
    assert load_settings(tmp_path / "settings.toml", [], {}) != load_settings(None, [], {})


@pytest.mark.parametrize("block", blocks("python"))
def test_python_runs(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "SMSSpam" in block:  # River reads its download from here, if it is there and of the right size.
        from river import datasets

        monkeypatch.setenv("RIVER_DATA", str(tmp_path))
        collection = datasets.SMSSpam()
        collection.path.parent.mkdir(parents=True)
        collection.path.write_text("spam\twin cash\n" + "ham\t".ljust(collection.size - 15, "a") + "\n")
    exec(block, {})
    if "SMSSpam" in block:
        first, second = map(json.loads, Path("sms.jsonl").read_text().splitlines())
        assert (first["text"].strip(), first["label"], second["label"]) == ("win cash", "spam", "ham")


@pytest.mark.parametrize("block", [each for each in blocks("sh") if "stream-cls " in each.values[0]])
def test_commands_are_accepted(block):
    lines = re.findall(r"^(?:\S+=\S+ )*stream-cls (.*?)(?: [&|>].*)?$", block.replace("\\\n", " "), re.M)
    for line in lines:
        words, command = shlex.split(line, comments=True), typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags
        load_settings(None, [value for flag, value in itertools.pairwise(words) if flag == "--set"], {})


def test_the_readmes_first_run_gives_what_it_says(tmp_path):
    [script] = [each.values[0] for each in blocks("sh") if each.values[0].startswith("pip install .\n")]
    script = script.removeprefix("pip install .\n").replace("stream-cls ", '"$PYTHON" -m stream_cls ')
    variables = os.environ | {"PYTHON": sys.executable}
    output = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=variables)
    assert [(p["id"], p["label"]) for p in map(json.loads, output.splitlines())] == [
        ("a", "billing"),
        ("b", "bug"),
    ]


@pytest.fixture
def new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # A worker would take Ctrl-C from pytest.


def follow(page, until="\nNext, "):
    """Do what a task page says, in this process, and return the predictions. Nothing waits for more lines."""
    steps = (ROOT / page).read_text().partition(until)[0]
    for language, block in re.findall(r"^```(sh|toml)\n(.*?)^```", steps, re.M | re.S):
        if language == "toml":
            with Path("settings.toml").open("a") as file:
                file.write(block)
            continue
        for line in block.splitlines():
            program, *words = shlex.split(line)
            if program != "stream-cls":
                subprocess.run(line, shell=True, check=True)
                continue
            if words[0] == "run":
                words = [each for each in words if each != "--follow"] + ["--output", "predictions.jsonl"]
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
    predictions = map(json.loads, Path("predictions.jsonl").read_text().splitlines())
    return [(each["id"], each["label"]) for each in predictions]


def test_tickets_are_routed_by_following_the_page(new_folder):
    bodies = {"billing": "I was charged twice", "bug": "the app crashes", "shipping": "no parcel came"}
    rows = [
        (f"{team}-{n}", "Help", f"{body} on day {n}", team)
        for n in range(20)
        for team, body in bodies.items()
    ]
    with Path("history.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "subject", "body", "team"), *rows])
    assert follow("docs/route-tickets.md") == [("N-1", "billing")]


def test_spam_is_filtered_by_following_the_page(new_folder):
    texts = {"spam": "your parcel is held, pay the fee", "ham": "see you at dinner"}
    events = [{"text": f"{text} {n}", "label": label} for n in range(40) for label, text in texts.items()]
    Path("sms.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    assert follow("docs/filter-spam.md") == [("m1", "spam")]


def test_early_documents_are_answered_later_by_following_the_page(new_folder):
    events = [
        {"id": "N-1", "text": "I was charged twice"},
        {"id": "N-2", "text": "the app crashes"},
        {"id": "N-1", "label": "billing"},
        {"id": "N-2", "label": "bug"},
    ]
    Path("tickets.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    assert follow("docs/start-without-labels.md", until="\n## Describe") == [("N-1", None), ("N-2", None)]
    with Path("answers.csv").open(newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["billing", "bug"]


def test_the_settings_page_opens_with_settings_that_exist():
    opening = (ROOT / "docs" / "settings.md").read_text().partition("\n## ")[0]
    keys = re.findall(r"^\| `([\w.]+)`", opening, re.M)
    assert len(keys) == 12 and set(keys) <= set(SCOPES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs" / "architecture.md").read_text())
    missing = [
        each for each in paths if not any((top / each).exists() for top in (ROOT / "stream_cls", ROOT))
    ]
    assert len(paths) > 50 and not missing
