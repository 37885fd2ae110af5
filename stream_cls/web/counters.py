"""Turns counts that are stored with the model into counters that start with the process."""

from collections.abc import Iterable, Iterator

from prometheus_client.core import Metric

_Series = tuple[str, tuple[str, ...]]


class SinceStart:
    """A stored count falls back after a crash, and Prometheus takes any fall for a new start from zero.

    So its `rate` would show the whole count as new. These counters add up only the rises that they see.
    """

    def __init__(self) -> None:
        self._last: dict[_Series, float] = {}
        self._totals: dict[_Series, float] = {}

    def rebased(self, families: Iterable[Metric], *, counting: bool) -> Iterator[Metric]:
        """Unless `counting`, what has changed since the last call is left out. Gauges pass unchanged."""
        for family in families:
            if family.type in ("counter", "histogram"):
                self._rebase(family, counting)
            yield family

    def _rebase(self, family: Metric, counting: bool) -> None:
        now = {(sample.name, tuple(sample.labels.values())): sample.value for sample in family.samples}
        rises = {series: value - self._last.get(series, 0) for series, value in now.items()}
        self._last |= now
        if counting and min(rises.values(), default=0) >= 0:  # A histogram's series must move together.
            self._totals |= {series: self._totals.get(series, 0) + rise for series, rise in rises.items()}
        family.samples = [
            sample._replace(value=self._totals.get(series, 0))
            for series, sample in zip(now, family.samples, strict=True)
        ]
