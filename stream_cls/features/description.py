"""Gives one document's features their names and places, by watching the steps that make them."""

import functools
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cls.batch import Documents
from stream_cls.features.counting import TRACE, Counter
from stream_cls.features.negation import NEGATED_NAME
from stream_cls.features.pieces import Rewritten
from stream_cls.features.step import Chunk, Occurrences, Step
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import Kind, Table, Tokens


class Place(msgspec.Struct, frozen=True):
    """The characters from `start` up to `end` of the title, the text or the field that `part` names."""

    part: str
    start: int
    end: int


class Feature(msgspec.Struct, frozen=True):
    """One entry of `Features`, for people."""

    key: int
    kind: str  # A `Kind`, in lower case.
    form: str
    count: float
    scale: float
    places: list[Place]  # Empty for the length and for a rule.


class _Sighting(NamedTuple):
    key: int
    kind: int
    form: str
    start: int  # In bytes.
    end: int


def describe(
    parts: Sequence[tuple[str, Rewritten]],
    tokeniser: Tokeniser,
    steps: Sequence[Step],
    counter: Counter,
) -> list[Feature]:
    """Return the features of a document, given the name and the cleaned text of each part."""

    def respelled(start: int, end: int) -> str:
        spelled = tokeniser.spelled(document.data, start, end)
        return functools.reduce(lambda word, step: step.respell(word), steps, spelled)

    document = Documents.of(*([part.text] for _, part in parts))
    tokens = tokeniser.take(document, 0, np.empty(1, np.bool_))
    chunk = Chunk(document, tokens, Occurrences(), np.full(1, -1, np.int32))
    names = {key: tokeniser.spelled(tokens.data, start, end) for key, start, end in _spans(tokens)}
    sightings = []
    for step in steps:
        earlier = chunk.found.size
        step.apply(chunk)
        for key, start, end in _spans(tokens):
            if key not in names:
                names[key] = step.name_token(key, respelled(start, end), names)
        for key, kind, start, end, detail in chunk.found.since(earlier)[
            ["key", "kind", "start", "end", "detail"]
        ].tolist():
            form = step.name_feature(detail, tokeniser.spelled(tokens.data, start, end), document)
            sightings.append(_Sighting(key, kind, form, start, end))

    offsets, trace = np.zeros(2, np.int64), np.empty(counter.most_ngrams(tokens.passages.item(-1), 2), TRACE)
    traced = counter.count(tokens, chunk.found.by_document(), offsets, trace)
    sightings += _name_ngrams(trace[:traced], tokens, names, respelled, tokeniser.prefix_letters)

    by_key = defaultdict(list)
    for sighting in sightings:
        by_key[sighting.key].append(sighting)
    places = _places(document, parts, sightings)
    keys, counts, scales = counter.finish(offsets.item(1))
    return [
        Feature(
            key,
            Kind(by_key[key][0].kind).name.lower(),
            unicodedata.normalize("NFC", by_key[key][0].form),
            float(str(count)),  # 0.7, and not the 0.699999988 that it is in 32 bits.
            float(str(scale)),
            [places[each.start, each.end] for each in by_key[key] if each.start < each.end],
        )
        for key, count, scale in zip(keys.tolist(), counts, scales, strict=True)
    ]


def _spans(tokens: Tokens) -> list[tuple[int, int, int]]:
    spans = tokens.items[["key", "start", "end"]]
    return [span for first, last in tokens.passages.tolist() for span in spans[first:last].tolist()]


def _name_ngrams(
    trace: Table,
    tokens: Tokens,
    names: dict[int, str],
    spelled: Callable[[int, int], str],
    prefix_letters: int,
) -> Iterable[_Sighting]:
    items = tokens.items[["key", "start", "end", "negated"]][: tokens.passages.item(-1)].tolist()
    passages = tokens.passages.tolist()
    for key, kind, passage, first, last in trace.tolist():
        lowest, limit = passages[passage]
        inside = items[lowest + max(first, 0) : min(lowest + last + 1, limit)]
        (_, start, _, negated), (_, _, end, _) = inside[0], inside[-1]
        if kind == Kind.PREFIX:
            letters = _first_letters(spelled(start, end), prefix_letters)
            form = f"{NEGATED_NAME * negated}{letters}-"
        else:
            words = [names[item[0]] for item in inside]
            form = " ".join(["<start>"] * (first < 0) + words + ["<end>"] * (lowest + last == limit))
        yield _Sighting(key, kind, form, start, end)


def _first_letters(spelled: str, letters: int) -> str:
    starts = [at for at, each in enumerate(spelled) if at == 0 or not unicodedata.combining(each)]
    return spelled[: starts[letters]] if len(starts) > letters else spelled


def _places(
    document: Documents, parts: Sequence[tuple[str, Rewritten]], sightings: Iterable[_Sighting]
) -> dict[tuple[int, int], Place]:
    """Turn spans of bytes into places among the characters that were sent."""
    spans = np.array(
        [(each.start, each.end) for each in sightings if each.start < each.end], np.int64
    ).reshape(-1, 2)
    characters_before = np.concatenate([[0], np.cumsum(document.data & 0xC0 != 0x80)])
    owners, places = document.ends[0].searchsorted(spans[:, 1]), {}
    for p, (name, part) in enumerate(parts):
        own = spans[owners == p]
        edges = characters_before[own] - characters_before[document.starts[0, p]] - [0, 1]
        starts, ends = part.origins()  # A link's target is read after text that it comes before.
        for (start, end), *origin in zip(
            own.tolist(), starts[edges].min(axis=1).tolist(), ends[edges].max(axis=1).tolist(), strict=True
        ):
            places[start, end] = Place(name, *origin)
    return places
