"""What Prometheus is shown."""

from typing import Annotated

from msgspec import Meta

from stream_cls.settings.section import Section


class MetricsSettings(Section, frozen=True):
    """What Prometheus is shown."""

    max_classes: Annotated[
        int,
        Meta(
            ge=0,
            description="How many classes get series of their own: those with the most labels learned or, "
            "in `stream_cls_class_predictions_total`, the most predictions.",
        ),
    ] = 100
