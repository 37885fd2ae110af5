"""A real S3-compatible server, MinIO, on loopback with dummy credentials."""

import contextlib
import os
import subprocess
import urllib.request

import fsspec

from tests.programs import eventually, free_address

KEY, SECRET = "dummy-key", "dummy-secret"
_OFFLINE = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}


class ObjectStore:
    def __init__(self, folder):
        self.folder, self.address = folder, free_address()
        self.endpoint = f"http://{self.address}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = ["minio", "server", "--quiet", "--address", self.address, str(self.folder / "data")]
        variables = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **_OFFLINE}
        variables |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        self._server = subprocess.Popen(command, env=variables)
        eventually(self._is_ready)

    def kill(self):
        self._server.kill()
        self._server.wait()

    def files(self):
        """Return a client that shares no cache with the product's."""
        options = {"skip_instance_cache": True, "use_listings_cache": False}
        return fsspec.filesystem("s3", key=KEY, secret=SECRET, endpoint_url=self.endpoint, **options)

    def _is_ready(self):
        assert self._server.poll() is None, "MinIO has ended"
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{self.endpoint}/minio/health/cluster"):
            return True
