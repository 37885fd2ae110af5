"""How events are read."""

import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from stream_cls.settings.section import Section

FieldName = Annotated[str, Meta(min_length=1)]
FieldPath = tuple[str, ...]


class InputSettings(Section, frozen=True):
    """How events are read. In a field's name a dot leads into a nested object, as in `ticket.body`."""

    id_field: Annotated[FieldName, Meta(description="The field or column that holds the id.")] = "id"
    title_field: Annotated[FieldName, Meta(description="The one that holds the title.")] = "title"
    text_field: Annotated[FieldName, Meta(description="The one that holds the text.")] = "text"
    label_field: Annotated[FieldName, Meta(description="The one that holds the label.")] = "label"
    labels_field: Annotated[
        FieldName, Meta(description="The one that holds the list of labels in multi-label mode.")
    ] = "labels"
    weight_field: Annotated[FieldName, Meta(description="The one that holds the importance.")] = "weight"
    retract_field: Annotated[FieldName, Meta(description="The one that takes a label back.")] = "retract"
    erase_field: Annotated[FieldName, Meta(description="The one that asks to erase a document.")] = "erase"
    labeller_field: Annotated[FieldName, Meta(description="The one that says who gave the label.")] = (
        "labeller"
    )
    time_field: Annotated[FieldName, Meta(description="The one that holds the event's time.")] = "time"
    id_from_key: Annotated[
        bool, Meta(description="Use the Kafka record's key as the id of an event that has none.")
    ] = False
    encoding: Annotated[
        str, Meta(description="The encoding of input files, such as `cp1252` or `utf-16`. Kafka is UTF-8.")
    ] = "utf-8"
    label_separators: Annotated[
        str,
        Meta(
            min_length=1, description="In multi-label mode, each of these separates the labels in a CSV cell."
        ),
    ] = ",;|"

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise ValueError(f"input.encoding is {self.encoding!r}, which names no text encoding") from None

    @property
    def field_names(self) -> dict[str, str]:
        """The name in the user's events for each field of ours.

        A name that was given to one field is no longer the default of another.
        """
        names = {
            setting.removesuffix("_field"): getattr(self, setting)
            for setting in self.__struct_fields__
            if setting.endswith("_field")
        }
        given = {field_path(name)[0] for role, name in names.items() if name != role}
        return {role: name for role, name in names.items() if name != role or name not in given}

    def event_of(self, by_role: Mapping[str, Any], further: Mapping[str, Any]) -> dict[str, Any]:
        """Return an event that these settings read as those values. Further fields go by their names.

        A value whose default name went to another field cannot be read, and is kept as `_name`.
        """
        names, event = self.field_names, dict[str, Any]()
        if "labels" not in names and "label" in names:  # That field takes a list too.
            names["labels"] = names["label"]
        own = {
            names.get(role, f"_{role}"): value for role, value in by_role.items() if role in names or value
        }
        for name, value in {**further, **own}.items():
            *outer, last = field_path(name)
            functools.reduce(lambda inside, key: inside.setdefault(key, {}), outer, event)[last] = value
        return event


def field_path(name: str) -> FieldPath:
    """Split a field's name at each dot that has no backslash before it."""
    return tuple(key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", name))
