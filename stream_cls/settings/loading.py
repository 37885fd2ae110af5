"""Builds settings from defaults, a TOML file, the environment and flags, in that order."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_cls.errors import SettingsError
from stream_cls.settings.input import InputSettings
from stream_cls.settings.root import Settings

ENVIRONMENT_PREFIX = "STREAM_CLS_"
# Kubernetes gives every pod such variables for a service whose name starts with "stream-cls".
_SERVICE_LINK = re.compile(r"STREAM_CLS_(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)")


def load_settings(
    config: Path | None = None,
    assignments: Iterable[str] = (),
    environment: Mapping[str, str] = os.environ,
    base: Settings | None = None,
) -> Settings:
    """Lay the file, the variables and then each KEY=VALUE over `base`, or over the defaults."""
    tree = msgspec.to_builtins(base or Settings())
    if config is not None:
        _lay(tree, _read_file(config))
    for name, text in sorted(environment.items()):
        if name.startswith(ENVIRONMENT_PREFIX) and not _SERVICE_LINK.fullmatch(name):
            _assign_text(tree, _key_of_variable(name), text)
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise SettingsError(f"a setting is written KEY=VALUE, but got {assignment!r}")
        _assign_text(tree, key.strip(), text.strip())
    return _convert(tree)


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return a copy with changes, given as {"model.kind": ...} or {"model": {"kind": ...}}."""
    tree = msgspec.to_builtins(settings)
    for key, value in changes.items():
        _lay(tree, _nest(key, value))
    return _convert(tree)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested tables into dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, Mapping) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


_DEFAULTS = flatten(msgspec.to_builtins(Settings()))


def _read_file(config: Path) -> dict[str, Any]:
    try:
        tree = tomllib.loads(config.read_text(encoding="utf-8-sig"))
        return dict(msgspec.to_builtins(tree))  # A time without quotes becomes the string that it is.
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the settings file {config}: {error}") from None


def _key_of_variable(name: str) -> str:
    keys = {ENVIRONMENT_PREFIX + key.upper().replace(".", "_"): key for key in _DEFAULTS}
    if name not in keys:
        raise SettingsError(f"the variable {name} names no setting{_suggestion(name, keys)}")
    return keys[name]


def _assign_text(tree: dict[str, Any], key: str, text: str) -> None:
    """Read the text as the setting's type asks: as TOML, or as it stands for a string without quotes."""
    of_one_input = key.startswith("inputs.")
    kind = _type_of(f"input.{key.rpartition('.')[2]}" if of_one_input else key)
    value: Any = text
    is_list = _takes(kind, msgspec.inspect.VarTupleType) and re.fullmatch(r'\[\s*["\'].*\]', text)
    if not _takes_text(kind) or is_list or re.fullmatch('".*"', text):
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        if isinstance(kind, msgspec.inspect.VarTupleType) and not isinstance(value, list):
            value = [item.strip() for item in text.split(",") if item.strip()]
        if isinstance(kind, msgspec.inspect.VarTupleType) and _takes_text(kind.item_type):
            value = [str(item) if type(item) is int else item for item in value]
    section, _, rest = key.partition(".")
    table, _, entry = rest.partition(".")
    if entry and isinstance(_type_of(f"{section}.{table}"), msgspec.inspect.DictType):
        _merge(tree, {section: {table: {entry: value}}})  # A label or a client option may hold dots.
    else:
        _lay(tree, _nest(re.sub("[\"']", "", key) if of_one_input else key, value))


def _type_of(key: str) -> msgspec.inspect.Type | None:
    kind: Any = msgspec.inspect.type_info(Settings)
    for name in key.split("."):
        kind = next((field.type for field in getattr(kind, "fields", ()) if field.name == name), None)
        kind = kind.type if isinstance(kind, msgspec.inspect.Metadata) else kind
    return kind  # type: ignore[no-any-return]


def _takes_text(kind: Any) -> bool:
    return _takes(kind, msgspec.inspect.StrType)


def _takes(kind: Any, wanted: type) -> bool:
    return any(isinstance(each, wanted) for each in getattr(kind, "types", (kind,)))


def _nest(key: str, value: Any) -> dict[str, Any]:
    first, _, rest = key.partition(".")
    return {first: _nest(rest, value) if rest else value}


def _lay(tree: dict[str, Any], changes: Mapping[str, Any]) -> None:
    if isinstance(inputs := changes.get("inputs"), Mapping):
        changes = {**changes, "inputs": _by_input(inputs)}
    _merge(tree, changes)


def _by_input(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A name's dots need no quotes, since no setting of an input is a table."""
    found: dict[str, Any] = {}
    for key, value in tables.items():
        if isinstance(value, Mapping):
            found |= _by_input(value, f"{prefix}{key}.")
        elif not prefix or (value is False and key not in InputSettings.__struct_fields__):
            found[prefix + key] = value
        else:
            found.setdefault(prefix[:-1], {})[key] = value
    return found


def _merge(tree: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(tree.get(key), dict):
            _merge(tree[key], value)
        else:
            tree[key] = value


def _convert(tree: dict[str, Any]) -> Settings:
    try:
        return msgspec.convert(tree, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(_explain(str(error), tree)) from None


def _explain(message: str, tree: dict[str, Any]) -> str:
    if of_one := re.fullmatch(r'(inputs\.".*?"): (.*)', message):  # Explain it as if it were in [input].
        problem, _, place = of_one[2].partition(" - at `$.")
        explained = _explain(f"{problem} - at `$.input{'.' * bool(place)}{place}", {})
        return re.sub(r"(?<= )input\b", lambda _: of_one[1], explained)
    problem, _, place = message.partition(" - at `$.")
    key = place.rstrip("`")
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem):
        key = f"{key}.{unknown[1]}".lstrip(".")
        key = next((whole for whole in flatten(tree) if whole.startswith(f"{key}.")), key)
        return f"unknown setting {key}{_suggestion(key, _DEFAULTS)}"
    kind = _type_of(key)
    if choices := [
        value for each in getattr(kind, "types", (kind,)) for value in getattr(each, "values", ())
    ]:
        problem += f"; choose from {', '.join(map(str, choices))}"
    return f"bad value for {key}: {problem}" if key else problem


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""
