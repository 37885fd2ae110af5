"""A model as its kernels see it."""

from typing import NamedTuple

from stream_cls.batch import Doubles, Int32s
from stream_cls.models.arrays import Columns
from stream_cls.models.gradient_history import GradientHistory
from stream_cls.models.hyperparameters import Hyperparameters
from stream_cls.models.runs import TableArrays
from stream_cls.models.screening import Screening


class ModelState(NamedTuple):
    params: Hyperparameters
    table: TableArrays
    columns: Columns
    totals: Doubles
    mixture: Doubles
    pending: Int32s  # The rows that the mini-batch has touched.
    history: GradientHistory
    screening: Screening
