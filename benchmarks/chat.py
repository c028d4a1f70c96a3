"""What chat costs in a pseudo-terminal: a long streamed reply of each shape, and a long paste.

It needs Linux.
"""

import argparse
import fcntl
import os
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

from tests.support.cli import ELELEM, NO_KEYRING
from tests.support.mock_llm import MockLLM

END = "THE-END"
SENTENCE = "The **parser** reads `config.toml` once, and *then* hands each table to its owner. "
CODE = 'def area(width, height=2):\n    return f"{width * height} m2"  # in square metres\n\n'
ROW = "| `src/a.py` | **changed** in two places | 12 |\n"
HEAD = "| File | State | Lines |\n|---|---|--:|\n"
REPLIES = {  # what comes first, and what is repeated
    "prose": ("", SENTENCE * 4 + "\n\n"),
    "lists": ("", f"1. {SENTENCE}\n   - a short item\n"),
    "small tables": ("", f"{HEAD}{ROW * 5}\n"),
    "one table": (HEAD, ROW),
    "code fences": ("", f"```python\n{CODE * 4}```\n\n"),
    "an unclosed fence": ("```python\n", CODE),
    "one paragraph": ("", SENTENCE + "\n"),
    "one line": ("", SENTENCE),
    "one word": ("", "x"),
    "Japanese": ("", "設定を**一度だけ**読み、各表を `owner` に渡します。" * 6 + "\n\n"),
}
PASTES = {
    "a paste of lines": ("\x1b[200~", "a line of some log, 40 characters long.\n", "\x1b[201~"),
    "a paste of one line": ("\x1b[200~", "word ", "\x1b[201~"),
    "a paste with no brackets": ("", "a line of some log, 40 characters long.\n", ""),
}


class Chat:
    def __init__(self, folder, server):
        self.terminal, inner = os.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        os.set_blocking(self.terminal, False)
        (folder / "project").mkdir()
        env = {"HOME": str(folder), "PATH": os.defpath, "LANG": "C.UTF-8", "TERM": "xterm-256color"}
        env |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "sk-test-key-0123"}
        self.process = subprocess.Popen(
            [ELELEM, "--model", "gpt-5.2", "--context-window", "100000000"],
            cwd=folder / "project",
            env=env | NO_KEYRING,
            stdin=inner,
            preexec_fn=lambda: os.login_tty(0),
        )
        os.close(inner)

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def press(self, keys, until):
        unsent, seen = memoryview(keys.encode()), b""
        while unsent or until.encode() not in seen:
            readable, writable, _ = select.select(
                [self.terminal], [self.terminal] * bool(unsent), [], 120
            )
            if not (readable or writable):
                sys.exit(f"{until} never came after {seen[-500:]!r}")
            if readable:
                seen = seen[-4096:] + os.read(self.terminal, 65536)
            if writable:
                unsent = unsent[os.write(self.terminal, unsent[:65536]) :]


def measure(reply, keys, chunk):
    """From the first key to the reply's last word, in a chat that has had one turn."""
    script = [{"text": "Warm."}, {"text": f"{reply}\n{END}\n", "chunk": chunk}]
    with tempfile.TemporaryDirectory() as folder, MockLLM(script) as server:
        chat = Chat(Path(folder), server)
        try:
            chat.press("", until="?2004h")
            chat.press("hello\r", until="Warm.")
            time.sleep(2)  # chat loads its price list when it is idle
            cpu, start = chat.cpu_seconds(), time.perf_counter()
            chat.press(f"{keys}\r", until=END)
            return f"{chat.cpu_seconds() - cpu:.2f} s | {time.perf_counter() - start:.2f} s"
        finally:
            chat.process.kill()
            chat.process.wait()
            os.close(chat.terminal)


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--reply-bytes", type=int, default=1_000_000)
    parser.add_argument("--paste-bytes", type=int, default=5_000_000)
    parser.add_argument("--chunk", type=int, default=40, help="characters in one streamed event")
    options = parser.parse_args(argv)
    print("| Case | Chat's CPU time | Elapsed |\n|---|---|---|")
    for name in options.cases or [*REPLIES, *PASTES]:
        reply, keys = "", "go"
        if name in REPLIES:
            first, unit = REPLIES[name]
            reply = first + unit * (options.reply_bytes // len(unit.encode()))
        else:
            first, unit, last = PASTES[name]
            keys = f"{first}{unit * (options.paste_bytes // len(unit))}end{last}"
        print(f"| {name} | {measure(reply, keys, options.chunk)} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
