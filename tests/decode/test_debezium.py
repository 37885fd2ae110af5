"""The records are from Debezium 3.7.1, as `tools/debezium.py --save` keeps them."""

from pathlib import Path

import pytest

from stream_cls.decode import Decoder
from tests.decode.debezium import FORMS, events, recipe
from tests.decode.decoding import plain, records_of, settings_with
from tests.worker.events import read_lines


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("erasing", [False, True])
def test_the_manuals_recipe_reads_changes_as_plain_events(form, erasing):
    saved = [each for each in read_lines(Path(__file__).with_name("debezium.jsonl")) if each["form"] == form]
    values, keys = ([each[part] and each[part].encode() for each in saved] for part in ("value", "key"))
    settings = settings_with(inputs={"in": recipe(form, erasing)})
    read, letters = Decoder(settings).decode(records_of(values, keys=keys))
    expected, _ = Decoder(settings_with()).decode(records_of(events(erasing)))
    assert (plain(read), letters) == (plain(expected), [])
    assert (read.erasures is not None) == erasing
    assert settings.label_input(["in"]) is None
