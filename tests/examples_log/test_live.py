"""Commands, SIGHUP and `serve` beside a worker that is running, and the log's files through crashes."""

import contextlib
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from stream_cls.errors import StateError
from stream_cls.examples_log.replay import remade
from stream_cls.examples_log.work import finished
from stream_cls.settings import changed
from stream_cls.state import examples
from stream_cls.web.follower import Follower, in_directory
from stream_cls.web.submissions import SubmissionReader
from stream_cls.worker import Job, Worker
from stream_cls.worker.site import LocalSite
from tests.examples_log.desk import Desk, by, knowledge
from tests.programs import eventually, free_address
from tests.worker.events import document, labelled
from tests.worker.running import Crash, crash, injected, process, settings

DAY = 86_400_000


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk")


@contextlib.contextmanager
def traffic(desk, sent):
    """Append good labels to the followed file, and to `sent`, for as long as the block lasts."""
    done = threading.Event()

    def feed():
        while not done.wait(0.005):
            desk.append(events := by("desk", labelled(1000 + len(sent), 1005 + len(sent))))
            sent.extend(events)

    with ThreadPoolExecutor() as pool:
        pool.submit(feed)
        try:
            yield
        finally:
            done.set()


def test_every_command_works_under_load_and_no_prediction_is_lost_or_repeated(desk, tmp_path):
    good, bad = (
        by("desk", labelled(0, 400)),
        by("intern", [e | {"label": "junk"} for e in labelled(400, 500)]),
    )
    sent = []
    with desk.running() as running:
        desk.append([*good, *bad, {"id": "x", "text": "zarbeck", "label": "billing"}])
        running.until_events(501)
        with traffic(desk, sent):
            desk("undo", "--labeller", "intern")
            desk("rebuild", "--set", "features.word_ngrams=1", "--set", "shadows.nb.model.kind=naive_bayes")
            desk("promote", "nb", "--force")
            desk("erase", "x")
        running.until_events(501 + len(sent))
        assert len(desk.export()) == 400 + len(sent) and desk.files_with("zarbeck") == []
        live = knowledge(desk.learner, "blend")
        desk("classes", "rename", "billing", "money")
        desk("rollback")
        assert "billing" in running.worker.runtime.learner.classes.names
    said = desk.predictions()
    assert [each["id"] for each in said] == [each["id"] for each in [*good, *bad, {"id": "x"}, *sent]]
    assert [each["model_version"] for each in said] == sorted(each["model_version"] for each in said)
    clean = Desk(tmp_path / "clean", features__word_ngrams=1)
    clean.run([*good, *sent])
    assert live == knowledge(clean.learner)


def test_a_model_that_another_change_overtook_is_not_served(desk):
    desk.run(labelled(0, 50))
    site = LocalSite(desk.state)
    successor = finished(remade(site.learner, site.log, site.learner.settings))
    desk("classes", "drop", "billing")
    with pytest.raises(StateError, match="changed in another way"):
        site.replace(successor)
    assert "billing" not in desk.learner.classes.names


@pytest.mark.parametrize("target", ["keeper:Keeper.install", "keeper:RequestFolder.answer"])
def test_a_command_outlasts_a_crash_of_the_worker_and_is_carried_out_once(desk, monkeypatch, target):
    desk.run(by("desk", labelled(0, 50)) + by("intern", labelled(50, 60)))
    site = LocalSite(desk.state)
    successor = finished(
        remade(site.learner, site.log, site.learner.settings, lambda each: each.serials > 50)
    )
    with ThreadPoolExecutor() as pool:
        with (
            injected(monkeypatch, f"stream_cls.worker.{target}", before=crash),
            pytest.raises(Crash),
            desk.running() as running,
        ):
            running.until_ready()
            version = pool.submit(site.replace, successor)
            running.until(lambda: False)
        with desk.running():
            assert version.result(30) == 61
    assert (desk.learner.version, len(desk.export())) == (61, 50)


def test_a_running_worker_teaches_a_new_shadow_between_batches(desk):
    desk.run(labelled(0, 300))
    with desk.running(shadows={"nb": {"model": {"kind": "naive_bayes"}}}) as running:
        desk.append(labelled(300, 310))
        running.until_events(10)
        running.until(lambda: not running.worker.runtime.learner.candidates["nb"].is_late)
    assert desk.learner.candidates["nb"].model.columns.labels.sum() == 310


