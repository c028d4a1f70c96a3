"""A checkpoint with random weights, small enough to convert and serve at once, and a hub for it."""

import hashlib
import json
import string
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np

REVISION = "1" * 40
TOOL_TEMPLATE = """{% for t in tools or [] %}{{ t | tojson }}{% endfor %}
{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + (m.content or '') }}
{%- for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}{{ '<|im_end|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""
_WIDTH = 32


def checkpoint(vocabulary=49152, **config):
    """The files of a one-layer SmolLM2, whose tokens are the 256 bytes and some padding."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, visible), *map(chr, range(256, 512 - len(visible)))]
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokens = [*special, *letters, "ab"]
    tokens += [f"~{number}~" for number in range(len(tokens), vocabulary)]
    tokenizer = {
        "model": {"vocab": {text: id for id, text in enumerate(tokens)}, "merges": ["a b"]},
        "added_tokens": [{"id": i, "content": t, "special": True} for i, t in enumerate(special)],
    }
    config = {
        "model_type": "llama",
        "torch_dtype": "bfloat16",
        "vocab_size": vocabulary,
        "hidden_size": _WIDTH,
        "intermediate_size": _WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000,
        "bos_token_id": 1,
        "eos_token_id": 2,
    } | config
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": _safetensors(vocabulary),
    }


def printable_tokens():
    """The ids of the tokens that are one ASCII character, by that character."""
    ids = {chr(code): code - 30 for code in range(33, 127)} | {"\n": 201, " ": 223}
    return {char: id for char, id in ids.items() if char in string.printable}


def _safetensors(vocabulary):
    shapes = {"embed_tokens": (vocabulary, _WIDTH), "norm": (_WIDTH,)}
    shapes |= {f"layers.0.{name}_layernorm": (_WIDTH,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (_WIDTH, _WIDTH) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (_WIDTH, _WIDTH) for name in ("gate", "up", "down")}
    random, header, data = np.random.default_rng(1), {}, b""
    for name, shape in shapes.items():
        values = random.standard_normal(shape, np.float32) / 10
        halves = (values.view(np.uint32) >> 16).astype(np.uint16).tobytes()
        span = [len(data), len(data) + len(halves)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": span}
        data += halves
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data


class Hub(ThreadingHTTPServer):
    """Serves `repositories` as Hugging Face does. With `stall`, weights stop halfway."""

    daemon_threads = True

    def __init__(self, repositories):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories, self.requests, self.stall = repositories, [], False
        self.stalled, self.released = threading.Event(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exc_info):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append(f"{self.command} {self.path}")
        address = urlsplit(self.path).path  # a proxy is sent whole URLs
        path = address.removeprefix("/api/models")
        owner, name, *rest = [*path[1:].split("/", 4), ""][:5]
        files = hub.repositories.get(f"{owner}/{name}", {})
        if files and address.startswith("/api/"):
            siblings = [{"rfilename": file} for file in files]
            body = json.dumps({"id": name, "sha": REVISION, "siblings": siblings}).encode()
        else:
            body = files.get(rest[-1]) if rest else None
        self.send_response(404 if body is None else 200)
        body = body or b""
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        if self.command == "GET" and hub.stall and path.endswith(".safetensors"):
            self.wfile.write(body[: len(body) // 2])
            hub.stalled.set()
            hub.released.wait()
        elif self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


def converted(folder, template=None, **config):
    from elelem.local.convert import _CHAT, _FAMILIES, convert

    for name, content in checkpoint(vocabulary=288, **config).items():
        (folder / name).write_bytes(content)
    with (
        patch.dict(_FAMILIES, {("llama", 288): _FAMILIES["llama", 49152]}),
        patch("elelem.local.convert._CHAT", template or _CHAT),
    ):
        convert(folder, folder / "tiny.gguf", lambda fraction: None)
    return folder / "tiny.gguf"
