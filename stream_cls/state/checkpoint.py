"""What a checkpoint holds. `checkpoint_file` has the bytes, and each part reads its own snapshot."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from stream_cls.batch import Snapshot
from stream_cls.settings import Settings
from stream_cls.settings.stored import Tree, recall, stored_settings, stream_values

_OF_REPLICA = ("group", "numbering", "rejected", "replies")
_ABOUT_DOCUMENTS = ("reviews", "rejected", "replies")
_AGE_IN_FORMAT_1 = 30.0


class LastCommit(msgspec.Struct, frozen=True):
    """From topic to topic: the last commit that a checkpoint includes."""

    group: str
    state_id: str
    number: int = 0
    metadata: str = msgspec.field(default="", name="note")


class Undo(msgspec.Struct, frozen=True):
    """The state from before a file's unfinished last line, as `worker/last_line.py` describes."""

    join: Snapshot
    fingerprint: str


@dataclass
class Checkpoint:
    learner: Snapshot
    join: Snapshot | None = None  # A group keeps its documents in Kafka, and a `Classifier` has none.
    clean: bool = True  # The worker stopped here, with nothing left to replay.
    settings: Tree = field(default_factory=dict)  # Those that a replay must use, or that are remembered.
    positions: dict[str, Any] = field(default_factory=dict)  # In the source and the sinks.
    commit: LastCommit | None = None
    undo: Undo | None = None
    replica: Snapshot | None = None  # In a group: where the model stands in the examples topic.
    classifier: Snapshot | None = None
    blocks: int = 0  # Of the examples log, that were ever written.
    request: str = ""  # The last of an operator's that was carried out.
    reviews: Snapshot | None = None
    label_input: str = ""  # The one by whose mapping its worker read requests, for `serve` to do the same.
    budget: Snapshot | None = None  # The teacher's.

    @staticmethod
    def of(stored: Snapshot) -> "Checkpoint":
        replica = {key: stored[key] for key in _OF_REPLICA if key in stored}
        return Checkpoint(
            stored["engine"]["learner"],
            stored["engine"].get("join"),
            stored.get("clean", True),
            stored.get("settings", {}),
            stored.get("positions", {}),
            msgspec.convert(stored.get("commit"), LastCommit | None),
            msgspec.convert(stored.get("undo"), Undo | None),
            replica or None,
            stored.get("classifier"),
            stored.get("blocks", 0),
            stored.get("request", ""),
            stored.get("reviews"),
            stored.get("label_input", ""),
            stored.get("budget"),
        )

    def snapshot(self) -> Snapshot:
        optional = msgspec.to_builtins({"commit": self.commit, "undo": self.undo})
        optional |= {
            "classifier": self.classifier,
            "blocks": self.blocks or None,
            "request": self.request or None,
            "label_input": self.label_input or None,
            "budget": self.budget,
            "reviews": self.reviews,
        }
        return {
            "engine": {name: part for name, part in self.engine.items() if name != "reviews"},
            "clean": self.clean,
            "settings": self.settings,
            "positions": self.positions,
            **{key: value for key, value in optional.items() if value is not None},
            **(self.replica or {}),
        }

    @property
    def engine(self) -> Snapshot:
        """What an `Engine` starts from."""
        parts = {"learner": self.learner, "join": self.join, "reviews": self.reviews}
        return {name: part for name, part in parts.items() if part}

    @property
    def model_version(self) -> int:
        return int(self.learner["version"])

    @property
    def remembered(self) -> Tree:
        """How its events were read and joined."""
        values = stream_values(self.settings)
        if "examples" not in self.settings and values["join"]["max_age_days"] == _AGE_IN_FORMAT_1:
            values["join"]["max_age_days"] = None  # It was stored whether or not it was given.
        return values

    def all_settings(self) -> Settings:
        """Those of the model and of the stream, as they last were."""
        return recall(self.remembered, self.model_settings(everything=True), lambda same: same, quiet=True)

    def model_settings(self, *, everything: bool = False) -> Settings:
        return stored_settings(self.learner, everything=everything)


def detached(snapshot: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Take out of a checkpoint what it says of documents that the model has not learned. Return both parts.

    An erasure leaves the kept models that never learned its documents, so those must hold only the first.
    """
    attachment = {key: snapshot[key] for key in _ABOUT_DOCUMENTS if key in snapshot}
    return {key: value for key, value in snapshot.items() if key not in attachment}, attachment
