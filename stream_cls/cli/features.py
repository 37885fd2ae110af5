"""`stream-cls features`."""

import typer

from stream_cls.cli.document import Fields, Text, Title, document_of
from stream_cls.cli.options import AsJson, Assignments, Config


def features(
    text: Text = "",
    title: Title = "",
    fields: Fields = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Show the features that a text becomes, and the rule that forces its label, if any."""
    import msgspec

    from stream_cls.cli.terminal import print_line, print_table
    from stream_cls.features import Featuriser
    from stream_cls.settings import load_settings

    settings = load_settings(config, assignments or ())
    document, featuriser = document_of(text, title, fields, settings.event_fields), Featuriser(settings)
    described, forced = featuriser.describe(document, 0), featuriser.transform(document).forced.item()
    rule = settings.rules[forced] if forced >= 0 else None
    if as_json:
        # A key is written in hexadecimal, because many JSON readers round a number of 64 bits.
        entries = [msgspec.to_builtins(each) | {"key": f"{each.key:016x}"} for each in described]
        forcing = rule and {"rule": rule.name, "label": rule.label}
        typer.echo(msgspec.json.encode({"features": entries, "forced": forcing}))
        return
    rows = []
    for each in described:
        places = ", ".join(f"{place.part} {place.start}:{place.end}" for place in each.places)
        rows.append((each.kind, each.form, f"{each.count:g}", f"{each.scale:g}", places))
    print_table(("kind", "feature", "count", "scale", "places"), rows)
    if rule:
        print_line(f"The rule {rule.name!r} forces the label {rule.label!r}.")
