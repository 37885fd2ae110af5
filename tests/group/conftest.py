from tests.kafka.conftest import library

__all__ = ["library"]
