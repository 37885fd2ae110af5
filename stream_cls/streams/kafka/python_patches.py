"""Faults of kafka-python that its public interface cannot fix. Check them at each upgrade.

Each patch is to one object of ours, so other users of the library in this process see none of them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

_LOOK_UP_MS = 500


def keep_last_reply(network: Any) -> None:
    """The library drops a reply that it reads together with the hang-up, as a refusal to sign in often is.

    Hand over the reply first. The next read meets the hang-up again.
    """
    build = network._manager._build_transport

    async def build_patched(*arguments: Any, **options: Any) -> Any:
        transport = await build(*arguments, **options)
        transport._sock_recv = partial(_reply_first, transport._sock_recv)
        return transport

    network._manager._build_transport = build_patched


def _reply_first(receive: Callable[[], tuple[bytes, Exception | None]]) -> tuple[bytes, Exception | None]:
    data, error = receive()
    return data, None if data else error


def end_abandoned_waits(producer: Any, is_abandoned: Callable[[], bool]) -> None:
    """A call for a transaction waits for ever once its producer is closed, and so would keep its thread."""
    if manager := producer._transaction_manager:
        for name in ("begin_commit", "send_offsets_to_transaction"):
            setattr(manager, name, partial(_interruptible, getattr(manager, name), is_abandoned))


def _interruptible(request: Callable[..., Any], is_abandoned: Callable[[], bool], *arguments: Any) -> Any:
    result = request(*arguments)
    wait = result.wait

    def wait_while_wanted() -> None:
        while not wait(_LOOK_UP_MS):
            if is_abandoned():
                raise TimeoutError

    result.wait = wait_while_wanted
    return result


def never_split_batches(producer: Any) -> None:
    """The library splits a batch that is too large, but then fails its flush with no word of the reason."""
    producer._sender._can_split = lambda batch, error: False
