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

from elelem import Message, Request
from elelem.local import convert, models
from elelem.local.driver import LocalDriver
from elelem.local.gguf_names import choose
from elelem.local.quantize import Format, quantize
from elelem.local.server import ModelServer
from elelem.local.window import choose_window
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
    ("names", "wanted", "chosen"),
    [
        ("eagle3-m-Q8_0 m-MXFP4", None, "m-MXFP4"),
        ("mmproj-Q4_K_M mtp-m-Q4_K_M dflash-Q4_K_M imatrix m-Q8_0", None, "m-Q8_0"),
        ("MTP/m-Q8_0-MTP m-draft-Q4_K_M m-long-name-Q8_0", None, "m-long-name-Q8_0"),
        ("m-MTP-Q8_0 m-MTP-Q4_K_M", None, "m-MTP-Q4_K_M"),
        ("m-Q2_K m-IQ3_M m-f16 m-Q6_K m.Q5_K_M", None, "m.Q5_K_M"),
        ("m-IQ1_S m-Q2_K m-Q3_K_M", None, "m-Q3_K_M"),
        ("m-q2_k m-q4_k_m-00002-of-00002 m-q4_k_m-00001-of-00002", None, "m-q4_k_m-00001-of-00002"),
        ("m-Q4_K_M-00001-of-00002 m-Q8_0", None, "m-Q8_0"),
        ("eagle3-Q8_0 model-long-Q8_0 m-Q4_K_M", "q8_0", "model-long-Q8_0"),
        ("m-BF16 model-F16", "F16", "model-F16"),
        ("m-imatrix-Q4_0 m-Q8_0", "m-imatrix-Q4_0.gguf", "m-imatrix-Q4_0"),
    ],
)
def test_the_file_chosen_is_the_model_itself(names, wanted, chosen):
    files = [f"{name}.gguf" for name in names.split()]
    for listing in (files, files[::-1]):
        assert choose("acme/m", listing, wanted)[0] == f"{chosen}.gguf"


def split(model, folder):
    """The model in two files, as llama.cpp's own tool would write them."""
    reader = gguf.GGUFReader(model)
    most = len(reader.tensors) // 2 + 1
    writer = gguf.GGUFWriter(folder / "m-q4_k_m.gguf", "llama", split_max_tensors=most)
    for name, field in reader.fields.items():
        if not name.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {f"q4/{file.name}": file.read_bytes() for file in folder.glob("m-*.gguf")}


@pytest.mark.slow
def test_a_split_model_is_named_fetched_whole_and_used(user, hub, tiny, tmp_path):
    others = {"eagle3-m-Q8_0.gguf": b"head", "m-q2_k.gguf": b"weak"}
    hub.repositories["acme/split"] = others | split(tiny, tmp_path)
    said = ask(user, "acme/split").stderr
    assert "Downloading q4/m-q4_k_m-00001-of-00002.gguf in 2 parts from acme/split (" in said
    assert "length limit" in said
    assert not [request for request in hub.requests if "eagle" in request or "q2" in request]


def test_a_weak_file_is_announced_and_a_draft_head_is_not_kept(tmp_path):
    link, said = tmp_path / "acme--m.v1.gguf", []
    for name, is_kept in (("eagle3-m-Q8_0.gguf", False), ("m-Q2_K.gguf", True)):
        (tmp_path / name).touch()
        link.unlink(missing_ok=True)
        link.symlink_to(tmp_path / name)
        assert models.is_on_disk("acme/m", tmp_path) == is_kept
    assert models.locate("acme/m", tmp_path, said.append) == tmp_path / "m-Q2_K.gguf"
    assert "m-Q2_K.gguf has only about 2 bits" in said[0]


