"""Lets a program compile all its kernels at once, when it finds the first one missing."""

from collections.abc import Callable

hooks: list[Callable[[], None]] = []
"""The last is removed and called before a kernel is compiled into a new folder of the cache."""
