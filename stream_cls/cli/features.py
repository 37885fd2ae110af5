"""`stream-cls features`."""

from typing import TYPE_CHECKING, Annotated

import typer

from stream_cls.cli.options import Assignments, Config

if TYPE_CHECKING:
    from stream_cls.features import Feature
    from stream_cls.settings.rules import Rule


def features(
    text: Annotated[str, typer.Argument(help="The document's text.")] = "",
    title: Annotated[str, typer.Option(help="The document's title.")] = "",
    field: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="A field that `features.fields` or a rule reads. May repeat."
        ),
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON, with each feature's key.")] = False,
) -> None:
    """Show the features that a text becomes, and the rule that forces its label, if any."""
    import msgspec

    from stream_cls.batch import Documents
    from stream_cls.features import Featuriser
    from stream_cls.settings import load_settings

    settings = load_settings(config, assignments or ())
    parts = [title, text, *_field_values(field or [], settings.event_fields)]
    try:
        document = Documents.of(*([part] for part in parts))
    except UnicodeEncodeError:
        raise typer.BadParameter("the text, title and fields must be valid UTF-8") from None
    featuriser = Featuriser(settings)
    described, forced = featuriser.describe(document, 0), featuriser.transform(document).forced.item()
    rule = settings.rules[forced] if forced >= 0 else None
    if as_json:
        # A key is written in hexadecimal, because many JSON readers round a number of 64 bits.
        entries = [msgspec.to_builtins(each) | {"key": f"{each.key:016x}"} for each in described]
        forcing = rule and {"rule": rule.name, "label": rule.label}
        typer.echo(msgspec.json.encode({"features": entries, "forced": forcing}))
    else:
        _show(described, rule)


def _field_values(assignments: list[str], names: tuple[str, ...]) -> list[str]:
    values = dict.fromkeys(names, "")
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise typer.BadParameter(f"expected NAME=VALUE, but got {assignment!r}", param_hint="--field")
        if name not in values:
            raise typer.BadParameter(
                f"neither features.fields nor a rule reads {name!r}", param_hint="--field"
            )
        values[name] = value
    return list(values.values())


def _show(described: "list[Feature]", rule: "Rule | None") -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table("kind", "feature", "count", "scale", "places", box=None, pad_edge=False)
    for each in described:
        places = ", ".join(f"{place.part} {place.start}:{place.end}" for place in each.places)
        form = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in each.form)
        table.add_row(each.kind, form, f"{each.count:g}", f"{each.scale:g}", places)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    if rule:
        console.print(f"The rule {rule.name!r} forces the label {rule.label!r}.")
