"""Hand-written rules."""

from typing import Annotated

from msgspec import Meta

from stream_cls.errors import SettingsError
from stream_cls.settings.conditions import OWN_FIELDS, Condition, ConditionError, checks_of, parse_condition
from stream_cls.settings.section import Section


class Rule(Section, frozen=True):
    """A condition that forces a label or, without one, becomes a feature."""

    name: Annotated[str, Meta(description="What predictions and explanations call the rule.", min_length=1)]
    when: Annotated[
        str, Meta(description='The condition, such as `"free money" or sender in file "blocked.txt"`.')
    ]
    label: Annotated[
        str | None, Meta(description="The label to force. Without one, the rule is a feature.")
    ] = None

    def __post_init__(self) -> None:
        if self.label is not None and not self.label.strip():
            raise SettingsError(f"rule {self.name!r}: its label is blank; leave it out to make a feature")
        try:
            parse_condition(self.when)
        except ConditionError as error:
            raise SettingsError(f"rule {self.name!r}: {error}") from None

    @property
    def condition(self) -> Condition:
        return parse_condition(self.when)

    @property
    def event_fields(self) -> tuple[str, ...]:
        """The fields beside title and text that the condition reads."""
        fields = (check.field for check in checks_of(self.condition))
        return tuple(field for field in fields if field and field not in OWN_FIELDS)
