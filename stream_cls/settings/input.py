"""How events are read."""

import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from stream_cls.settings.conditions import OWN_FIELDS, Condition, ConditionError, checks_of, parse_condition
from stream_cls.settings.section import Section

FieldName = Annotated[str, Meta(min_length=1)]
FieldPath = tuple[str, ...]

ROLES = (
    "id",
    "title",
    "text",
    "label",
    "labels",
    "weight",
    "retract",
    "erase",
    "labeller",
    "time",
    "if_unchanged",
)
_ACTIONS = ("skip", "retract", "erase")


class InputSettings(Section, frozen=True):
    """How events are read. In a field's name a dot leads into a nested object, as in `ticket.body`."""

    format: Annotated[
        Literal["json", "registry"],
        Meta(description="`registry` also reads Avro, Protobuf and JSON Schema, through `registry.url`."),
    ] = "json"
    envelope: Annotated[
        str, Meta(description="The object that holds the event's fields, such as Debezium's `after`.")
    ] = ""
    id_field: Annotated[FieldName, Meta(description="The id's field or column.")] = "id"
    title_field: Annotated[FieldName, Meta(description="The title's field.")] = "title"
    text_field: Annotated[
        FieldName | Annotated[tuple[FieldName, ...], Meta(min_length=1)],
        Meta(description="The text's field, or a list of fields to join."),
    ] = "text"
    label_field: Annotated[FieldName, Meta(description="The label's field.")] = "label"
    labels_field: Annotated[FieldName, Meta(description="The field for a list of labels.")] = "labels"
    weight_field: Annotated[FieldName, Meta(description="The weight's field.")] = "weight"
    retract_field: Annotated[FieldName, Meta(description="The field that takes a label back.")] = "retract"
    erase_field: Annotated[FieldName, Meta(description="The field that erases a document.")] = "erase"
    labeller_field: Annotated[FieldName, Meta(description="The labeller's field.")] = "labeller"
    time_field: Annotated[FieldName, Meta(description="The time's field.")] = "time"
    if_unchanged_field: Annotated[
        FieldName, Meta(description="The field that the review page adds to its labels.")
    ] = "if_unchanged"
    id_from_key: Annotated[
        bool, Meta(description="Use the Kafka record's key as the id of an event that has none.")
    ] = False
    key_field: Annotated[
        str, Meta(description="If the record's key is an object, its field that holds the id.")
    ] = ""
    encoding: Annotated[
        str, Meta(description="The encoding of input files, such as `cp1252` or `utf-16`. Kafka is UTF-8.")
    ] = "utf-8"
    label_separators: Annotated[
        str,
        Meta(
            min_length=1,
            description="The characters that separate several labels in a table's cell.",
        ),
    ] = ",;|"
    missing_labels: Annotated[
        tuple[str, ...], Meta(description="Values that mean no label, in any letter case.")
    ] = ("\\N", "NULL", "nan")
    missing_texts: Annotated[
        tuple[str, ...],
        Meta(
            description="Placeholders that mean the text was left out. Such an event counts only for its "
            "label."
        ),
    ] = ()
    columns: Annotated[
        tuple[str, ...],
        Meta(description="The column names of a table that has no header."),
    ] = ()

    skip_when: Annotated[
        str, Meta(description='Skip events that match this condition, such as `op = "d"`.')
    ] = ""
    retract_when: Annotated[
        str, Meta(description="Treat events that match this condition as retractions.")
    ] = ""
    erase_when: Annotated[str, Meta(description="Treat events that match this condition as erasures.")] = ""
    tombstones: Annotated[
        Literal["skip", "retract", "erase"],
        Meta(description="What a Kafka record with no value does to the document that its key names."),
    ] = "skip"
    writable: Annotated[
        bool | None,
        Meta(description="Whether the page and `POST /events` append labels to this input."),
    ] = None

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise ValueError(f"input.encoding is {self.encoding!r}, which names no text encoding") from None
        for action in _ACTIONS:
            _check_condition(f"{action}_when", getattr(self, f"{action}_when"))

    @property
    def conditions(self) -> dict[str, Condition]:
        """Those that are set, by what they do: "skip", "retract" or "erase"."""
        texts = {action: getattr(self, f"{action}_when") for action in _ACTIONS}
        return {action: parse_condition(text) for action, text in texts.items() if text}

    @property
    def condition_fields(self) -> list[str]:
        """The fields beside title and text that the conditions read, named from the top of the record."""
        fields = (check.field for each in self.conditions.values() for check in checks_of(each))
        return list(dict.fromkeys(field for field in fields if field and field not in OWN_FIELDS))

    @property
    def reads_keys(self) -> bool:
        return self.id_from_key or bool(self.key_field) or self.tombstones != "skip"

    @property
    def takes_labels(self) -> bool:
        """Whether events may be written to it. One in another form is taken to be some other program's."""
        if self.writable is not None:
            return self.writable
        return self.format == "json" and not (self.envelope or self.conditions)

    @property
    def text_fields(self) -> tuple[str, ...]:
        """Every field that the text is made of, named from the top of the record."""
        return tuple(map(self.within, self._text_names)) if "text" in self.field_names else ()

    @property
    def field_names(self) -> dict[str, str]:
        """The name in the user's records for each field of ours. Of several text fields, it is the first.

        A name that was given to one field is no longer the default of another.
        """
        names = {role: getattr(self, f"{role}_field") for role in ROLES} | {"text": self._text_names[0]}
        given = {field_path(name)[0] for role, name in names.items() if name != role}
        given |= {field_path(name)[0] for name in self._text_names[1:]}
        return {role: self.within(name) for role, name in names.items() if name != role or name not in given}

    @property
    def _text_names(self) -> tuple[str, ...]:
        return (
            (self.text_field,) if isinstance(self.text_field, str) else tuple(dict.fromkeys(self.text_field))
        )

    def within(self, name: str) -> str:
        """Name a field of the event from the top of its record."""
        return f"{self.envelope}.{name}" if self.envelope else name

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
        others = {self.within(name): value for name, value in further.items()}
        for name, value in (others | own).items():
            *outer, last = field_path(name)
            functools.reduce(lambda inside, key: inside.setdefault(key, {}), outer, event)[last] = value
        return event


def _check_condition(setting: str, text: str) -> None:
    try:
        for check in checks_of(parse_condition(text)) if text else ():
            if check.test == "in":  # No copy of it would be stored, so a replay or a group could disagree.
                raise ConditionError("`in file` is only for rules; join values with `or`", check.place)
            if check.test == "has" and not check.argument.strip():
                raise ConditionError("the phrase is blank", check.place)
    except ConditionError as error:
        raise ValueError(f"{setting}: {error}") from None


def field_path(name: str) -> FieldPath:
    """Split a field's name at each dot that has no backslash before it."""
    return tuple(key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", name))
