"""The `local` provider: a model that runs on this machine, with no key and no account."""

from __future__ import annotations

import sys
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import Driver, PluginRegistry, Session
    from elelem.repair.in_session import RepairTool

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
CONTEXT_WINDOW = 8192  # the default model's


def register(registry: PluginRegistry) -> None:
    registry.provider("local", partial(_driver, registry), standby=partial(_is_on_disk, registry))
    registry.setup("local", _setup)


def _is_on_disk(registry: PluginRegistry) -> bool:
    """Only then is it used without being named, so nothing is downloaded unasked."""
    from elelem.local.models import is_on_disk

    host = registry.host
    return is_on_disk(host.default_model("local") or DEFAULT_MODEL, host.cache_dir)


def _driver(registry: PluginRegistry, model: str | None = None) -> Driver:
    from elelem.errors import ElelemError

    if not all(map(find_spec, ("xllamacpp", "gguf", "huggingface_hub"))):
        raise ElelemError(
            "the local model needs an extra: run `pip install '.[local]'` in elelem's checkout, "
            "or use a hosted model: run `elelem login`, or set a key such as ANTHROPIC_API_KEY"
        )
    from elelem.local.driver import LocalDriver
    from elelem.local.server import ModelServer

    host = registry.host
    model = model or DEFAULT_MODEL
    window = host.settings.context_window or (CONTEXT_WINDOW if model == DEFAULT_MODEL else None)
    say = partial(print, file=sys.stderr, flush=True)
    return LocalDriver(ModelServer(model, host.cache_dir, window, say))


def _setup(session: Session) -> None:
    general = {name: session.instructions.get(name, "") for name in ("role", "place")}

    facts = dict(session.facts)
    repair: RepairTool | None = None

    async def prepare() -> None:
        """Start the model where the user sees it. A guided one brings a role of its own."""
        nonlocal repair
        guided = False
        if repair:
            repair.withdraw()
        if session.provider_name == "local":
            from elelem.host.events import Notice
            from elelem.local.driver import LocalDriver
            from elelem.repair.in_session import RepairTool

            if isinstance(driver := session.provider, LocalDriver):
                driver.server.say = lambda text: session.emit(Notice(text))
                await driver.start()
                guided = driver.guided
                repair = repair or RepairTool(session)
                repair.offer(driver.small_model)
        session.window.limits_results = not guided
        for name, fact in facts.items():
            if guided:
                session.facts.pop(name, None)
            else:
                session.facts.setdefault(name, fact)
        for name, text in general.items():
            if session.instructions.get(name) in (text, ""):  # unless a plugin has its own
                session.instructions[name] = "" if guided else text

    session.before_turn(prepare)
