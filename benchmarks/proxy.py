"""What the sandbox's proxy carries, and what a connection through it costs, on each back end."""

import argparse
import asyncio
import os
import socket
import sys
import tempfile
import threading

from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell

TARGET = 200  # MB/s
CONNECTIONS = 500
CLIENT = """
import binascii, os, socket, sys, time
way, port, size, count = sys.argv[1], *map(int, sys.argv[2:])
login, _, proxy = os.environ["https_proxy"][7:].partition("@")
field = "Proxy-Authorization: Basic " + binascii.b2a_base64(login.encode()).decode().strip()
request, buffer = f"GET /{size} HTTP/1.1\\r\\n\\r\\n", bytearray(1 << 20)
request = {
    "tunnel": f"CONNECT 127.0.0.1:{port} HTTP/1.1\\r\\n{field}\\r\\n\\r\\n{request}",
    "plain": f"GET http://127.0.0.1:{port}/{size} HTTP/1.1\\r\\n{field}\\r\\n\\r\\n",
}[way]
start = time.perf_counter()
for _ in range(count):
    with socket.create_connection(("127.0.0.1", int(proxy.partition(":")[2]))) as near:
        near.sendall(request.encode())
        got = 0
        while more := near.recv_into(buffer):
            got += more
        assert got > size and (size or b"403" not in buffer[:20])
print(time.perf_counter() - start)
"""


def serve(listener):
    """Answers `GET /N` with N bytes."""
    block = memoryview(bytes(1 << 20))
    while True:
        with listener.accept()[0] as client:
            size = int(client.recv(4096).split()[1][1:])
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for sent in range(0, size, len(block)):
                client.sendall(block[: size - sent])


def seconds(shell, *arguments):
    command = [os.path.realpath(sys.executable), "-S", "-c", CLIENT, *map(str, arguments)]
    result = asyncio.run(shell.run(command, timeout=600))
    if not result.ok:
        sys.exit(result.describe())
    return float(result.output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000)
    megabytes = parser.parse_args().megabytes
    listener = socket.create_server(("127.0.0.1", 0))
    port, slowest = listener.getsockname()[1], float("inf")
    threading.Thread(target=serve, args=[listener], daemon=True).start()
    print("| Back end | A tunnel | Plain HTTP | One short connection |\n|---|---|---|---|")
    for backend in ("bubblewrap", "landlock"):
        with (
            tempfile.TemporaryDirectory() as root,
            Shell(Workspace(root), backend=backend, hosts=[f"127.0.0.1:{port}"]) as shell,
        ):
            if not shell.confined:
                print(f"| {backend} | {shell.problem} | | |")
                continue
            tunnel, plain = (
                megabytes / seconds(shell, way, port, megabytes * 10**6, 1)
                for way in ("tunnel", "plain")
            )
            each = seconds(shell, "tunnel", port, 0, CONNECTIONS) / CONNECTIONS
        slowest = min(slowest, tunnel, plain)
        print(f"| {backend} | {tunnel:,.0f} MB/s | {plain:,.0f} MB/s | {each * 1e3:.1f} ms |")
    if slowest < TARGET:
        sys.exit(f"That is below {TARGET} MB/s.")


if __name__ == "__main__":
    main()
