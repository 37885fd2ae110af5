"""Turns texts into embeddings, and makes sure that the encoder is the one that a model learned with."""

import msgspec
import numpy as np

from stream_cls.batch import TEXT, TITLE, Documents, Doubles, Flags, Snapshot
from stream_cls.encoder.reference import TEXTS
from stream_cls.errors import SettingsError
from stream_cls.features import Cleaner
from stream_cls.settings import Settings

_DEFAULT_MAX_TOKENS = 512  # Attention takes memory with the square of the length: gigabytes at 8,192.
_DESCRIPTION_WORTH = 10  # The labels at which a description counts half.
_LEAST_LENGTH = 1e-4  # Nearer to the centre than this, the direction would be rounding.
_MUST_MATCH = {
    "sha256": "the network's SHA-256",
    "weights_sha256": "the external weights' SHA-256",
    "tokeniser_sha256": "the tokeniser's SHA-256",
    "pooling": "the pooling",
    "max_tokens": "the length limit",
    "prefix": "encoder.prefix",
}


class Embedder:
    """An embedding is a few unit vectors end to end, whose `sizes` are listed: see `Network.embed`.

    Each is taken from the `centre` of many texts, since some encoders put all texts in one narrow cone.
    For a `linear` head it is the model's own vector alone, and is not centred.
    """

    def __init__(
        self,
        settings: Settings,
        stored: Snapshot | None = None,
        centre: Doubles | None = None,
        *,
        linear: bool = False,
    ) -> None:
        try:
            from stream_cls.encoder.files import ModelFiles
            from stream_cls.encoder.network import open_network
        except ModuleNotFoundError as error:
            raise SettingsError(
                f"features.encoder needs {error.name}: pip install '.[encoder]' in a clone of stream-cls"
            ) from None
        name, own = settings.features.encoder, settings.encoder
        known = stored if stored and stored["name"] == name else {"revision": "", "file": ""}
        files = ModelFiles(name, own.revision or known["revision"], own.file or known["file"])
        if not own.max_tokens:
            learned_with = stored["max_tokens"] if stored else 0
            own = msgspec.structs.replace(own, max_tokens=max(_DEFAULT_MAX_TOKENS, learned_with))
        if not own.prefix:
            own = msgspec.structs.replace(own, prefix=stored["prefix"] if stored else files.prompt())
        self._network, self._prefix = open_network(files, own, inner_layers=not linear), own.prefix
        self.sizes, self._cleaner = self._network.sizes, Cleaner(settings.features)
        self.identity: Snapshot = {
            "name": name,
            "revision": files.revision,
            "file": files.file,
            "sha256": files.network_sha256,
            "weights_sha256": files.weights_sha256,
            "tokeniser_sha256": files.tokeniser_sha256,
            "pooling": self._network.pooling or "its own",
            "max_tokens": self._network.max_tokens,
            "prefix": own.prefix,
        }
        if stored:
            self._refuse_another(stored)
        self._linear = linear
        if not linear:
            self.centre: Doubles = (
                np.mean([self._uncentred(text) for text in TEXTS], axis=0) if centre is None else centre
            )

    def text(self, text: str) -> Doubles:
        if self._linear:
            return self._uncentred(text)
        offset = self._uncentred(text) - self.centre
        lengths = np.sqrt(np.add.reduceat(np.square(offset), np.cumsum([0, *self.sizes[:-1]])))
        embedding: Doubles = offset / np.repeat(np.maximum(lengths, _LEAST_LENGTH), self.sizes)
        return embedding

    def document(self, documents: Documents, i: int) -> Doubles:
        parts = (self._cleaner.rewritten(documents.part(i, part), part).text for part in (TITLE, TEXT))
        return self.text("\n".join(filter(None, parts)))

    def _uncentred(self, text: str) -> Doubles:
        return np.concatenate(self._network.embed(self._prefix + text), dtype=float)

    def _refuse_another(self, stored: Snapshot) -> None:
        changes = [
            f"{what} is {self.identity[key]!r} but was {stored[key]!r}"
            for key, what in _MUST_MATCH.items()
            if key in stored and self.identity[key] != stored[key]
        ]
        if changes:
            revision = f" at revision {stored['revision']}" if stored["revision"] else ""
            raise SettingsError(
                f"features.encoder: the stored model learned with another encoder: {'; '.join(changes)}. "
                f"Restore {stored['file']} of {stored['name']}{revision}, "
                "make the model again with stream-cls rebuild, or try the new encoder as a shadow"
            )


class Descriptions:
    """Cold start: how like each class's description a document is.

    It holds nothing that was learned, so descriptions may be added or reworded at any restart.
    """

    def __init__(self, embedder: Embedder, by_column: dict[int, str], classes: int) -> None:
        self.described: Flags = np.isin(np.arange(classes), list(by_column))
        # The empty text is one more rival, so that a lone description has something to beat.
        texts = [*(by_column[c] for c in sorted(by_column)), ""]
        self._own = slice(embedder.sizes[0])
        self._vectors = np.array([embedder.text(text)[self._own] for text in texts])

    def scores(self, embedding: Doubles, labels: Doubles) -> Doubles:
        """(cos[c] - mean cos) · 10 / (10 + labels[c]), and 0 for a class without a description."""
        cosines, scores = (self._vectors * embedding[self._own]).sum(axis=1), np.zeros(len(self.described))
        scores[self.described] = cosines[:-1] - cosines.mean()
        return scores * _DESCRIPTION_WORTH / (_DESCRIPTION_WORTH + labels)
