import pytest

from stream_cls.errors import StreamClsError
from stream_cls.worker import Job

DOCS = "kafka://127.0.0.1:1/docs"


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"inputs": ["a.jsonl", "b.jsonl"]}, "only for Kafka"),
        ({"inputs": [DOCS, "kafka://127.0.0.1:2/labels"]}, "one cluster"),
        ({"inputs": ["kafka://127.0.0.1/docs"]}, "not of the form"),
        ({"inputs": [DOCS], "output": DOCS}, "would write over --input"),
        ({"inputs": ["a.jsonl"], "output": "b.jsonl", "review": "./b.jsonl"}, "would write over --output"),
        ({"inputs": ["a.jsonl"], "relearn": True}, "only when"),
        ({"inputs": [DOCS], "relearn": True, "skip_ahead": True}, "either"),
    ],
)
def test_a_senseless_job_is_refused(job, message):
    with pytest.raises(StreamClsError, match=message):
        Job(**job)


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_the_input_is_recognised_under_another_name(tmp_path, link):
    (tmp_path / "in").touch()
    getattr(tmp_path / "alias", link)(tmp_path / "in")
    with pytest.raises(StreamClsError, match="would write over --input"):
        Job([str(tmp_path / "in")], dead_letter=str(tmp_path / "alias"))


def test_a_password_in_an_address_is_not_quoted_back():
    with pytest.raises(StreamClsError, match="password_from") as raised:
        Job(["kafka://ann:hunter2@127.0.0.1:1/docs"])
    assert "hunter2" not in str(raised.value)


def test_only_kafka_input_has_a_default_state_and_each_job_its_own():
    labels = "kafka://127.0.0.1:1/labels"
    assert Job(["in.jsonl"]).state_folder is None
    assert Job([DOCS, labels]).state_folder == Job([labels, DOCS]).state_folder
    jobs = [Job([DOCS]), Job([DOCS], labels), Job([DOCS, labels]), Job(["kafka://127.0.0.1:2/docs"])]
    assert len({job.state_folder for job in jobs}) == len(jobs)
