"""Run a command beside a real peer and the mock model, all cut off from the machine.

`run` starts this file again inside the namespaces, where the mock model has to live.
"""

import json
import os
import ssl
import subprocess
import sys
import types
from pathlib import Path

import trustme

from benchmarks import peers
from support.mock_llm import MockLLM


def run(user, name, turns, command, env=None, hosted=False):
    """Returns .returncode, .stdout, .stderr, .requests (bodies) and .survivors (command lines).

    A `hosted` model has a name and speaks TLS, so a confined peer needs the proxy to reach it.
    """
    temporary = user.home.parent / "tmp"
    temporary.mkdir(exist_ok=True)
    path = f"{peers.install(name)}:{user.env['PATH']}"
    env = user.env | {"PATH": path, "TMPDIR": str(temporary)} | (env or {})
    tests = Path(__file__).parents[1]
    done = subprocess.run(
        peers.isolated([sys.executable, "-m", __name__], {"PYTHONPATH": f"{tests}:{tests.parent}"}),
        input=json.dumps([name, turns, command, env, hosted]),
        cwd=user.project,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return types.SimpleNamespace(**json.loads(done.stdout))


class _Hosted(MockLLM):
    """At a second address of the enclosure's loopback device, which its own hosts file names."""

    NAME, ADDRESS = "llm.test", "10.9.9.9"

    def server_bind(self):
        self.server_address = self.ADDRESS, 443
        super().server_bind()

    @classmethod
    def make_known(cls, folder):
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{cls.ADDRESS} {cls.NAME}\n")
        system = {"env": {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, "check": True}
        subprocess.run(["ip", "address", "add", f"{cls.ADDRESS}/32", "dev", "lo"], **system)
        subprocess.run(["mount", "--bind", folder / "hosts", "/etc/hosts"], **system)

    def speak_tls(self, folder):
        """Returns the variables that have clients trust it."""
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(self.NAME).configure_cert(context)
        authority.cert_pem.write_to_path(roots := str(folder / "ca.pem"))
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://{self.NAME}"
        return dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), roots)


def _inside(name, turns, command, env, hosted):
    if hosted:
        _Hosted.make_known(Path(env["TMPDIR"]))
    server = (_Hosted if hosted else MockLLM)(
        turns, side_no_tools=name.startswith("opencode"), rules=["calls_paired"]
    )
    if hosted:
        env |= server.speak_tls(Path(env["TMPDIR"]))
    with server:
        env = peers.configure(name, Path(env["HOME"]), server.url) | env
        pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(command, env=env, **pipes)
        others = {int(pid) for pid in os.listdir("/proc") if pid.isdigit()} - {1, os.getpid()}
        survivors = [Path(f"/proc/{pid}/cmdline").read_text() for pid in others]
        return {
            "returncode": done.returncode,
            "stdout": done.stdout,
            "stderr": done.stderr,
            "requests": [request.body for request in server.requests if request.kind == "turn"],
            "survivors": list(filter(None, survivors)),
        }


if __name__ == "__main__":
    print(json.dumps(_inside(*json.load(sys.stdin))))
