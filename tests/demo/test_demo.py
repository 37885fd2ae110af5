import itertools
import json
import re
import signal
import subprocess

import httpx

from stream_cls.demo import tickets
from tests.programs import STREAM_CLS, eventually


def demo(*arguments):
    return subprocess.run([*STREAM_CLS, "demo", *map(str, arguments)], capture_output=True, text=True)


def curve(output):
    return [
        (int(end.replace(",", "")), float(score))
        for end, score in re.findall(r"to ([\d,]+) +([\d.]+)%", output)
    ]


def test_the_demo_says_it_is_synthetic_and_shows_accuracy_climbing():
    done = demo()
    assert (done.returncode, done.stderr) == (0, "")
    assert "synthetic" in done.stdout
    points = curve(done.stdout)
    assert points[-1][0] == 3000
    assert points[0][1] + 30 < points[-1][1] < 100


def test_the_curve_of_a_file_is_that_of_a_real_run(tmp_path):
    events, file = list(itertools.islice(tickets.eventful_tickets(), 9000)), tmp_path / "events.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in events))
    ran = subprocess.run([*STREAM_CLS, "run", "--input", file], capture_output=True, check=True)
    served = {each["id"]: each["label"] for each in map(json.loads, ran.stdout.splitlines())}
    right = [served[event["id"]] == event["label"] for event in events if "label" in event]
    shown = demo(file).stdout
    ends = [0, 10, 30, 100, 300, 1000, len(right)]
    expected = [(b, float(f"{100 * sum(right[a:b]) / (b - a):.1f}")) for a, b in itertools.pairwise(ends)]
    assert curve(shown) == expected
    assert "synthetic" not in shown


def test_a_users_text_stays_text(tmp_path):
    (tmp_path / "mail.csv").write_text("body,label\n[red]hi[/] \x1b[2J,[/b]\n")
    done = demo(tmp_path / "mail.csv", "--set", "input.text_field=body")
    assert "[red]hi[/]" in done.stdout and "[/b]" in done.stdout
    assert "\x1b" not in done.stdout


def test_a_file_without_events_fails_with_the_cause(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"body": "hi"}\n')
    done = demo(tmp_path / "in.jsonl")
    assert done.returncode == 1
    assert "no event was usable" in done.stderr and "input.text_field" in done.stderr


def test_the_story_of_the_live_demo_has_a_new_class_and_a_drift(tmp_path):
    events, file = list(itertools.islice(tickets.eventful_tickets(), 6000)), tmp_path / "events.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in events))
    ran = subprocess.run([*STREAM_CLS, "run", "--input", file], capture_output=True, text=True, check=True)
    first = next(i for i, line in enumerate(ran.stdout.splitlines()) if '"label":"gift cards"' in line)
    assert first > tickets.NEW_CLASS_AT
    assert any(re.search(f"drift.*{label}", ran.stderr) for label in tickets.SWAPPED)


def test_the_live_demo_learns_from_late_labels_until_it_is_interrupted():
    command = [*STREAM_CLS, "demo", "--serve", "--http", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stdout if line.startswith("Open ")).split()[1]
            learned = re.compile(r"^stream_cls_learned_total [1-9]", re.MULTILINE)
            eventually(lambda: learned.search(httpx.get(f"{url}/metrics", trust_env=False).text))
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
