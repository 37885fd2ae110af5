"""A model as its kernels see it."""

from typing import NamedTuple

from stream_cls.batch import Doubles, Floats, Int32s
from stream_cls.models.arrays import Columns
from stream_cls.models.guard import Guard
from stream_cls.models.recipe import Recipe
from stream_cls.models.table import Layout
from stream_cls.models.trail import Trail


class Core(NamedTuple):
    recipe: Recipe
    layout: Layout
    cells: Floats
    clocks: Doubles  # The same memory as the cells.
    columns: Columns
    totals: Doubles
    mixture: Doubles
    pending: Int32s  # The rows that the mini-batch has touched.
    trail: Trail
    guard: Guard
