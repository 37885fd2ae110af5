"""The page's figures in Chromium, against what the worker published."""

import re
import time
from collections import Counter

import pytest
from playwright.sync_api import expect

from stream_cls.teacher.counts import Failure, TeacherCounts
from stream_cls.web import serve
from stream_cls.web.curves import Curves, Sample
from tests.engine.feedback import complain, mail, relabelled
from tests.engine.streams import labelled, unlabelled
from tests.group.team import Team
from tests.web.live import LESSONS, live


def shown(share):
    return re.compile("|".join(re.escape(f"{share + slack:.1%}") for slack in (-1e-5, 1e-5)))


def forcing(names):
    """Rules by which the text `say7` is answered with the class at that place."""
    return [{"name": f"r{i}", "when": f'"say{i}"', "label": name} for i, name in enumerate(names)]


def test_with_abstention_accuracy_is_among_answers_and_confusion_holds_only_those(page, tmp_path):
    events = labelled(300, clarity=0.2)
    with live(tmp_path, {"abstain.min_confidence": 0.7}) as worker:
        worker.append(events)
        answers = [(e["label"], p) for e, p in zip(events, worker.predictions(), strict=True) if p["label"]]
        right = sum(label == p["label"] for label, p in answers)
        assert 30 < right < len(answers) < 270
        page.goto(worker.url)
        expect(page.locator("#accuracy")).to_have_text(shown(right / len(answers)))
        expect(page.locator("#window")).to_have_text(f"of {len(answers)} answers were right")
        expect(page.locator("#coverage")).to_have_text(shown(len(answers) / 300))
        cells, pairs = (page.locator(each).all_inner_texts() for each in (".matrix td", ".pairs .number"))
        assert sum(int(each or 0) for each in cells) == len(answers)
        assert sum(map(int, pairs)) == len(answers) - right
        expect(page.locator("#mix li").first).to_contain_text(f"no answer{1 - len(answers) / 300:.1%}")
        estimate = sum(p["confidence"] for _, p in answers) / len(answers)
        expect(page.locator("#estimate")).to_have_text(shown(estimate))
        expect(page.locator("#accuracy-chart .curve.main")).to_have_count(2)
        page.wait_for_timeout(1000)
        assert worker.activity()["latest"]["accuracy"]["served"] == round(right / len(answers), 4)


def test_the_most_confused_pair_counts_both_directions(page, tmp_path):
    names = [f"c{i}" for i in range(12)]
    mistakes = [(true, true + 1) for true in range(0, 10, 2)] * 4 + [(10, 11)] * 3 + [(11, 10)] * 2
    with live(tmp_path, {"rules": forcing(names)}) as worker:
        served = [*((i, i) for i in range(12)), *mistakes]
        worker.append({"text": f"say{said}", "label": names[true]} for true, said in served)
        page.goto(worker.url)
        expect(page.locator(".pairs li").first).to_have_text("c10served as c11 × 3, the reverse × 2" + "5")
        assert page.locator(".matrix tbody bdi").all_inner_texts()[:2] == ["c10", "c11"]
        expect(page.locator("#confusion-scope")).to_have_text("The 10 most confused of 12 classes")


def test_with_several_labels_a_missed_one_stays_in_the_confusion(page, tmp_path):
    with live(tmp_path, {"model.multi_label": True, "quality.window": 4}) as worker:
        worker.append([{"text": f"corn {n}", "labels": ["corn", "grain"]} for n in range(20)])
        worker.append([{"text": "corn", "labels": ["corn", "grain", "ship"]}])
        page.goto(worker.url)
        expect(page.locator("#window")).to_have_text("of 4 answers had exactly the right labels")
        expect(page.locator("#accuracy")).to_have_text("75.0%")
        expect(page.locator("#coverage")).to_be_hidden()
        expect(page.locator(".pairs li")).to_have_text(["ship1 missed1"])
        assert sorted(page.locator("#mix li").all_text_contents()) == ["corn100.0%", "grain100.0%"]


def test_the_mix_is_of_the_latest_predictions_and_a_warning_lasts_as_long_as_its_cause(page, tmp_path):
    with live(tmp_path, {"quality.window": 8}) as worker:
        worker.append(LESSONS[::2])
        page.goto(worker.url)
        expect(page.locator("#warnings")).to_contain_text("Only one class, 'spam', has been taught")
        expect(page.locator("#caveat")).to_contain_text("means nothing")
        expect(page.locator("#warning-link")).to_be_in_viewport()

        worker.append([*LESSONS[1::2], *[{"text": "lunch"}] * 6, *[{"text": "a free prize"}] * 2])
        expect(page.locator("#mix li")).to_have_text(["ham75.0%", "spam25.0%"])
        estimate = sum(each["confidence"] for each in worker.predictions()[-8:]) / 8
        expect(page.locator("#estimate")).to_have_text(shown(estimate))
        expect(page.locator("#warnings")).to_contain_text("nothing amiss")
        expect(page.locator("#caveat, #warning-link").locator("visible=true")).to_have_count(0)


def test_labels_that_are_complaints_qualify_the_headline_after_a_restart_too(page, tmp_path):
    def send(events):
        worker.append(events)
        return worker.predictions()[-len(events) :]

    with live(tmp_path, state=tmp_path / "state") as worker:
        worker.append(mail(600, shares=(1, 1)))
        complain(send, mail(2000, seed=1, shares=(1, 1)), {"ham", "spam"}, every=200)
    with live(tmp_path, state=tmp_path / "state") as worker:
        page.goto(worker.url)
        expect(page.locator("#warnings")).to_contain_text("looked like complaints")
        expect(page.locator("#caveat")).to_contain_text("Mostly wrong answers get a label")
        expect(page.locator("#next")).to_contain_text("no event has come since the worker started")


