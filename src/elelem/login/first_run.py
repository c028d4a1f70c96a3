"""Ask a user who has no model which one to use, and remember the answer."""

import os
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from elelem.errors import ElelemError
from elelem.host.display.streams import say, stdout_to_stderr
from elelem.host.errors import UsageError
from elelem.host.host import Host
from elelem.host.keys.slots import KeySlot
from elelem.host.no_provider import LOCAL_DOWNLOAD
from elelem.host.settings_editing import replace_file, with_provider
from elelem.login.prompts import choose, read_key, read_line
from elelem.login.verbs import log_in, pick_provider, save_key

_CHOICES = (
    ("login", "log in to a hosted service, with its API key"),
    ("server", "a server of your own, such as Ollama, llama.cpp or vLLM"),
    ("local", f"a small local model, which downloads {LOCAL_DOWNLOAD} once"),
)


def first_run(host: Host) -> None:
    if host.settings.json or host.flags.get("latest") or "resume" in host.flags:
        return  # a program is reading, or the conversation has a model of its own
    say("No model is chosen yet. Which will you use?")
    steps = {"login": _log_in, "server": _own_server, "local": _local}
    while choice := choose("Your choice?", _CHOICES):
        try:
            if steps[choice](host):
                return
        except ElelemError as error:
            say(f"elelem: {error}")


def _log_in(host: Host) -> bool:
    if name := pick_provider(host):
        log_in(host, name)
    return name is not None


def _own_server(host: Host) -> bool:
    if not (typed := read_line("Its address, such as http://localhost:11434/v1: ")):
        return False
    address = _checked_address(typed)
    if not (model := read_line("The model's id: ")):
        return False
    taken = {name.lower() for name in host.registry.registered("provider")}
    names = (f"server-{number}" if number > 1 else "server" for number in count(1))
    name = next(name for name in names if name not in taken)
    row = {"base_url": address, "default_path": "/v1", "model": model}
    if key := read_key("Its key (hidden; Enter = it needs none): "):
        save_key(host, KeySlot.of(name, row), key)
    _remember(host, name, row)
    return True


def _local(host: Host) -> bool:
    host.driver("local")  # fails if the extra is missing, and downloads nothing yet
    _remember(host, "local", {})
    return True


def _checked_address(typed: str) -> str:
    address = typed if "://" in typed else f"http://{typed}"
    try:
        parts = urlsplit(address)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or " " in address or not address.isprintable():
        raise UsageError("that is not an address; give one such as http://localhost:8080/v1")
    if "@" in parts.netloc:
        raise UsageError("leave the password out of the address; a key is asked for next")
    return address


def _remember(host: Host, provider: str, row: dict[str, str]) -> None:
    file = host.user_dir / "elelem.toml"
    replace_file(Path(os.path.realpath(file)), with_provider(file, provider, row))
    say(f'Saved provider = "{provider}" in {file}.')
    with stdout_to_stderr():
        host.load()
        host.load_requested()
