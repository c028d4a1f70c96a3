"""The tools that a program declares and its agents list."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from elelem.agentlang import ExecutionError
from elelem.agentlang.calls import describe
from elelem.agentlang.syntax import Signature
from elelem.agentlang.types import Obj, json_schema
from elelem.agentlang.values import Misfit, admit_arguments, admitter
from elelem.base.threads import call_off_loop
from elelem.engine.errors import ToolError
from elelem.engine.tools import Tool
from elelem.host.access import Access
from elelem.host.host import Host
from elelem.host.session import Session
from elelem.workflows.options import number_from_environment

Args = dict[str, Any]
_PAGE_BYTES = 50_000
_DESCRIPTIONS = {"web_search": "Search the web.", "fetch_url": "Read a web page as text."}


def equip(session: Session, tools: list[Signature]) -> set[str]:
    """Leave `session` these tools and no others. Returns the names of those it already had."""
    host, toolbox = session.host, session.toolbox
    handlers = _web_tools(host) | host.registry.get_tool_handlers()
    own = [tool for tool in tools if tool.name in handlers]
    borrowed = {toolbox.real_name(tool.name) for tool in tools if tool.name not in handlers}

    def narrow() -> None:
        """At the turn's start, since some plugins add their tools only then."""
        for name in borrowed:
            if name not in toolbox:
                raise ExecutionError(
                    f"the tool '{name}' has no handler; a plugin must register one"
                )
        for name in {entry.tool.name for entry in toolbox} - borrowed:
            toolbox.remove(name)
        for entry in toolbox:
            if entry.tool.hidden and session.settings.toolkit:  # it was behind a search tool
                shown = entry.tool.replace(hidden=False)
                toolbox.add(shown, access=entry.access, parallel=entry.parallel)
        for tool in own:
            toolbox.add(_tool(tool, handlers[tool.name]), access=partial(_access, host, tool.name))

    session.before_turn(narrow)
    return borrowed


def _access(host: Host, name: str, args: Args) -> Access:
    """Listing a tool is the consent to it, but deny rules hold, for a host too."""
    web = host.registry.get_service("web")
    is_ours = web and name == "fetch_url" and name not in host.registry.get_tool_handlers()
    return Access("read", subject=web.host_of(str(args.get("url"))) if is_ours else None)


def _tool(signature: Signature, handler: Callable[[Args], Any]) -> Tool:
    async def run(args: Args) -> str:
        try:
            value = await call_off_loop(handler, args)
        except ToolError:
            raise
        except (Exception, SystemExit) as error:
            raise ToolError(describe(error)) from error
        try:
            return json.dumps(admitter(signature.result)(value), ensure_ascii=False)
        except Misfit as misfit:
            raise ToolError(misfit.describe("its result")) from None

    def bind(args: Args, context: object) -> Callable[[], Any]:
        try:
            return partial(run, admit_arguments(signature.params, args))
        except Misfit as misfit:
            raise ToolError(misfit.describe("its input")) from None

    return Tool(
        name=signature.name,
        description=_DESCRIPTIONS.get(signature.name, f"Returns {signature.result}."),
        schema=json_schema(Obj(signature.params)) | {"additionalProperties": False},
        function=run,
        bind=bind,
    )


def _web_tools(host: Host) -> dict[str, Callable[[Args], Any]]:
    if "web" not in host.registry.registered("service"):
        return {}
    timeout = number_from_environment("AGENTLANG_HTTP_TIMEOUT_S") or 20
    count = int(number_from_environment("AGENTLANG_WEB_RESULTS") or 5)

    async def web_search(args: Args) -> Any:
        web = host.registry.get_service("web")
        return await web.search(args["query"], count=count, timeout=timeout)

    async def fetch_url(args: Args) -> Any:
        page = await host.registry.get_service("web").page(args["url"], timeout=timeout)
        return {"content": page.text.encode()[:_PAGE_BYTES].decode(errors="ignore")}

    return {"web_search": web_search, "fetch_url": fetch_url}
