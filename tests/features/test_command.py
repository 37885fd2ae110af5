import json

from typer.testing import CliRunner

from stream_cls.cli import app


def run(*arguments):
    return CliRunner().invoke(app, ["features", *arguments])


def test_the_table_shows_text_as_it_is():
    result = run("Hi hi", "--set", "features.fields=to", "--field", "to=[red]:smile:\x1b")
    lines = [line.split() for line in result.stdout.splitlines()]
    assert ["word", "hi", "2", "1", "text", "0:2,", "text", "3:5"] in lines
    assert ["field", "to", "=", r"[red]:smile:\x1b", "1", "1", "to", "0:13"] in lines


def test_json_has_features_and_the_forcing_rule(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("""[[rules]]\nname = "boss"\nwhen = 'from = "ann"'\nlabel = "urgent"\n""")
    shown = json.loads(run("--title", "Hi", "--field", "from=Ann", "--config", str(config), "--json").stdout)
    assert shown["forced"] == {"rule": "boss", "label": "urgent"}
    assert [each["form"] for each in shown["features"]] == ["hi", "<start> hi", "hi <end>"]
    assert shown["features"][0]["places"] == [{"part": "title", "start": 0, "end": 2}]


def test_a_field_that_nothing_reads_is_refused():
    result = run("text", "--field", "sender=a")
    assert result.exit_code == 2
    assert "sender" in result.stderr