def test_the_log_is_cut_back_to_the_checkpoint(desk, monkeypatch):
    monkeypatch.setattr(examples, "_BLOCK_BYTES", 1)
    desk.run(labelled(0, 20))
    with injected(monkeypatch, "stream_cls.worker.keeper:Keeper.log", after=crash), pytest.raises(Crash):
        desk.run(labelled(20, 40))
    [segment] = (desk.state / "examples").iterdir()
    assert b"d39" in segment.read_bytes() and len(desk.export()) == 20
    with segment.open("ab") as file:
        file.write(b"half a block")
    desk.run()
    assert [each["id"] for each in desk.export()] == [f"d{i}" for i in range(40)]


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({}, 20),
        ({"join__max_age_days": 30}, 10),
        ({"join__max_age_days": 30, "examples__max_age_days": 90}, 20),
    ],
)
def test_a_limit_on_remembered_documents_bounds_the_log_unless_that_has_its_own(
    desk, monkeypatch, limits, kept
):
    desk.run(labelled(0, 10), **limits)
    later = examples.now_ms() + 31 * DAY
    monkeypatch.setattr(examples, "now_ms", lambda: later)
    desk.run(labelled(10, 20))
    assert len(desk.export()) == kept


def test_a_run_without_a_state_keeps_no_log_and_still_erases(desk, monkeypatch):
    monkeypatch.delattr(examples.ExampleFiles, "__init__")
    desk.append([*labelled(0, 3), {"id": "d0", "erase": True}, *labelled(0, 1)])
    worker = Worker(Job([str(desk.source)], str(desk.sink)), settings())
    worker.run()
    assert (worker.runtime.learner.version, len(desk.predictions())) == (4, 4)


def test_sighup_applies_live_settings_and_serve_follows_the_state(desk, tmp_path):
    config, log, address = tmp_path / "settings.toml", tmp_path / "log", free_address()
    config.write_text("[state]\ncheckpoint_seconds = 0.1\n[model]\nmemory_mib = 8\n")
    arguments = (
        "--input",
        desk.source,
        "--output",
        desk.sink,
        "--follow",
        "--state",
        desk.state,
        "--config",
        config,
    )

    def reload(text, until):
        config.write_text(text)
        worker.send_signal(signal.SIGHUP)
        eventually(lambda: until in log.read_text())

    def answer(events):
        count = len(desk.predictions()) + len(events)
        desk.append(events)
        eventually(lambda: desk.sink.read_text().count("\n") == count)
        return desk.predictions()[-1]

    def ask(route):
        with contextlib.suppress(httpx.TransportError):
            return httpx.post(f"http://{address}{route}", json=document(0)[0], trust_env=False)

    with (
        log.open("w") as errors,
        process("run", *arguments, "--http", "127.0.0.1:0", stderr=errors) as worker,
        process("serve", "--state", desk.state, "--http", address, stderr=subprocess.DEVNULL) as replica,
    ):
        eventually(lambda: "reading " in log.read_text())
        assert answer(labelled(0, 50))["label"]
        eventually(lambda: (reply := ask("/predict")) and reply.json().get("model_version") == 50)
        assert ask("/explain").json()["classes"] and ask("/events").status_code == 404

        reload("[model]\nfrozen = true\n[abstain\n", "the settings stay as they were: cannot read")
        assert answer(labelled(50, 52))["model_version"] == 51
        live = "[model]\nfrozen = true\n[abstain]\nmin_confidence = 1.0\n[features]\nword_ngrams = 1\n"
        reload(live, "stream-cls rebuild: features.word_ngrams")
        assert "changed: model.frozen, abstain.min_confidence" in log.read_text()
        said = answer(labelled(52, 60))
        assert (said["label"], said["model_version"]) == (None, 52)
        eventually(lambda: ask("/predict").json()["label"] is None)
        for each in (worker, replica):
            each.terminate()
        assert (worker.wait(60), replica.wait(60)) == (0, 0)


def test_serve_reads_a_request_by_the_mapping_of_the_workers_input(desk):
    follower = Follower(in_directory(desk.state), lambda stored: stored)
    follower.look()
    assert "no state directory" in follower.problem
    desk.run([{"body": "refund", "label": "billing"}], inputs={"in.jsonl": {"text_field": "body"}})
    follower.look()
    submission = SubmissionReader(follower).documents(b'{"body": "refund"}')
    assert b'"billing"' in follower.predict(submission.events, submission.settings)[0]


def test_serve_follows_a_rebuild_whatever_its_own_settings_say(desk):
    desk.run(labelled(0, 5))
    follower = Follower(in_directory(desk.state), lambda stored: changed(stored, {"features.word_ngrams": 2}))
    desk("rebuild", "--set", "features.word_ngrams=1")
    follower.look()
    assert (follower.learner.version, follower.settings.features.word_ngrams) == (6, 1)
