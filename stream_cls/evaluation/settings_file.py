"""Writes settings as a TOML file."""

from typing import Any

import msgspec
import tomli_w

from stream_cls.settings import Settings


def settings_toml(settings: Settings) -> str:
    """Write what differs from the defaults."""
    defaults, sections = msgspec.to_builtins(Settings()), {}
    for name, section in msgspec.to_builtins(settings).items():
        if section != defaults[name]:
            if isinstance(section, dict):
                section = {key: value for key, value in section.items() if value != defaults[name].get(key)}
            sections[name] = _without_unset(section)
    return tomli_w.dumps(sections)


def _without_unset(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: _without_unset(each) for key, each in value.items() if each is not None}
    return [_without_unset(each) for each in value] if isinstance(value, list | tuple) else value
