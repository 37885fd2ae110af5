"""The lists that settings refer to, and the copies of them that a stored model keeps."""

import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from stream_cls.batch import Snapshot
from stream_cls.errors import SettingsError


class Lists:
    """Each list is known by the name of the setting that refers to it."""

    def __init__(self, stored: Snapshot | None) -> None:
        self._stored = {
            setting: bytes(data).decode().splitlines() for setting, data in (stored or {}).items()
        }
        self._used: Snapshot = {}

    def snapshot(self) -> Snapshot:
        return dict(self._used)

    def from_file(
        self, setting: str, path: str, *, ordered: bool = False, may_change: bool = False
    ) -> list[str]:
        """Return a file's entries, or the stored ones if it is gone. Refuse one that differs from those."""
        stored = self._stored.get(setting)
        try:
            entries = _entries_of(Path(path).read_text(encoding="utf-8-sig").splitlines())
        except UnicodeDecodeError:
            raise SettingsError(f"{setting}: {path} is not UTF-8 text; save it as UTF-8") from None
        except (OSError, ValueError) as error:
            if stored is not None and isinstance(error, FileNotFoundError):
                return self._use(setting, stored)
            raise SettingsError(
                f"{setting}: cannot read {path!r}: {getattr(error, 'strerror', error)}"
            ) from None
        if not ordered:
            entries = sorted(set(entries))
        if stored is not None and entries != stored and not may_change:
            differing = sorted({*entries} ^ {*stored})
            difference = f"in {differing[0]!r}" if differing else "in its order"
            raise SettingsError(
                f"{setting}: {path} differs from the list that the model learned with, {difference}; "
                "put it back, or start a new model"
            )
        return self._use(setting, entries)

    def from_library(self, setting: str, load: Callable[[], Iterable[str]]) -> list[str]:
        """Return the stored entries if there are any, so that a library's upgrade changes no model."""
        return self._use(setting, self._stored.get(setting) or _entries_of(load()))

    def _use(self, setting: str, entries: list[str]) -> list[str]:
        self._used[setting] = np.frombuffer(bytearray("\n".join(entries).encode()), np.uint8)
        return entries


def _entries_of(lines: Iterable[str]) -> list[str]:
    """Drop blank lines and comments. A comment is `#` and a space, so that a hashtag can be an entry."""
    entries = (unicodedata.normalize("NFC", line).strip() for line in lines)
    return [entry for entry in entries if entry and entry.split()[0] != "#"]
