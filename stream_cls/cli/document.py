"""One document, given on the command line."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from stream_cls.batch import Documents

Text = Annotated[str, typer.Argument(help="The document's text.")]
Title = Annotated[str, typer.Option(help="The document's title.")]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="NAME=VALUE", help="A field that `features.fields` or a rule reads. May repeat."
    ),
]


def document_of(text: str, title: str, fields: list[str] | None, names: tuple[str, ...]) -> "Documents":
    from stream_cls.batch import Documents

    values = dict.fromkeys(names, "")
    for assignment in fields or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise typer.BadParameter(f"expected NAME=VALUE, but got {assignment!r}", param_hint="--field")
        if name not in values:
            raise typer.BadParameter(
                f"neither features.fields nor a rule reads {name!r}", param_hint="--field"
            )
        values[name] = value
    try:
        return Documents.of(*([part] for part in (title, text, *values.values())))
    except UnicodeEncodeError:
        raise typer.BadParameter("the text, title and fields must be valid UTF-8") from None
