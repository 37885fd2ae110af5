"""Looks at a file's first records, and warns of columns that are missing or may be misread."""

import json
import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from stream_cls.batch import Records
from stream_cls.settings import Settings
from stream_cls.settings.input import field_path

_SAMPLED = 100
_MOST_LISTED, _MOST_CHARACTERS = 30, 60
_DAY_NUMBER = re.compile(r"[345][0-9]{4}(\.[0-9]+)?")  # A spreadsheet's dates from 1982 to 2064.
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")

Samples = Mapping[str, list[Any]]
"""Some values of each column, by its name."""

logger = logging.getLogger(__name__)


def check_columns(records: Records, header: Sequence[str] | None, settings: Settings) -> None:
    samples: dict[str, list[Any]] = {name: [] for name in header or () if name}
    for value in records.values[:_SAMPLED]:
        with suppress(ValueError, RecursionError):
            for name, cell in _fields(json.loads(value or b""), "." if header else "\\."):
                samples.setdefault(name, []).append(cell)
    columns = {name: samples[name] for name in header if name} if header else samples
    _warn_of_missing(records, columns, settings, is_table=bool(header))
    if header:
        _warn_of_numbers(records.source, samples, settings.input.field_names)


def _warn_of_numbers(source: str, samples: Samples, names: Mapping[str, str]) -> None:
    """These are read as they stand, though a spreadsheet may have meant something else."""
    times, weights = (samples.get(names.get(role, ""), []) for role in ("time", "weight"))
    times = [str(each) for each in times if each is not None]
    if times and all(map(_DAY_NUMBER.fullmatch, times)):
        logger.warning(
            "%s: the time %s is read as seconds since 1970; if it is a date, write it like 2024-03-14",
            *(source, times[0]),
        )
    pointed = [each for each in weights if isinstance(each, str) and "." in each]
    if pointed and all(map(_THOUSANDS.fullmatch, pointed)):
        logger.warning(
            "%s: the weight %s is read with a decimal point; if that marks thousands, leave it out",
            *(source, pointed[0]),
        )


def _warn_of_missing(records: Records, samples: Samples, settings: Settings, *, is_table: bool) -> None:
    """A file may lack the text or the label by design, if it has no column to spare."""
    names = settings.input.field_names
    kept = set(settings.prediction.keep_fields) - set(names.values())  # These are copied, and not learned.
    read = [name for name in settings.fields_read if name not in kept]

    def is_among(column: str, fields: Sequence[str]) -> bool:
        """A table's `label.name` is a column of its own, and no part of `label`."""
        return column in fields or (not is_table and any(column.startswith(f"{each}.") for each in fields))

    spare = {
        name: values for name, values in in_envelope(samples, settings).items() if not is_among(name, read)
    }

    def has(role: str) -> bool:
        wanted = settings.input.text_fields if role == "text" else [names[role]] if role in names else []
        found = any(is_among(each, wanted) for each in samples)
        if found or is_table:
            return found
        keys = [json.dumps(field_path(name)[-1]).encode() for name in wanted]
        return any(key in (value or b"") for key in keys for value in records.values[_SAMPLED:])

    def warn(role: str, effect: str, likeliest: str) -> None:
        lacks = f"{records.source} has no column" if is_table else f"{records.source} begins with no field"
        logger.warning(
            "%s %r, so %s. It has %s. If %s holds the %s, add %s",
            *(lacks, names[role], effect, listed(list(samples)), _shown(likeliest), role),
            flags(role, likeliest, settings),
        )

    if "text" in names and not has("text") and (text := likeliest_text(spare)):
        warn("text", "only titles are read" if has("title") else "no text is read", text)
        del spare[text]
    elif not (is_table or has("text") or has("title")) and (lists := _lists_of_objects(spare)):
        logger.warning(
            "%s has no field %r at its top. If the events are the items of %s, save that array by itself",
            *(records.source, names.get("text", "text"), _shown(lists[0])),
        )
        return
    wants_labels = "label" in names and not settings.model.frozen
    if wants_labels and not any(map(has, ("label", "labels", "retract", "erase"))) and spare:
        warn("label", "no label is read", _likeliest_label(spare))


def likeliest_text(samples: Samples) -> str | None:
    """Return the column with the most words and, among equals, the most characters."""
    texts = {name: " ".join(v for v in values if isinstance(v, str)) for name, values in samples.items()}
    sizes = {name: (len(text.split()), len(text)) for name, text in texts.items() if text.strip()}
    return max(sizes, key=sizes.__getitem__, default=None)


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(map(_shown, names[:_MOST_LISTED])) + f" and {more:,} more" * (more > 0)


def in_envelope(samples: Samples, settings: Settings) -> Samples:
    """Return the columns that a field's setting can reach or, if there is no such envelope, all of them."""
    prefix = settings.input.within("").casefold()
    return {name: values for name, values in samples.items() if name.casefold().startswith(prefix)} or samples


def flags(role: str, column: str | None, settings: Settings) -> str:
    """Return what to add so that a column is read. The settings are narrowed to its file."""
    section = next((f"inputs.{entry}" for entry in settings.inputs), "input")
    prefix, assignments = settings.input.within(""), []
    if column and column.casefold().startswith(prefix.casefold()):
        column = column[len(prefix) :]
    elif column:
        assignments.append("envelope=")
    usable = column and column.isprintable() and len(column) <= _MOST_CHARACTERS
    assignments.append(f"{role}_field={column if usable else 'NAME'}")
    return " ".join("--set " + shlex.quote(f"{section}.{each}") for each in assignments)


def _lists_of_objects(samples: Samples) -> list[str]:
    return [
        name
        for name, (first, *_) in samples.items()
        if isinstance(first, list) and any(isinstance(item, dict) for item in first[:1])
    ]


def _likeliest_label(samples: Samples) -> str:
    """Return the column with the fewest distinct values, if it has two. Among equals, the last."""
    counts = {name: len(set(map(repr, values))) for name, values in reversed(list(samples.items()))}
    return min(counts, key=lambda name: (counts[name] < 2, counts[name]))


def _shown(name: str) -> str:
    return repr(name[:_MOST_CHARACTERS])


def _fields(event: Any, dot: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value under its dotted name. `dot` is how a setting spells one that is within a key."""
    for key, value in event.items() if isinstance(event, dict) else ():
        name = prefix + key.replace(".", dot)
        if isinstance(value, dict) and value:
            yield from _fields(value, dot, f"{name}.")
        else:
            yield name, value
