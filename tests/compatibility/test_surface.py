"""The names that the manual shows. Each keeps working, unless the changelog gives the step to upgrade."""

import inspect
import re
from pathlib import Path

import msgspec
import typer.main
from prometheus_client.parser import text_string_to_metric_families

import stream_cls
from stream_cls.cli import app
from stream_cls.evaluation.summary import Summary
from stream_cls.events import DeadLetter, Reason
from stream_cls.settings import Settings
from stream_cls.settings.loading import flatten
from stream_cls.settings.rules import Rule
from tests.engine.streams import Harness
from tests.web.live import LESSONS, live

LISTED = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parent.parent.parent


def python_names():
    yield from (f"python {name}" for name in stream_cls.__all__)
    for name in vars(stream_cls.Classifier):
        if name == "__init__" or not name.startswith("_"):
            member = getattr(stream_cls.Classifier, name)
            parameters = inspect.signature(member).parameters if callable(member) else ()
            call = "Classifier" if name == "__init__" else f"Classifier.{name}"
            yield f"python {call}"
            yield from (f"python {call} {each}" for each in parameters if each != "self")


def command_names(command, path):
    for name, inner in getattr(command, "commands", {}).items():
        yield f"command {path} {name}"
        yield from command_names(inner, f"{path} {name}")
    for parameter in command.params:
        flags = (*parameter.opts, *parameter.secondary_opts)
        yield from (f"command {path} {flag}" for flag in flags if flag.startswith("-"))


def setting_names():
    yield from (f"setting {key}" for key in flatten(msgspec.to_builtins(Settings())))
    yield from (f"setting rules.{name}" for name in Rule.__struct_fields__)
    for section, schema in msgspec.json.schema(Settings)["$defs"].items():
        for name, field in schema.get("properties", {}).items():
            values = (value for choice in field.get("anyOf", [field]) for value in choice.get("enum", ()))
            yield from (
                f"setting value {section.removesuffix('Settings')}.{name}={value}" for value in values
            )


def evaluation_names():
    for schema in msgspec.json.schema(Summary)["$defs"].values():
        yield from (f"evaluate {field}" for field in schema.get("properties", ()))


def event_names():
    rules = [{"name": "r", "when": '"hi"', "label": "a"}]
    for multi_label in (False, True):
        harness = Harness(rules=rules, model__multi_label=multi_label, review={"share": 1, "random_share": 1})
        yield from (f"prediction {field}" for field in harness.ask("hi"))
        yield from (f"review {field}" for field in flatten(harness.reviews[0]))
        yield from (f"event {field}" for field in harness.settings.input.field_names.values())
    yield from (f"dead letter {field}" for field in DeadLetter.__struct_fields__)
    yield from (f"dead letter reason {reason}" for reason in Reason)


def served_names(folder):
    with live(folder, state=folder / "state") as worker:
        worker.append(LESSONS)
        page, description = worker.client.get("/metrics").text, worker.client.get("/openapi.json").json()
    yield from (
        f"metric {kind} {name}" for name, kind in re.findall(r"^# TYPE (stream_cls\S+) (\S+)", page, re.M)
    )
    for family in text_string_to_metric_families(page):
        labels = {label for sample in family.samples for label in sample.labels}
        yield from (f"metric label {family.name} {label}" for label in labels if "stream_cls" in family.name)
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield f"route {method.upper()} {path}"
            yield from (
                f"route {method.upper()} {path}?{each['name']}" for each in operation.get("parameters", ())
            )
    for name, schema in description["components"]["schemas"].items():
        yield from (f"api {name}.{field}" for field in schema.get("properties", ()))


def surface(folder):
    commands = command_names(typer.main.get_command(app), "stream-cls")
    return {
        *python_names(),
        *commands,
        *setting_names(),
        *event_names(),
        *evaluation_names(),
        *served_names(folder),
    }


def named_in(text, names):
    """Return the names whose last word stands in the text's code, inline or in a block."""
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.S))
    words = {*re.findall(r"[\w-]+", code), *re.findall(r"/[\w/]*", code)}
    return {name for name in names if re.split(r"[ .=?]", name)[-1] in words}


def unexplained(gone, changelog):
    unreleased = re.split(r"^## ", changelog, flags=re.M)[1]
    return gone - named_in(unreleased, gone)


def test_what_the_manual_shows_is_listed_and_keeps_working(tmp_path):
    manual = "\n".join(page.read_text() for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")))
    listed, shown = set(LISTED.read_text().splitlines()), named_in(manual, surface(tmp_path))
    assert not unexplained(listed - shown, (ROOT / "CHANGELOG.md").read_text()), "give the step to upgrade"
    assert not shown - listed, f"the manual shows these, so add them to {LISTED.name}"


def test_only_the_newest_part_of_the_changelog_explains_a_change():
    changelog = "# Changelog\n## Next\nUse `--new` for `--old`, or follow.\n## Earlier\n`--state` came."
    gone = {f"command stream-cls run {flag}" for flag in ("--old", "--follow", "--state")}
    assert unexplained(gone, changelog) == gone - {"command stream-cls run --old"}