def test_on_a_phone_each_of_77_names_is_whole_and_beside_its_recall(page, tmp_path):
    names = [f"balance_not_updated_after_cheque_or_cash_deposit_{i}" for i in range(76)] + ["W" * 60]
    page.set_viewport_size({"width": 390, "height": 800})
    with live(tmp_path, {"rules": forcing(names)}) as worker:
        worker.append({"text": f"say{i - i % 2}", "label": name} for i, name in enumerate(names))
        page.goto(worker.url)
        page.locator("#trial-text").fill("say")
        expect(page.locator("#ranking button")).to_have_count(3)
        assert sorted(page.locator("#classes tbody th").all_inner_texts()) == sorted(names)
        # Each line of text must lie within its own cell, and on the screen.
        cut = page.evaluate("""() => [...document.querySelectorAll(
            "#classes :is(th, td), .matrix th, .pairs li, #mix li, #ranking button, #pushes h3"
            )].filter((cell) => {
                const range = new Range(), box = cell.getBoundingClientRect();
                range.selectNodeContents(cell);
                const text = range.getBoundingClientRect();
                return text.right > Math.min(box.right + 1, 390) || text.bottom > box.bottom + 2;
            }).map((cell) => cell.textContent)""")
        assert cut == []
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_curves_of_a_day_have_a_gap_where_the_worker_was_down(page, tmp_path):
    (state := tmp_path / "state").mkdir()
    curves, now = Curves(state / "curves.json"), int(time.time())
    for hours_ago in (30, 20, 5):
        for minute in range(0, 60, 2):
            end = now - 3600 * hours_ago + 60 * minute
            curves.add(Sample(end - 120, end, 120, 7 * hours_ago, 0, not minute, {"served": 0.9}))
    curves.save()
    with live(tmp_path, state=state) as worker:
        page.goto(worker.url)
        expect(page.locator("#accuracy-chart")).to_contain_text("The curves start")
        page.get_by_role("button", name="Day").click()
        curve = page.locator("#accuracy-chart .curve.main")
        expect(curve).to_have_attribute("d", re.compile(r"^(M[^ML]+(L[^ML]+){29}){2}$"))
        expect(page.locator("#accuracy-chart .gap")).to_have_count(2)
        expect(page.locator(".tile").first).to_contain_text("up to 140")


def test_the_teacher_has_a_card_only_if_there_is_one(page, tmp_path):
    with live(tmp_path) as worker:
        page.goto(worker.url)
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator("#teacher")).to_be_hidden()
        counts = TeacherCounts(200, 10, 8, 2, 3, 4000, 50, paused="<b>down</b>")
        counts.failures[Failure.TIMEOUT] = 2
        worker.worker.status.teacher = counts
        expect(page.locator("#teacher dd")).to_have_text(["5.0%", "25.0%", "10", "3", "4,000", "50"])
        expect(page.locator("#teacher-paused")).to_contain_text("<b>down</b>")
        expect(page.locator("#teacher-failures")).to_have_text("Failures: timeout × 2")


@pytest.mark.kafka
def test_in_a_group_quality_and_warnings_are_shared_and_counts_are_a_workers_own(page, broker, tmp_path):
    events = labelled(400, clarity=0.9)
    swapped = relabelled(labelled(200, seed=1, clarity=0.9), {"k0": "k1", "k1": "k0"})
    with Team(broker, tmp_path, partitions=2) as team:
        team.start("a", "b")
        team.until(lambda: all(len(each.worker.runtime.tasks.owned) == 1 for each in team.members.values()))
        idle, busy = sorted(team.members.values(), key=lambda each: 0 in each.worker.runtime.tasks.owned)
        team.publish(events, partition=0)
        team.until_version(400)
        team.publish([*swapped, {"text": "odd", "label": "slip"}], partition=0)
        team.publish([*unlabelled(events[:3]), {"id": "x", "body": "private"}], partition=1)
        team.until_version(601)
        team.until(lambda: (busy.status.predictions, idle.status.predictions) == (601, 3))

        accuracies = Counter()
        for running, partition, documents in ((busy, 0, "601"), (idle, 1, "3")):
            with serve(running.worker, "127.0.0.1:0") as url:
                page.goto(url)
                expect(page.locator("#covered")).to_contain_text("the group's last 601 labelled documents")
                expect(page.locator("#warnings")).to_contain_text("3 labels: 'slip'")
                expect(page.locator("#notice")).to_contain_text("drift")
                expect(page.locator("#inputs")).to_contain_text(f"partition {partition} here")
                expect(page.locator("#intake-remark")).to_contain_text(team.name)
                expect(page.locator("#counts dd").nth(1)).to_have_text(documents)
                expect(page.locator("#mix-scope")).to_have_text(f"This worker's last {documents} predictions")
                expect(page.locator("#next")).to_be_hidden()
                accuracies[page.locator("#accuracy").inner_text()] += 1
                if running is idle:
                    expect(page.locator("#rejected")).to_contain_text("private")
                    team.publish([{"id": "x", "erase": True}], partition=0)  # The other worker reads it.
                    expect(page.locator("#rejected")).to_contain_text("erased document")
        assert list(accuracies.values()) == [2]
