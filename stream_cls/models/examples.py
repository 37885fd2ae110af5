"""A bounded store of examples, as hashed features and never as text. Kernels add to it, and Python takes."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import NO_CLASS, Features, Flags, Floats, Int32s, Ints, Keys, Snapshot
from stream_cls.compiled import inlined, kernel
from stream_cls.models.arrays import Steps

MOST_LABELS = 16  # Of one example.
_LARGEST_SHARE = 16  # One example may take a sixteenth of the room.
_FEATURES_PER_EXAMPLE = 16
_OF_FEATURES = ("keys", "counts", "scales")
_OF_EXAMPLES = ("targets", "weights", "serials", "groups")


class ExampleStore(NamedTuple):
    """Example i has the features from offsets[i] up to offsets[i + 1]. The oldest comes first."""

    used: Ints  # One number: how many examples there are.
    offsets: Ints
    keys: Keys
    counts: Floats
    scales: Floats
    targets: Int32s
    weights: Floats
    serials: Ints  # 0 for an example that was taken back.
    groups: Int32s  # The class that the store's owner files it under.

    @staticmethod
    def blank(examples: int, features: int, width: int) -> "ExampleStore":
        return ExampleStore(
            np.zeros(1, np.int64),
            np.zeros(examples + 1, np.int64),
            np.zeros(features, np.uint64),
            np.zeros(features, np.float32),
            np.zeros(features, np.float32),
            np.zeros((examples, width), np.int32),
            np.zeros(examples, np.float32),
            np.zeros(examples, np.int64),
            np.zeros(examples, np.int32),
        )

    @staticmethod
    def opened(features: int, multi_label: bool, stored: Snapshot | None) -> "ExampleStore":
        store = ExampleStore.blank(
            features // _FEATURES_PER_EXAMPLE, features, MOST_LABELS if multi_label else 1
        )
        for name, values in (stored or {}).items():
            getattr(store, name)[: len(values)] = values
        return store

    @property
    def size(self) -> int:
        return int(self.used[0])

    @property
    def standing(self) -> Flags:
        return self.serials[: self.size] > 0

    @property
    def lengths(self) -> Ints:
        """The room that each example takes."""
        return np.maximum(np.diff(self.offsets[: self.size + 1]), _FEATURES_PER_EXAMPLE)

    @property
    def features(self) -> Features:
        blank, forced = np.zeros(self.size, np.bool_), np.full(self.size, -1, np.int32)
        return Features(self.offsets[: self.size + 1], self.keys, self.counts, self.scales, blank, forced)

    def take(self, chosen: Ints) -> "ExampleStore":
        """Return a copy of some examples."""
        features = int((self.offsets[chosen + 1] - self.offsets[chosen]).sum())
        result = ExampleStore.blank(len(chosen), features, self.targets.shape[1])
        _copy(self, chosen, result)
        return result

    def steps(self, actions: int) -> Steps:
        targets, weights, serials = (
            self.targets[: self.size],
            self.weights[: self.size],
            self.serials[: self.size],
        )
        return Steps(
            np.full(self.size, actions, np.uint8), targets, weights, targets, weights, serials, serials
        )

    def keep(self, kept: Flags) -> None:
        """Close up in place, and leave nothing of the others."""
        end = self.offsets[self.size]
        _copy(self, np.flatnonzero(kept & self.standing), self)
        self.keys[self.offsets[self.size] : end] = 0

    def move_classes(self, moved: Ints) -> None:
        """Turn column c into moved[c]. An example whose only class goes to `NO_CLASS` is dropped."""
        lookup, size = np.append(moved, NO_CLASS), self.size
        targets, labelled = lookup[self.targets[:size]], self.targets[:size, 0] != NO_CLASS
        targets = np.sort(targets, axis=1)[:, ::-1]
        targets[:, 1:][targets[:, 1:] == targets[:, :-1]] = NO_CLASS
        self.targets[:size] = np.sort(targets, axis=1)[:, ::-1]
        self.groups[:size] = np.maximum(lookup[self.groups[:size]], 0)
        self.keep(~labelled | (self.targets[:size, 0] != NO_CLASS))

    def snapshot(self) -> Snapshot:
        return {
            "used": self.used,
            "offsets": self.offsets[: self.size + 1],
            **{name: getattr(self, name)[: self.offsets[self.size]] for name in _OF_FEATURES},
            **{name: getattr(self, name)[: self.size] for name in _OF_EXAMPLES},
        }


@inlined
def is_full(store: ExampleStore) -> bool:
    """Whether the largest example might not fit."""
    room = len(store.keys) - store.offsets[store.used[0]]
    return bool(store.used[0] == len(store.serials) or room < len(store.keys) // _LARGEST_SHARE)


@inlined
def add(
    store: ExampleStore, features: Features, i: int, targets: Int32s, weight: float, serial: int, group: int
) -> bool:
    """Store document i, unless it is too large or there is no room. Return whether it was stored."""
    n, first, size = store.used[0], features.offsets[i], features.offsets[i + 1] - features.offsets[i]
    if is_full(store) or size > len(store.keys) // _LARGEST_SHARE or len(targets) > store.targets.shape[1]:
        return False
    at = store.offsets[n]
    for j in range(size):
        store.keys[at + j], store.counts[at + j] = features.keys[first + j], features.counts[first + j]
        store.scales[at + j] = features.scales[first + j]
    for k in range(store.targets.shape[1]):
        store.targets[n, k] = targets[k] if k < len(targets) else NO_CLASS
    store.weights[n], store.serials[n], store.groups[n] = weight, serial, group
    store.used[0], store.offsets[n + 1] = n + 1, at + size
    return True


@inlined
def remove(store: ExampleStore, serial: int) -> None:
    for n in range(store.used[0]):
        if store.serials[n] == serial:
            store.serials[n] = 0
            for j in range(store.offsets[n], store.offsets[n + 1]):
                store.keys[j] = 0


@kernel
def add_first(store: ExampleStore, features: Features, targets: Int32s, weight: float, serial: int) -> None:
    add(store, features, 0, targets, weight, serial, 0)


@kernel
def _copy(source: ExampleStore, chosen: Ints, target: ExampleStore) -> None:
    """The two may be one store, if `chosen` rises."""
    at = 0
    for n, old in enumerate(chosen):
        for j in range(source.offsets[old], source.offsets[old + 1]):
            target.keys[at], target.counts[at] = source.keys[j], source.counts[j]
            target.scales[at] = source.scales[j]
            at += 1
        for k in range(source.targets.shape[1]):
            target.targets[n, k] = source.targets[old, k]
        target.weights[n], target.serials[n] = source.weights[old], source.serials[old]
        target.groups[n], target.offsets[n + 1] = source.groups[old], at
    target.used[0] = len(chosen)
