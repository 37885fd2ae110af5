"""Writes the reference part of docs/settings.md from the settings' own types and descriptions."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from stream_cls.settings import Settings
from stream_cls.settings.stored import SCOPES, setting_of

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
MARK = "<!-- The rest of this page is written by tools/generate_settings_page.py. -->\n"
HEADER = "| Key | Values | Default | Meaning |\n| --- | --- | --- | --- |"


def page() -> str:
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return introduction + MARK + "".join(f"\n{part}\n" for part in _parts())


def _parts() -> Iterator[str]:
    root: Any = inspect.type_info(Settings)
    for field in root.fields:
        kind = _bare(field.type)
        is_list = isinstance(kind, inspect.VarTupleType)
        section = kind.item_type if is_list else kind
        yield f"## `[[{field.name}]]`" if is_list else f"## `[{field.name}]`"
        if isinstance(section, inspect.StructType):
            yield " ".join([*(section.cls.__doc__ or "").split(), _scopes(field.name, section.fields)])
            yield "\n".join([HEADER, *map(_row, section.fields)])
        else:
            yield f"{_description(field)} Scope: {SCOPES[field.name]}."


def _scopes(section: str, fields: tuple[inspect.Field, ...]) -> str:
    """Name the section's commonest scope, and the keys that have another."""
    scopes = {each.name: SCOPES[setting_of(f"{section}.{each.name}")] for each in fields}
    usual, *others = (scope for scope, _ in Counter(scopes.values()).most_common())
    exceptions = "; ".join(
        f"{scope} for " + " and ".join(f"`{name}`" for name in scopes if scopes[name] == scope)
        for scope in others
    )
    return f"Scope: {usual} ({exceptions})." if others else f"Scope: {usual}."


def _row(field: inspect.Field) -> str:
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    shown = "required" if field.required else "unset" if default is None else f"`{_json(default)}`"
    cells = (f"`{field.name}`", _values(field.type), shown, _description(field))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _description(field: inspect.Field) -> str:
    schema = getattr(field.type, "extra_json_schema", None) or {}
    if "description" not in schema:
        raise ValueError(f"the setting {field.name} has no description")
    return str(schema["description"])


def _values(annotated: Any) -> str:
    kind = _bare(annotated)
    match kind:
        case inspect.LiteralType():
            return ", ".join(f"`{value}`" for value in kind.values)
        case inspect.UnionType():
            return " or ".join(_values(each) for each in kind.types if not isinstance(each, inspect.NoneType))
        case inspect.VarTupleType():
            return f"list: {_values(kind.item_type)}"
        case inspect.DictType():
            return f"table: {_values(kind.value_type)}"
        case inspect.IntType() | inspect.FloatType():
            name = "integer" if isinstance(kind, inspect.IntType) else "number"
            if kind.ge is not None and kind.le is not None:
                return f"{name} {kind.ge:.10g} to {kind.le:.10g}"
            bounds = {">": kind.gt, "≥": kind.ge, "<": kind.lt, "≤": kind.le}
            limits = ", ".join(f"{sign} {bound:.10g}" for sign, bound in bounds.items() if bound is not None)
            return f"{name} {limits}".strip()
        case inspect.BoolType():
            return "boolean"
        case inspect.StrType():
            return "text"
    return "any"


def _bare(kind: Any) -> Any:
    return kind.type if isinstance(kind, inspect.Metadata) else kind


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
