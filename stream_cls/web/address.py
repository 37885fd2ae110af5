"""Where the server listens."""

import os
import socket

from stream_cls.errors import SettingsError


def listen(address: str) -> socket.socket:
    """Open HOST:PORT, where an IPv6 host is in brackets and port 0 means any free one."""
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 1 << 16):
        raise SettingsError(f"--http takes HOST:PORT, such as 127.0.0.1:9640, not {address!r}")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        listener = socket.create_server((host_of(address), int(port)), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise SettingsError(f"cannot listen on {address}: {cause}. Give --http another address") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def host_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"
