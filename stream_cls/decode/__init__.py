"""Turns undecoded records into events, and says what is wrong with the rest."""

from stream_cls.decode.decoder import Decoder
from stream_cls.decode.registry import RegistryDown

__all__ = ["Decoder", "RegistryDown"]
