"""The engine as a river classifier."""

from stream_cls.classifier.estimator import Classifier
from stream_cls.classifier.multi_label import MultiLabelClassifier

__all__ = ["Classifier", "MultiLabelClassifier"]
