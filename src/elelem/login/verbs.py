"""`login` and `logout`. A word that they do not know may be a key, so no error repeats one."""

import sys
from collections.abc import Callable

import msgspec

from elelem.host.display.streams import say
from elelem.host.display.tables import columns
from elelem.host.errors import HostError, UsageError
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.keys.slots import KeySlot, listed
from elelem.host.keys.store import KeyStore, place_of, source_of
from elelem.host.text import visible
from elelem.login.prompts import choose, read_key

_WITHOUT_KEYS = {
    "local": "needs no key; use it with `-p local`",
    "stub": "needs no key; use it with `-p stub`",
    "ollama": "needs no key; use it with `-p ollama`",
    "vertex": "signs in with Google's credentials; run `gcloud auth application-default login`",
}


def login(host: Host, arguments: list[str]) -> int:
    about = (
        "Store a provider's key, read from a hidden prompt or from stdin. With no PROVIDER, "
        "list the providers and where their keys come from."
    )
    name = _named_provider(host, "login", about, arguments)
    if name is None and (host.settings.json or not sys.stdin.isatty()):
        _list(host)
    elif name := name or pick_provider(host):
        log_in(host, name, _report)
    return 0


def logout(host: Host, arguments: list[str]) -> int:
    name = _named_provider(host, "logout", "Remove a provider's stored key.", arguments)
    if name is None:
        stored = ", ".join(listed()) or "none"
        raise UsageError(f"name the provider, as in `elelem logout openai` (stored: {stored})")
    slots, names = _slots(host), {each.lower(): each for each in listed()}
    # A key outlasts its provider's table, and then goes by the name that `login` lists.
    if name not in slots and (left := names.get(name) or names.get(f"providers.{name}")):
        slot = KeySlot(name, left, (), "")
    else:
        slot = _slot(host, name)
    if places := _store(host).remove(slot):
        _report(f"Removed the key of {name} from {' and '.join(places)}.")
    else:
        _report(f"No key was stored for {name}.")
    if variable := slot.winning_variable():
        _report(f"{variable} is still set, and is still used.")
    return 0


def pick_provider(host: Host) -> str | None:
    return choose("Log in to which?", [(n, source_of(s)) for n, s in _slots(host).items()])


def log_in(host: Host, name: str, report: Callable[[str], None] = say) -> None:
    slot = _slot(host, name)
    if not (slot.is_variable or slot.address):
        raise HostError(f"{name} has no address; set base_url in [providers.{name}] first")
    listed()  # a damaged file is reported before the user fetches a key
    if not (key := read_key(f"The key for {visible(slot.address or name)} (hidden): ")):
        raise UsageError(
            f"no key was given; paste it at the prompt, or run `elelem login {name} < FILE`"
        )
    save_key(host, slot, key, report)
    if variable := slot.winning_variable():
        report(f"{variable} is set, and wins over the stored key until you unset it.")
    if (default := host.default_provider()).lower() != name:
        report(f"The default provider is {default}. For {name}, pass `-p {name}`.")


def save_key(host: Host, slot: KeySlot, key: str, report: Callable[[str], None] = say) -> None:
    stored = _store(host).save(slot, key)
    sharing = [each.provider for each in _slots(host).values() if each.name == slot.name]
    report(f"Stored the key of {', '.join(sharing or [slot.provider])} in {place_of(stored)}.")
    if stored.key:
        report("No keyring was found. Only you can read that file, but it is not encrypted.")
    if stored.key and stored.in_keyring:
        report("The keyring may still hold the earlier key, which is no longer used.")


def _named_provider(host: Host, verb: str, about: str, arguments: list[str]) -> str | None:
    if {"-h", "--help"} & set(arguments):
        parser = Parser(verb, about)
        parser.add_argument("provider", nargs="?", metavar="PROVIDER")
        parser.parse_args(["--help"])
    words = [word for word in arguments if word != "--"]
    words += [flagged] if (flagged := host.flags.get("provider")) else []
    names = {word.strip().lower() for word in words}
    if len(names) > 1 or any(name.startswith("-") for name in names):
        raise UsageError(
            f"{verb} takes only a provider's name. A key is never taken as an argument, which "
            "other users and your shell's history can see: `elelem login PROVIDER` asks for it"
        )
    return next(iter(names), None)


def _list(host: Host) -> None:
    slots = _slots(host).values()
    sources = {slot.provider: source_of(slot) for slot in slots}
    for name, stored in listed().items():
        if all(slot.name != name for slot in slots):
            sources[name] = f"key in {place_of(stored)}, which no provider here uses"
    if host.settings.json:
        print(msgspec.json.encode(sources).decode())
    else:
        _report(columns([(name, source or "no key") for name, source in sources.items()]))
        say("To store a key, run `elelem login PROVIDER`.")


def _slots(host: Host) -> dict[str, KeySlot]:
    return dict(host.registry.get_service("key_slots") or {})


def _slot(host: Host, name: str) -> KeySlot:
    slots = _slots(host)
    if name in slots:
        return slots[name]
    if name in map(str.lower, host.registry.registered("provider")):
        why = _WITHOUT_KEYS.get(name, "finds its own credentials, and takes no stored key")
        raise UsageError(f"{name} {why}")
    raise UsageError(
        f"there is no such provider; name one of {', '.join(slots)}, or add a [providers.NAME] "
        "table to the settings. The key is asked for afterwards"
    )


def _store(host: Host) -> KeyStore:
    return KeyStore(host.root, host.settings.add_dirs)


def _report(text: str) -> None:
    print(visible(text))
