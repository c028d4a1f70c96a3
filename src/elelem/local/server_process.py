"""The process that fetches a model and runs llama.cpp's server, for as long as its stdin is open.

It reads its settings from stdin, so the key is in no argument list or environment, and writes
lines of JSON: any number of {"say"}, then {"error"} or {"url", "file", "calls_tools"}.
"""

import asyncio
import fcntl
import json
import os
import sys
from pathlib import Path
from typing import Any

from elelem.errors import ElelemError
from elelem.http.errors import HttpFailure
from elelem.local.calls import call_server
from elelem.local.models import locate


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
            server = _start(file, cache / "prompts", settings)
            calls_tools = _calls_tools(server.listening_address, settings["key"])
            send(url=server.listening_address, file=str(file), calls_tools=calls_tools)
            sys.stdin.read()
        except (ElelemError, HttpFailure, OSError) as error:
            send(error=str(error))
    os._exit(0)  # without waiting for the server's threads


def _start(file: Path, prompts: Path, settings: dict[str, Any]) -> Any:
    # Threads that spin while they wait are ten times slower on a machine with other work to do.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import xllamacpp

    prompts.mkdir(mode=0o700, parents=True, exist_ok=True)
    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.api_keys = [settings["key"]]
    params.n_ctx = settings["context_window"]
    params.slot_save_path = f"{prompts}/"
    params.cache_ram_mib = 256
    params.ui = params.warmup = params.fit_params = False
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.verbosity = 1  # errors
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise ElelemError(
            f"llama.cpp could not load {file}: it is damaged, of a newer kind or too large for "
            "this machine; delete it, or choose another with --model"
        ) from None


def _threads() -> int:
    """Large machines gain nothing from their second threads and slower cores."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(count, max(4, count // 2), 16)


def _calls_tools(url: str, key: str) -> bool:
    """Whether the chat template shows the model both its tools and its earlier calls."""
    _, properties = asyncio.run(call_server(f"{url}/props", key))
    can = json.loads(properties)["chat_template_caps"]
    return bool(can["supports_tools"] and can["supports_tool_calls"])


if __name__ == "__main__":
    main()
