"""Workers share the partitions and one model."""

import pytest

from tests.group.team import Team
from tests.worker.events import with_late_labels

pytestmark = pytest.mark.kafka


def test_it(broker, tmp_path):
    with Team(broker, tmp_path) as team:
        team.start("a", "b")
        team.publish(with_late_labels(300))
        team.until_version(250)
        team.stop("a")
        team.start("c")
        team.publish(with_late_labels(350)[550:])
        team.until_version(300)
        assert len(team.predictions(350)) == 350
