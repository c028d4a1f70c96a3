"""A loopback stand-in for the clouds, which checks each vendor's sign-in without its library."""

import base64
import hashlib
import hmac
import json
import re
import ssl
import struct
import threading
from binascii import crc32
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding

from support.wire import chunk, sse

AWS_ID, AWS_SECRET = "made-up-id", "made/up+Secret0123456789abcdefABCDEF"
CLIENT_SECRET = "made~up~client~secret"
MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "served"}
MESSAGE |= {"usage": {"input_tokens": 3, "output_tokens": 1}}
EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"content": []}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "hé"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
    {"type": "message_stop"},
]
FRAMED = {"content-type": "application/vnd.amazon.eventstream"}


def frame(payload, **headers):
    head = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        head += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(data), len(head))
    whole = prelude + struct.pack(">I", crc32(prelude)) + head + data
    return whole + struct.pack(">I", crc32(whole))


def frames(events):
    payloads = ({"bytes": base64.b64encode(json.dumps(each).encode()).decode()} for each in events)
    return b"".join(frame(each, message_type="event", event_type="chunk") for each in payloads)


def is_signed(request):
    """Signature Version 4, in which the path is quoted a second time."""
    pattern = r"AWS4-HMAC-SHA256 Credential=[^/]+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    lines = [f"{name}:{request.headers[name]}" for name in names.split(";")]
    digest = hashlib.sha256(request.data).hexdigest()
    canonical = "\n".join(["POST", quote(request.path), "", *lines, "", names, digest])
    key = f"AWS4{AWS_SECRET}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    hashed = hashlib.sha256(canonical.encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, hashed])
    is_whole = "host" in names and scope.endswith("/bedrock/aws4_request")
    return is_whole and hmac.digest(key, text.encode(), "sha256").hex() == signature


class MockCloud(ThreadingHTTPServer):
    """`script` holds (status, headers, body) for the next requests to a model."""

    def __init__(self, authority=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http{'s' if authority else ''}://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.sign_ins, self.tokens = [], [], [], []
        self.lifetime, self.public_key = 3600, None
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        if "openid-configuration" in request.path:
            base = f"{self.url}/tenant/oauth2/v2.0"
            ends = {
                "authorization_endpoint": f"{base}/authorize",
                "token_endpoint": f"{base}/token",
            }
            return 200, {}, ends | {"issuer": f"{self.url}/tenant/v2.0"}
        if request.path.endswith("/token"):
            return self._token(dict(parse_qsl(request.data.decode())))
        request.body = json.loads(request.data)
        self.requests.append(request)
        if request.headers.get("authorization", "").startswith("AWS4") and not is_signed(request):
            return 403, {}, {"message": "The signature does not match"}
        if self.script:
            return self.script.pop(0)
        events = {"content-type": "text/event-stream"}
        if request.path.endswith("/invoke-with-response-stream"):
            return 200, FRAMED, frames(EVENTS)
        if request.path.endswith(":streamRawPredict"):
            return 200, events, sse(*EVENTS).encode()
        if request.path.endswith("/chat/completions"):
            return 200, events, sse(chunk(content="hé"), chunk("stop"), "[DONE]").encode()
        content = [{"type": "text", "text": "hé"}]
        return 200, {}, MESSAGE | {"content": content, "stop_reason": "end_turn"}

    def _token(self, form):
        if "assertion" in form:
            head, claims, signature = form["assertion"].split(".")
            signed = f"{head}.{claims}".encode()
            self.public_key.verify(_decoded(signature), signed, padding.PKCS1v15(), hashes.SHA256())
            form |= json.loads(_decoded(claims))
        elif form["client_secret"] != CLIENT_SECRET:
            said = f"The secret {form['client_secret']} is wrong"
            return 401, {}, {"error": "invalid_client", "error_description": said}
        self.sign_ins.append(form)
        self.tokens.append(token := f"made-up-token-{len(self.tokens)}")
        return 200, {}, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}


def _decoded(text):
    return base64.urlsafe_b64decode(text + "==")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args): ...

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = SimpleNamespace(path=self.path, headers=headers, data=data)
        status, headers, body = self.server.answer(request)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": str(len(body))}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST
