"""The worker's HTTP side: Prometheus metrics, probes, the API and the live page."""

from stream_cls.web.server import serve

__all__ = ["serve"]
