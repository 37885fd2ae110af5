"""What is learned, and how."""

from typing import Annotated

from msgspec import Meta

from stream_cls.settings.section import Section


class ModelSettings(Section, frozen=True):
    """The model as a whole."""

    multi_label: Annotated[bool, Meta(description="Give each document any number of labels.")] = False
    allowed_labels: Annotated[
        tuple[str, ...], Meta(description="If not empty, any other label is a dead letter.")
    ] = ()
