import pytest

from stream_cls.worker import Job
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
