"""An OAuth server on loopback that knows the client credentials grant."""

import base64
import json
import ssl
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus


def jwt(**claims):
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return b".".join(part.rstrip(b"=") for part in parts).decode() + "."


class TokenServer(ThreadingHTTPServer):
    def __init__(self, secret, seconds=3600, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.client, self.secret, self.seconds = f"client:{uuid.uuid4()}", secret, seconds
        self.forms, self.issued = [], {}  # Each token, with its expiry.
        self.reply = None  # A status and a body to give instead.
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}/token"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, client, secret, form):
        self.forms.append(form)
        if self.reply:
            return self.reply
        if (client, secret, form["grant_type"]) != (self.client, self.secret, "client_credentials"):
            return 401, {"error": "invalid_client", "error_description": f"{secret} is not the secret"}
        expires = time.time() + self.seconds
        token = jwt(sub="ann", exp=expires, scope=form.get("scope", "").split())
        self.issued[token] = expires
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.seconds}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        basic = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        status, body = self.server.answer(*map(unquote_plus, basic.split(":")), form)
        self.send_response(status)
        self.send_header("Location", self.server.url)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
