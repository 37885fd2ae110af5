"""The part of a schema registry's REST API that its clients use, on loopback."""

import contextlib
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Registry(ThreadingHTTPServer):
    """It keeps each schema as it was given, and checks none for compatibility."""

    def __init__(self, authorization=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.authorization, self.failure = authorization, None
        self.schemas, self.subjects, self.requests = [], {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def failing(self, status=503, body="<h1>No backend</h1>"):
        """A status of 0 hangs up without an answer."""
        self.failure = status, body
        try:
            yield
        finally:
            self.failure = None

    def client(self):
        from confluent_kafka.schema_registry import SchemaRegistryClient

        return SchemaRegistryClient({"url": self.url})

    def answer(self, path, query, body):
        match path, body:
            case ["schemas", "ids", id_], None if 0 < int(id_) <= len(self.schemas):
                return 200, self._described(int(id_), query)
            case ["schemas", "guids", guid], None if 0 < uuid.UUID(guid).int <= len(self.schemas):
                return 200, self._described(uuid.UUID(guid).int, query)
            case ["subjects", subject, "versions", version], None if subject in self.subjects:
                id_ = self.subjects[subject][int(version) - 1]
                return 200, self._described(id_, query) | {"subject": subject, "version": int(version)}
            case ["subjects", subject, *versions], dict():
                body = {name: value for name, value in body.items() if value}
                ids = self.subjects.setdefault(subject, [])
                if versions and body not in self.schemas:
                    self.schemas.append(body)
                id_ = self.schemas.index(body) + 1 if body in self.schemas else None
                if versions and id_ not in ids:
                    ids.append(id_)
                if id_ in ids:
                    own = {"subject": subject, "version": ids.index(id_) + 1}
                    return 200, self._described(id_, {"format": ["serialized"]}) | own
            case ["schemas", "guids", _], None:  # As from one that is older than GUIDs.
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
            case ["associations", *_], None:
                return 200, []
        return 404, {"error_code": 40403, "message": "Schema not found"}

    def _described(self, id_, query):
        schema = self.schemas[id_ - 1] | {"id": id_, "guid": str(uuid.UUID(int=id_))}
        if schema.get("schemaType") == "AVRO":  # The default is left out.
            del schema["schemaType"]
        if schema.get("schemaType") == "PROTOBUF" and query.get("format") != ["serialized"]:
            schema["schema"] = 'syntax = "proto3"; // The source, which only a compiler can use.'
        return schema


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, address = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        registry.requests.append((self.command, address.path))
        if registry.failure:
            status, text = registry.failure
        elif registry.authorization not in (None, self.headers.get("Authorization")):
            status, text = 401, json.dumps({"error_code": 401, "message": "Unauthorized"})
        else:
            path = list(map(unquote, address.path.strip("/").split("/")))
            status, reply = registry.answer(path, parse_qs(address.query), json.loads(body) if body else None)
            text = json.dumps(reply)
        if status:
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
