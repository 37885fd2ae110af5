"""Changes to a table, the plain events that they amount to, and the manual's recipe for reading them."""

import re
import tomllib
from pathlib import Path

from stream_cls.settings import changed
from stream_cls.worker import Job, Worker
from tests.worker.events import as_lines, read_lines
from tests.worker.running import Running, settings

TOPIC = "shop.public.tickets"
FORMS = ("bare", "schemas")
LONG = "I cannot reset my password. " * 80  # PostgreSQL stores it apart from its row.

TABLE = """
CREATE TABLE tickets (id int PRIMARY KEY, subject text, body text, category text, customer text DEFAULT 'c7');
ALTER TABLE tickets ALTER body SET STORAGE EXTERNAL;
INSERT INTO tickets VALUES (1, 'Invoice', 'I was charged twice', 'billing');
"""
STEPS = [
    "INSERT INTO tickets VALUES (2, 'Parcel', 'It has not arrived')",
    "UPDATE tickets SET category = 'billing' WHERE id = 2",
    f"INSERT INTO tickets VALUES (3, 'Help', '{LONG}')",
    "UPDATE tickets SET category = 'account' WHERE id = 3",
    "UPDATE tickets SET category = 'delivery' WHERE id = 2",
    "DELETE FROM tickets WHERE id = 1",
    "INSERT INTO tickets VALUES (4, 'last', 'Reset my password')",
]


def events(erasing):
    parcel = {"id": "2", "title": "Parcel", "text": "It has not arrived"}
    return [
        {"id": "1", "title": "Invoice", "text": "I was charged twice", "label": "billing"},
        parcel,
        parcel | {"label": "billing"},
        {"id": "3", "title": "Help", "text": LONG},
        {"id": "3", "label": "account"},
        parcel | {"label": "delivery"},
        *[{"id": "1", "erase": True}] * erasing,
        {"id": "4", "title": "last", "text": "Reset my password"},
    ]


def recipe(form, erasing):
    page = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text()
    blocks = (
        tomllib.loads(block)["inputs"] for block in re.findall(r"```toml\n(\[inputs.*?)```", page, re.S)
    )
    usual, schemas, erasure = (block[TOPIC] for block in blocks if TOPIC in block)
    return usual | (schemas if form == "schemas" else {}) | (erasure if erasing else {})


def check(broker, folder, form, topic, erasing):
    """A worker on the topic must give the predictions of the plain events, with the row's customer."""
    folder.mkdir()
    (folder / "in").write_bytes(as_lines(events(erasing)))
    Worker(Job([str(folder / "in")], str(folder / "out")), settings()).run()
    expected = [prediction | {"customer": "c7"} for prediction in read_lines(folder / "out")]
    own = changed(settings(prediction__keep_fields=["customer"]), {"inputs": {topic: recipe(form, erasing)}})
    output = broker.topic()
    with Running(Job([broker.url(topic)], broker.url(output), state=folder / "state"), own) as running:
        running.until(lambda: running.status.predictions == len(expected))
    assert broker.values(output) == expected and expected[-1]["label"] == "account"
    assert not running.status.first_rejection
