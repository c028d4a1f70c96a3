"""The provider through the CLI, with llama.cpp serving a model of random weights."""

import asyncio
import contextlib
import os
import signal
import time
from pathlib import Path

import gguf
import httpx2
import huggingface_hub
import numpy as np
import pytest

from elelem import Request
from elelem.local import convert, models
from elelem.local.driver import LocalDriver
from elelem.local.quantize import Format, quantize
from elelem.local.server import ModelServer
from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell
from support.tiny_model import TOOL_TEMPLATE, Hub, checkpoint, converted

BRIEF = "def register(r): r.setup('brief', lambda s: s.options.update(max_output_tokens=2))"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def hub(user, tiny):
    packed = {"m-Q8_0.gguf": b"other", "m-Q4_K_M.gguf": tiny.read_bytes()}
    foreign = checkpoint(model_type="mamba")
    with Hub({"acme/tiny": checkpoint(), "acme/packed": packed, "acme/foreign": foreign}) as hub:
        user.env["HF_ENDPOINT"] = hub.url
        user.write("~/.agents/plugins/brief.py", BRIEF)
        yield hub


@pytest.fixture
def server(tiny, tmp_path):
    server = ModelServer(str(tiny), tmp_path / "cache", 4096, lambda text: None)
    yield server
    server.stop()


def ask(user, model, **options):
    return user.run("ask", "-p", "local", "--model", model, "Who are you?", **options)


def children(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for task in tasks for child in (task / "children").read_text().split()]


