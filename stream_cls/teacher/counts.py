"""What a worker tells about its teacher."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum


class Failure(StrEnum):
    """Why a call gave no label."""

    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    RATE_LIMITED = "rate_limited"  # 429.
    SERVER_ERROR = "server_error"  # 5xx.
    REJECTED = "rejected"  # Any other status.
    REFUSED = "refused"  # The language model declined to answer.
    INVALID = "invalid"  # The reply names no known class.


@dataclass
class TeacherCounts:
    """Since this process started. The worker writes them, and any thread may read them."""

    documents: int = 0  # Unlabelled ones, which could have been asked about.
    calls: int = 0
    replies: int = 0  # Calls that gave a label.
    agreed: int = 0  # Replies that were the model's own answer.
    reused: int = 0  # Documents that were answered from a stored reply, without a call.
    prompt_tokens: int = 0  # As the server counts them, like the next.
    completion_tokens: int = 0
    failures: Counter[Failure] = field(default_factory=lambda: Counter(dict.fromkeys(Failure, 0)))
    paused: str | None = None  # Why no calls are made now, if so.

    @property
    def agreement(self) -> float | None:
        return self.agreed / self.replies if self.replies else None
