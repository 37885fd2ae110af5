"""Fetches a secret from the place that a setting names."""

import os
from pathlib import Path

from stream_cls.errors import SettingsError


def read_secret(key: str, place: str) -> str:
    """Read `env:NAME` or `file:PATH`. An empty place gives an empty secret."""
    kind, _, name = place.partition(":")
    if kind == "file":
        try:
            return Path(name).read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise SettingsError(f"cannot read {name} for {key}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise SettingsError(f"cannot read {name} for {key}: it is not UTF-8") from None
    if kind == "env" and name not in os.environ:
        raise SettingsError(f"{key} names the variable {name}, which is not set")
    return os.environ.get(name, "")
