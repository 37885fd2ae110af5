"""The join is a function of its events: batches, restarts and the kind of store change nothing."""

import json
import random
import tempfile

from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.join import Join, MemoryStore
from stream_cls.state.documents import DocumentFiles
from tests.join.driver import Driver, Event
from tests.join.twin import Twin

DAY = 86_400_000
LABELS = ["spam", "SPAM", "ham", "caf\u00e9", "cafe\u0301"]
LABEL_SETS = ["[]", '["a"]', '["a","b"]', '["B","a"]', '["b","b"]']


def random_events(rng, multi_label):
    ids = ["", *(f"é{n}" for n in range(rng.choice([2, 20, 300])))]
    sources = ["docs/0", "docs/1", "labels/0"][: rng.randint(1, 3)]
    clocks = {source: rng.randrange(20_000, 20_002) * DAY for source in sources}
    pace, source = rng.choice([1000, DAY // 200, DAY // 50, DAY // 30]), sources[0]
    for _ in range(rng.choice([10, 200, 600])):
        source = rng.choice(sources) if rng.random() < 0.1 else source
        clocks[source] += rng.randrange(pace)
        time = rng.choices([clocks[source], 0, 5, 1000 * clocks[source]], [100, 5, 0.3, 2])[0]
        event = Event(rng.choice(ids), weight=rng.choice([0, 0, 0.5, 3]), time=time, source=source)
        label, kind = rng.choice(LABEL_SETS if multi_label else LABELS), rng.random()
        if kind < 0.5 or not event.id:
            text, title = (
                rng.choices(["", "naïve", "naïvf", " Naïve, too", "long " * 300], [2, 12, 1, 2, 1])[0],
                rng.choice("tttttu"),
            )
            yield event._replace(
                text=text, title=title, label=rng.choice(["", label]), fields=(rng.choice("xy"),)
            )
        else:
            yield event._replace(label=label if kind < 0.9 else "", fields=("",))


def plain(letters):
    return [(letter.source, json.loads(letter.payload)) for letter in letters]


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    multi_label=st.booleans(),
    budget=st.sampled_from([10**8, 10**5, 10_000, 1000, 50]),
    idle_events=st.sampled_from([1, 30, 10**6]),
    largest_batch=st.sampled_from([1, 10, 500]),
    on_disk=st.booleans(),
)
def test_the_join_equals_its_twin(seed, multi_label, budget, idle_events, largest_batch, on_disk):
    rng = random.Random(seed)
    events = list(random_events(rng, multi_label))
    limits = {"max_mib": budget / 2**20, "max_age_days": 0.4, "idle_events": idle_events}
    with tempfile.TemporaryDirectory() as folder:
        store = DocumentFiles(folder, segment_bytes=1000) if on_disk else MemoryStore()
        driver = Driver({"join": limits, "model.multi_label": multi_label, "features.fields": ["f"]}, store)
        twin = Twin(driver.settings)
        while batch := events[driver.fed :][: rng.randint(1, largest_batch)]:
            if rng.random() < 0.2:
                crash_during(
                    batch[::-1], driver, DocumentFiles(folder, segment_bytes=1000) if on_disk else store
                )
            assert driver.feed(*batch) == twin.feed(*batch)
            assert plain(driver.letters) == twin.letters
            assert driver.join.report() == twin.report()
        assert plain(driver.join.drain()) == twin.drain()
        assert driver.join.report() == twin.report()
        driver.join.store.close()


def crash_during(events, driver, reopened):
    snapshot, fed, letters = json.loads(json.dumps(driver.join.snapshot())), driver.fed, list(driver.letters)
    driver.join.release(snapshot)
    driver.feed(*events)
    driver.join.store.close()
    driver.join, driver.fed, driver.letters = Join(driver.settings, reopened), fed, letters
    driver.join.restore(snapshot)
