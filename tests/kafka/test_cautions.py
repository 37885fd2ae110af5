import pytest

from stream_cls.worker import Job
from tests.group.team import Team
from tests.worker.running import Running, settings

pytestmark = pytest.mark.kafka


def test_a_compacted_input_is_warned_of_and_a_used_output_at_the_first_start(
    broker, tmp_path, caplog, library
):
    compacted, plain, output = broker.topic(**{"cleanup.policy": "compact"}), broker.topic(), broker.topic(2)
    broker.publish(output, [b"earlier"], partition=1)

    def warnings(state, topic, output):
        caplog.clear()
        job = Job([broker.url(topic)], broker.url(output), state=tmp_path / state)
        with Running(job, settings(kafka__client=library)) as running:
            running.until_ready()
        return [" ".join(each.message.split()[:4]) for each in caplog.records if each.levelname == "WARNING"]

    assert warnings("first", plain, output) == [f"the output {output} already"]
    assert warnings("first", plain, output) == []
    assert warnings("second", compacted, broker.topic()) == [f"the input {compacted} is"]


def test_a_new_group_warns_of_both(broker, tmp_path, caplog):
    with Team(broker, tmp_path, partitions=1) as team:
        broker.configure(team.inputs[0], **{"cleanup.policy": "compact,delete"})
        broker.publish(team.output, [b"earlier"])
        team.start("only")
    assert f"the input {team.inputs[0]} is compacted" in caplog.text
    assert f"the output {team.output} already has records" in caplog.text