def wait_until_gone(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        while Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z":
            time.sleep(0.02)


@pytest.mark.slow
def test_first_use_says_what_it_fetches_and_the_second_needs_no_network(user, hub):
    first = ask(user, "acme/tiny", env={"HTTP_PROXY": hub.url, "NO_PROXY": ""})
    assert "Downloading acme/tiny (4 MB)" in first.stderr
    assert "100% downloaded" in first.stderr
    assert "100% converted" in first.stderr
    assert not [request for request in hub.requests if "completions" in request]
    [saved] = (user.home / ".cache/elelem/prompts").iterdir()
    made = saved.stat().st_ino

    hub.requests.clear()
    second = ask(user, "acme/tiny")
    assert "Loading acme/tiny" in second.stderr
    assert "length limit" in second.stderr
    assert hub.requests == []
    assert ["Preparing" in run.stderr for run in (first, second)] == [True, False]
    assert saved.stat().st_ino == made


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_an_interrupted_download_leaves_no_process_and_no_model(user, hub, how):
    hub.stall = True
    with user.start("ask", "-p", "local", "--model", "acme/tiny", "Hi") as elelem:
        assert hub.stalled.wait(100)
        [child] = children(elelem.pid)
        elelem.send_signal(how)
        assert "Traceback" not in elelem.communicate()[1]
    assert elelem.returncode == (130 if how == signal.SIGINT else -how)
    wait_until_gone(child)
    assert not list((user.home / ".cache/elelem").rglob("*.gguf"))
    if how == signal.SIGKILL:
        hub.stall = False
        assert "length limit" in ask(user, "acme/tiny").stderr


@pytest.mark.slow
def test_a_conversion_that_cannot_be_written_leaves_no_model(tmp_path, monkeypatch):
    def fill_the_disk(folder, target, progress):
        target.write_bytes(b"GGUF, but half of it")
        raise OSError(28, "No space left on device")

    with Hub({"acme/tiny": checkpoint()}) as hub:
        monkeypatch.setattr(convert, "convert", fill_the_disk)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        api = huggingface_hub.HfApi(endpoint=hub.url, token=False)
        monkeypatch.setattr(huggingface_hub, "model_info", api.model_info)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", api.hf_hub_download)
        with pytest.raises(OSError, match="No space"):
            models.locate("acme/tiny", tmp_path / "models", print)
    assert [file.suffix for file in (tmp_path / "models").iterdir()] == [".lock"]


def test_a_repository_of_gguf_files_gives_its_four_bit_one(user, hub):
    assert "length limit" in ask(user, "acme/packed").stderr
    assert not [request for request in hub.requests if "Q8_0" in request]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("acme/absent", "does not offer acme/absent (HTTP 404)"),
        ("acme/foreign", "only SmolLM2 and SmolLM3"),
        ("acme/packed:Q2", "it has m-Q8_0.gguf, m-Q4_K_M.gguf"),
        ("models/absent.gguf", "no model file at models/absent.gguf"),
        ("notes.txt", "notes.txt is not a GGUF file"),
        ("cut.gguf", "could not load"),
    ],
)
@pytest.mark.slow
def test_a_bad_model_ends_with_its_cause(user, hub, tiny, model, cause):
    user.write("notes.txt", "hello")
    user.write("cut.gguf", tiny.read_bytes()[: tiny.stat().st_size // 2])
    done = ask(user, model)
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
    assert not [request for request in hub.requests if "safetensors" in request]


def test_without_the_extra_it_names_both_ways_out(user):
    user.write("~/.agents/plugins/hide.py", "import sys\nsys.modules['gguf'] = None\nregister = id")
    done = user.run("ask", "Hi")
    assert done.returncode == 1
    assert "[local]" in done.stderr
    assert "ANTHROPIC_API_KEY" in done.stderr


def test_the_server_ends_when_elelem_is_killed(user, tiny):
    user.write("elelem/__init__.py", "raise SystemExit('imported from the project')")
    user.write("~/.agents/plugins/hold.py", HOLD)
    with user.start("ask", "-p", "local", "--model", str(tiny), "Hi") as elelem:
        assert "serving\n" in iter(elelem.stderr.readline, "")
        [child] = children(elelem.pid)
        elelem.kill()
    wait_until_gone(child)


HOLD = """import time
def hold():
    print("serving", flush=True)
    time.sleep(100)
def register(registry):
    registry.setup("hold", lambda session: session.before_turn(hold))
"""


def test_the_key_is_needed_and_the_port_is_closed_to_commands(server, tmp_path, programs):
    before = set(children(os.getpid()))
    endpoint = asyncio.run(server.start())
    [child] = set(children(os.getpid())) - before
    for file in ("cmdline", "environ"):
        assert endpoint.key.encode() not in Path(f"/proc/{child}/{file}").read_bytes()
    assert endpoint.key not in repr(endpoint)
    with httpx2.Client(trust_env=False) as client:
        assert client.post(f"{endpoint.url}/v1/chat/completions", json={}).status_code == 401

    connect = f"exec 3<>/dev/tcp/127.0.0.1/{endpoint.url.rpartition(':')[2]}"
    for network in (True, False):
        with contextlib.closing(Shell(Workspace(tmp_path), network=network)) as shell:
            assert asyncio.run(shell.run(connect, timeout=60)).ok == network


def test_a_server_that_died_is_started_again(server):
    request = Request(LocalDriver(server), max_output_tokens=2)
    before = set(children(os.getpid()))
    assert request.run("Hi").usage.output_tokens == 2
    [child] = set(children(os.getpid())) - before
    os.kill(child, signal.SIGKILL)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    assert request.run("Hi").usage.output_tokens == 2


def test_only_a_template_with_tools_gets_them_natively(server, tmp_path, monkeypatch):
    plain = LocalDriver(server)
    asyncio.run(plain.start())
    assert plain.guided
    monkeypatch.setattr(convert, "_CHAT", TOOL_TEMPLATE)
    native = LocalDriver(ModelServer(str(converted(tmp_path)), tmp_path, 2048, print))

    def weather(city: str):
        """Tell the weather."""

    try:
        request = Request(native, max_output_tokens=1)
        bare, with_tool = (request.replace(tools=t).run("Hi").usage for t in ([], [weather]))
    finally:
        native.server.stop()
    assert not native.guided
    assert with_tool.input_tokens > bare.input_tokens + len("Tell the weather.")


@pytest.mark.parametrize("seed", range(3))
def test_four_bit_weights_read_back_closer_than_the_simplest_format(seed):
    rows = np.random.default_rng(seed).standard_normal((8, 512), np.float32) * 10.0**-seed
    rows[0, :256], rows[1] = 0, abs(rows[1])

    def error(format):
        return np.std(gguf.dequantize(quantize(rows, format), format) - rows)

    assert error(Format.Q4_K) < error(Format.Q4_0)
