"""A model as its kernels see it."""

from typing import NamedTuple

from stream_cls.batch import Doubles, Floats, Int32s
from stream_cls.models.arrays import Columns
from stream_cls.models.gradient_history import GradientHistory
from stream_cls.models.hyperparameters import Hyperparameters
from stream_cls.models.screening import Screening
from stream_cls.models.table import Layout


class ModelState(NamedTuple):
    params: Hyperparameters
    layout: Layout
    cells: Floats
    clocks: Doubles  # The same memory as the cells.
    columns: Columns
    totals: Doubles
    mixture: Doubles
    pending: Int32s  # The rows that the mini-batch has touched.
    history: GradientHistory
    screening: Screening