@pytest.mark.parametrize(
    ("template", "trained", "memory", "window"),
    [
        (TOOL_TEMPLATE, 32768, 2**30, 32768),
        (TOOL_TEMPLATE, 32768, 2**23, 23552),  # a token takes 128 bytes
        (TOOL_TEMPLATE, 32768, 2**10, 8192),
        (TOOL_TEMPLATE, 2048, 2**30, 2048),
        (None, 32768, 2**30, 8192),
    ],
    ids=["trained", "memory", "least", "short", "guided"],
)
def test_the_window_follows_the_model_and_the_memory(tmp_path, template, trained, memory, window):
    file = converted(tmp_path, template, max_position_embeddings=trained)
    assert choose_window([file], memory) == window
    file.write_bytes(file.read_bytes()[:200])
    assert choose_window([file], memory) == 8192


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("acme/absent", "does not offer acme/absent (HTTP 404)"),
        ("acme/foreign", "only SmolLM2 and SmolLM3"),
        ("acme/packed:Q2", "it has m-Q8_0.gguf, m-Q4_K_M.gguf"),
        ("models/absent.gguf", "no model file at models/absent.gguf"),
        ("notes.txt", "notes.txt is not a GGUF file"),
        ("cut.gguf", "model is corrupted or incomplete"),
        ("m-00001-of-00002.gguf", "lacks m-00002-of-00002.gguf"),
    ],
)
@pytest.mark.slow
def test_a_bad_model_ends_with_its_cause(user, hub, tiny, model, cause):
    user.write("notes.txt", "hello")
    user.write("cut.gguf", tiny.read_bytes()[: tiny.stat().st_size // 2])
    user.write("m-00001-of-00002.gguf", "GGUF")
    done = ask(user, model, env={"ELELEM_LOG": str(log := user.home / "log")})
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
    assert not [request for request in hub.requests if "safetensors" in request]
    assert model != "cut.gguf" or "local_server: llama_model_load: error" in log.read_text()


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


def test_a_crash_is_named_with_the_last_words_but_not_the_key(server, caplog):
    endpoint = asyncio.run(server.start())
    Path(f"/proc/{server.pid}/fd/2").write_text(f"assertion failed near {endpoint.key}\n")
    os.kill(server.pid, signal.SIGTERM)
    message = str(server.died())
    assert "signal 15" in message
    for text in (message, caplog.text):
        assert "assertion failed near [redacted]" in text


def test_each_opening_is_computed_once_and_restored_whenever_it_is_needed(server):
    said = []
    server.say = said.append

    def computed(request, letter, prompt):
        opening = [Message.user(letter * 600), Message("assistant", "Yes.", cache="long")]
        usage = request.run(prompt, history=opening if letter else []).usage
        return usage.input_tokens - usage.cache_read_tokens

    for _ in range(2):  # the second server finds both on disk
        request = Request(LocalDriver(server), max_output_tokens=1)
        for letter in "xyxy":
            assert computed(request, letter, "Hi") < 50
        assert computed(request, "x", "q" * 300) > 300
        assert computed(request, "x", "q" * 300 + "?") < 50
        assert computed(request, "", "z" * 300) > 300
        assert computed(request, "", "z" * 300 + "?") < 50
        assert computed(request, "x", "Hi") < 50
        server.stop()
    assert sum("Preparing" in text for text in said) == 2


def test_only_a_template_with_tools_gets_them_natively(server, tmp_path):
    plain = LocalDriver(server)
    asyncio.run(plain.start())
    assert plain.guided
    file = converted(tmp_path, TOOL_TEMPLATE, max_position_embeddings=16384)
    native = LocalDriver(ModelServer(str(file), tmp_path, None, print))

    def weather(city: str):
        """Tell the weather."""

    try:
        request = Request(native, max_output_tokens=1)
        bare, with_tool = (request.replace(tools=t).run("Hi").usage for t in ([], [weather]))
    finally:
        native.server.stop()
    assert not native.guided
    assert native.profile("").context_window == 16384
    assert with_tool.input_tokens > bare.input_tokens + len("Tell the weather.")


@pytest.mark.parametrize("seed", range(3))
def test_four_bit_weights_read_back_closer_than_the_simplest_format(seed):
    rows = np.random.default_rng(seed).standard_normal((8, 512), np.float32) * 10.0**-seed
    rows[0, :256], rows[1] = 0, abs(rows[1])

    def error(format):
        return np.std(gguf.dequantize(quantize(rows, format), format) - rows)

    assert error(Format.Q4_K) < error(Format.Q4_0)
