"""The process that fetches a model and runs llama.cpp's server, for as long as its stdin is open.

It reads its settings from stdin, so the key is in no argument list or environment, and writes
lines of JSON: any number of {"say"}, then {"error"} or the fields of a `ServerAddress`.
llama.cpp prints its errors to stderr.
"""

import asyncio
import fcntl
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import msgspec

from elelem.errors import ElelemError
from elelem.http.errors import HttpFailure
from elelem.local.calls import call_server
from elelem.local.gguf_names import parts_of
from elelem.local.models import locate
from elelem.local.template import examine
from elelem.local.window import choose_window, machine_memory


class _NotLoaded(ElelemError):
    """llama.cpp has printed why."""


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    # Once the pipe closes Linux sends SIGIO, which ends us even inside a long native call.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    with os.fdopen(os.dup(1), "w") as parent:
        os.dup2(2, 1)  # whatever a library prints goes to the log

        def send(**message: object) -> None:
            print(json.dumps(message), file=parent, flush=True)

        try:
            cache = Path(settings["cache"])
            file = locate(settings["model"], cache / "models", lambda text: send(say=text))
            send(say=f"Loading {settings['model']}")
            asked = settings["context_window"]
            files = [Path(part) for part in parts_of(str(file))]
            settings["context_window"] = asked or choose_window(files, machine_memory())
            server = _start(file, cache / "prompts", settings)
            found = asyncio.run(_describe(server.listening_address, settings["key"]))
            if asked and found["context_window"] < asked:
                send(say=f"The window is {found['context_window']:,} tokens, the model's limit")
            send(file=str(file), **found)
            sys.stdin.read()
        except _NotLoaded as error:
            time.sleep(0.25)  # llama.cpp prints from a thread of its own
            send(error=str(error), see_log=True)
        except (ElelemError, HttpFailure, OSError) as error:
            send(error=str(error))
    os._exit(0)  # without waiting for the server's threads


def _start(file: Path, prompts: Path, settings: dict[str, Any]) -> Any:
    # Threads that spin while they wait are ten times slower on a machine with other work to do.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ["GGML_NO_BACKTRACE"] = "1"  # it would bury the line that names a crash's cause
    import xllamacpp

    prompts.mkdir(mode=0o700, parents=True, exist_ok=True)
    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.api_keys = [settings["key"]]
    params.n_ctx = settings["context_window"]
    params.slot_save_path = f"{prompts}/"
    # Weights are copied into a faster layout, so a mapped file would be in memory twice.
    if file.stat().st_size < machine_memory() / 4:
        params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.cache_ram_mib = 256
    params.n_parallel = 1  # `SavedOpenings` restores into the slot that the next request gets
    params.ui = params.warmup = False
    # With no GPU there is nothing to fit, and trying would read the vocabulary twice.
    kinds = xllamacpp.ggml_backend_dev_type
    devices = {device["type"] for device in xllamacpp.get_device_info()}
    params.fit_params = devices != {kinds.GGML_BACKEND_DEVICE_TYPE_CPU}
    params.enable_reasoning = 0  # unless a request asks for it
    params.default_template_kwargs = {"enable_thinking": "false"}
    # A mended function is mostly a copy, which is checked several tokens at a time.
    params.speculative.types = [
        xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE
    ]
    params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = 3, 7
    params.verbosity = 1  # errors
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise _NotLoaded(
            f"llama.cpp could not load {file}; delete it if it is damaged, "
            "or choose another --model or a smaller --context-window"
        ) from None


def _threads() -> int:
    """Large machines gain nothing from their second threads and slower cores."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(count, max(4, count // 2), 16)


async def _describe(url: str, key: str) -> dict[str, Any]:
    properties = json.loads((await call_server(f"{url}/props", key))[1])
    window = properties["default_generation_settings"]["n_ctx"]
    template = msgspec.to_builtins(await examine(url, key, properties))
    return {"url": url, "context_window": window, "template": template}


if __name__ == "__main__":
    main()
