"""How a document is written, whatever it says: its capitals and its length."""

import numpy as np

from stream_cls.batch import Documents
from stream_cls.compiled import kernel
from stream_cls.features.characters import CAPITAL, Characters, decode
from stream_cls.features.intrinsics import signed
from stream_cls.features.spelling import chain
from stream_cls.features.step import Chunk, Step, occur
from stream_cls.features.tokens import WORD, Kind, Table, Tokens, is_wordlike, named_key
from stream_cls.features.upweighting import sentence_end

_CAPITAL = named_key("capital")
_LENGTHS = np.array([named_key(f"length {bits}") for bits in range(32)], np.uint64)


class Capitals(Step):
    """Each capitalised word that does not start its sentence: `Apple` beside `apple`."""

    def __init__(self, characters: Characters) -> None:
        self._characters = characters

    def apply(self, chunk: Chunk) -> None:
        room = chunk.found.room(chunk.tokens.passages.item(-1))
        chunk.found.size += _find_capitals(chunk.tokens, self._characters, room)

    def name_feature(self, detail: int, spelled: str, documents: Documents) -> str:
        return spelled[:1].upper() + spelled[1:]


class Length(Step):
    """One feature for each value of floor(log2(tokens))."""

    def apply(self, chunk: Chunk) -> None:
        tokens = np.diff(chunk.tokens.passages).reshape(-1, 2).sum(axis=1)
        documents = np.flatnonzero(tokens)
        powers = np.frexp(tokens[documents])[1].astype(np.int64) - 1
        chunk.found.add(Kind.LENGTH, documents, _LENGTHS[powers], powers)

    def name_feature(self, detail: int, spelled: str, documents: Documents) -> str:
        return f"{1 << detail} to {(2 << detail) - 1} tokens" if detail else "1 token"


@kernel
def _find_capitals(tokens: Tokens, characters: Characters, found: Table) -> int:
    data, items, passages = tokens
    count = 0
    for p in range(len(passages)):
        t, last = signed(passages[p, 0]), signed(passages[p, 1])
        while t < last:
            end, begun = sentence_end(tokens, t, last), False
            for token in items[t:end]:
                code, _size = decode(data, token["start"], token["end"])
                if begun and token["kind"] == WORD and characters.table[code] & CAPITAL:
                    occur(found[count], Kind.CAPITAL, chain(_CAPITAL, token["key"]), p, token, signed(0))
                    count += 1
                begun |= is_wordlike(token)
            t = end
    return count
