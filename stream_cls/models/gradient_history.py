"""The gradients of the latest steps, so that a label can be taken back by the very step that it made.

Today's gradient will not do for that: it is smallest just when a wrong label has been learned well.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cls.batch import Floats, Ints, Snapshot
from stream_cls.compiled import inlined
from stream_cls.models.arrays import Work

LENGTH = 1 << 17
_CLASSES = 3  # Of each step: those with the largest gradients.
_STEP = np.dtype(
    [("serial", "<i8"), ("squares", "<f4"), ("pushes", "<f4", _CLASSES), ("classes", "<i2", _CLASSES)],
    align=True,
)


GradientHistory = NDArray[Any]
"""A ring of steps, by serial number. A push is a class's gradient times its share of the rate."""


def opened(stored: Snapshot | None) -> GradientHistory:
    history = np.zeros(LENGTH, _STEP)
    for name, values in (stored or {}).items():
        history[name][: len(values)] = values
    return history


def snapshot(history: GradientHistory) -> Snapshot:
    used = history[: np.flatnonzero(history["serial"]).max(initial=0) + 1]
    return {name: used[name].copy() for name in _STEP.names or ()}


def remove_class(history: GradientHistory, column: int) -> None:
    """Forget the steps that involved the class, and close up the columns."""
    involved = ((history["classes"] == column) & (history["pushes"] != 0)).any(axis=1)
    history[involved] = 0
    history["classes"] -= history["classes"] > column


def move_classes(history: GradientHistory, moved: Ints) -> None:
    """Turn column c into moved[c]."""
    history["classes"] = np.where(history["pushes"] != 0, moved[history["classes"]], 0)


@inlined
def note(history: GradientHistory, serial: int, work: Work, active: int, squares: float, rate: float) -> None:
    step = history[serial & (LENGTH - 1)]
    step["serial"], step["squares"] = serial, squares
    pushes: Floats = step["pushes"]
    for k in range(_CLASSES):
        pushes[k] = step["classes"][k] = 0
    for c in work.active[:active]:
        push, weakest = work.gradient[c] * work.rates[c] / rate, 0
        for k in range(1, _CLASSES):
            weakest = k if abs(pushes[k]) < abs(pushes[weakest]) else weakest
        if abs(push) > abs(pushes[weakest]):
            pushes[weakest], step["classes"][weakest] = push, c


@inlined
def holds(history: GradientHistory, serial: int) -> bool:
    return bool(history[serial & (LENGTH - 1)]["serial"] == serial)


@inlined
def reverse(
    history: GradientHistory, serial: int, since: Ints, share: float, rate: float, work: Work
) -> tuple[int, float]:
    """Set up the opposite of what is left of a step. Return its number of classes, and -‖g‖²."""
    step, active = history[serial & (LENGTH - 1)], 0
    for column in range(len(work.gradient)):
        work.gradient[column] = 0
    for k in range(_CLASSES):
        c = step["classes"][k]
        if step["pushes"][k] != 0 and since[c] <= serial:
            work.active[active], work.gradient[c], work.rates[c] = c, -share * step["pushes"][k], rate
            active += 1
    return active, -share * step["squares"]
