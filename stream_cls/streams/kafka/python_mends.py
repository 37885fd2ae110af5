"""The faults of kafka-python that its public interface cannot mend. Check them at each upgrade."""

from typing import Any

from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.producer.transaction_manager import TransactionalRequestResult

from stream_cls.streams.kafka.watchdog import abandoned

_LOOK_UP_MS = 500


def keep_last_words() -> None:
    """The library drops a reply that it reads together with the hang-up, as a refusal to sign in often is.

    Hand over the reply first. The next read meets the hang-up again.
    """
    _reply_first(KafkaTCPTransport)
    _reply_first(KafkaSSLTransport)


def _reply_first(transport: Any) -> None:
    receive = transport._sock_recv

    def receive_reply_first(self: Any) -> tuple[bytes, Exception | None]:
        data, error = receive(self)
        return data, None if data else error

    transport._sock_recv = receive_reply_first


def end_abandoned_waits() -> None:
    """A call for a transaction waits for ever once its producer is closed, and so would keep its thread."""
    result: Any = TransactionalRequestResult
    wait = result.wait

    def wait_while_wanted(self: Any, timeout_ms: float | None = None) -> Any:
        while timeout_ms is None and not wait(self, _LOOK_UP_MS):
            if abandoned():
                raise TimeoutError
        return wait(self, timeout_ms)

    result.wait = wait_while_wanted


def never_split_batches(producer: Any) -> None:
    """The library splits a batch that is too large, but then fails its flush with no word of the reason."""
    producer._sender._can_split = lambda batch, error: False
