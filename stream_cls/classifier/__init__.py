"""The engine as a river classifier."""

from stream_cls.classifier.estimator import Classifier

__all__ = ["Classifier"]
