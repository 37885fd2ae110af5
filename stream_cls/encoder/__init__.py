"""A frozen sentence encoder with an online head, mixed with the word model. Imported only when it is on."""

from stream_cls.encoder.model import EncodedModel

__all__ = ["EncodedModel"]
