import random

import pytest

from tests.engine.streams import Harness, labelled
from tests.models.test_many_classes import CLASSES, introductions


@pytest.mark.parametrize("classes", [4, CLASSES])
def test_a_full_table_is_reported_with_its_setting(classes):
    rng, harness = random.Random(0), Harness(model__memory_mib=1)
    harness.send(introductions(classes) + labelled(300, classes))
    assert not any("model.memory_mib" in notice for notice in harness.notices)
    harness.send(
        [e | {"text": " ".join(map(str, rng.sample(range(10**6), 20)))} for e in labelled(600, classes)]
    )
    assert sum("model.memory_mib" in notice for notice in harness.notices) == 1
