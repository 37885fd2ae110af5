"""Files that a command writes when its long work is done."""

from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from stream_cls.errors import StreamError, explained
from stream_cls.settings import Settings


def check_destination(path: Path, source: str) -> None:
    """Fail now if the file could not be written later, or is the input. This leaves it as it is."""
    with explained(f"cannot write {path}", StreamError):
        existed = path.exists()
        if existed and Path(source).exists() and path.samefile(source):
            raise StreamError(f"{path} would write over the input")
        path.open("a").close()
        if not existed:
            path.unlink()


def write_text(path: Path, text: str) -> None:
    with explained(f"cannot write {path}", StreamError):
        path.write_text(text, encoding="utf-8")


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
