"""What expiry promises, stated without its mechanism."""

import tracemalloc

import pytest

from stream_cls.state.documents import DocumentFiles
from tests.join.driver import Driver, Event

HOUR = 3_600_000
START = 480_000 * HOUR
ONE_DAY = {"join.max_age_days": 1}


def documents(hours, source="docs/0"):
    return [
        Event(f"{source} {n} {hour}", "text", time=START + int(hour * HOUR), source=source)
        for n, hour in enumerate(hours)
    ]


def steady(first_hour, last_hour, source="docs/0"):
    return documents([tenth / 10 for tenth in range(10 * first_hour, 10 * last_hour)], source)


def remembered(driver, events):
    labels = [Event(event.id, label="spam", source="labels") for event in events]
    first = driver.fed
    return [events[operation.event - first] for operation in driver.feed(*labels)]


def test_documents_are_kept_for_the_age_limit_and_little_longer():
    driver, events = Driver(ONE_DAY), steady(0, 100)
    driver.feed(*events)
    kept = remembered(driver, events)
    assert kept == events[-len(kept) :]
    assert 24 <= (events[-1].time - kept[0].time) / HOUR < 27


def test_a_waiting_label_expires_by_age():
    driver = Driver(ONE_DAY)
    driver.feed(Event("lost", label="spam", source="labels"), *steady(0, 23))
    assert driver.letters == []
    driver.feed(*steady(23, 27))
    assert [letter.source for letter in driver.letters] == ["labels:0"]


@pytest.mark.parametrize("burst", [1, 999])
def test_times_far_in_the_future_expire_nothing_and_block_nothing(burst):
    driver, events = Driver(ONE_DAY), steady(0, 4)
    driver.feed(*events, *documents([10**6] * burst), *steady(4, 8))
    assert driver.join.report().documents_remembered == 80 + burst
    driver.feed(*steady(8, 60))
    assert remembered(driver, events) == []


def test_a_real_gap_is_believed_and_spares_what_came_after_it():
    driver, before, after = Driver(ONE_DAY), steady(0, 4), documents([1000] * 1100)
    driver.feed(*before, *after)
    assert remembered(driver, before[:30]) == []
    assert remembered(driver, after) == after


@pytest.mark.parametrize("count", [1, 40])
def test_a_source_that_runs_ahead_expires_nothing_of_one_that_lags(count):
    driver, lagging = Driver(ONE_DAY), steady(0, 4, "docs/1")[:count]
    driver.feed(*lagging, *steady(0, 200))
    assert remembered(driver, lagging) == lagging


def test_a_source_that_falls_silent_stops_holding_expiry_back():
    driver, silent = Driver({**ONE_DAY, "join.idle_events": 500}), steady(0, 4, "docs/1")
    driver.feed(*silent, *steady(0, 60))
    assert remembered(driver, silent) == []
    assert list(driver.join.snapshot()["time"]["sources"]) == ["docs/0"]


def test_label_delay_is_measured_in_event_time():
    driver = Driver()
    driver.feed(Event("a", "text", time=START), Event("a", label="x", time=START + 10_500))
    driver.feed(Event("a", label="y", time=START + HOUR), Event("b", "text", "x", time=START))
    report = driver.join.report()
    assert (report.delay_counts[:3], sum(report.delay_counts), report.delay_seconds) == ((0, 0, 1), 1, 10.5)


@pytest.mark.parametrize("event", [Event(text="some text"), Event(label="spam")], ids=["documents", "labels"])
def test_ever_new_ids_stay_within_the_budget(event, tmp_path):
    driver = Driver({"join.max_mib": 1 / 16}, DocumentFiles(tmp_path, segment_bytes=4096))

    def feed(batches):
        for _ in range(batches):
            driver.feed(*(event._replace(id=f"{driver.fed + n:08}") for n in range(100)))
            driver.letters.clear()
            assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 65536 + 4096
        return sum(each.size for each in tracemalloc.take_snapshot().filter_traces([ours]).traces)

    ours = tracemalloc.Filter(True, "*/stream_cls/*")
    driver.feed(*(event._replace(id=f"warm {n}") for n in range(2000)))  # Compiles.
    tracemalloc.start()
    try:
        early, late = feed(15), feed(45)
    finally:
        tracemalloc.stop()
    assert late < early + 65536  # The window on the oldest records varies in size.
    assert driver.join.report().store_bytes > 65000
    driver.join.store.close()
