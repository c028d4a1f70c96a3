"""A model loop that you own. Each name is imported when it is first used."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elelem.base.version import __version__ as __version__
    from elelem.coder import Coder as Coder
    from elelem.engine.budget import Overflow as Overflow
    from elelem.engine.decisions import Allow as Allow, Answer as Answer, Ask as Ask, Deny as Deny
    from elelem.engine.driver import (
        Driver as Driver,
        Finish as Finish,
        Generation as Generation,
        JsonSchema as JsonSchema,
        ModelRequest as ModelRequest,
        ToolSpec as ToolSpec,
    )
    from elelem.engine.errors import ElelemError as ElelemError, ToolError as ToolError
    from elelem.engine.event_stream import EventStream as EventStream
    from elelem.engine.hooks import Checkpoint as Checkpoint
    from elelem.engine.messages import (
        Audio as Audio,
        Document as Document,
        Image as Image,
        Message as Message,
        ProviderData as ProviderData,
        Text as Text,
        ToolCall as ToolCall,
        ToolResult as ToolResult,
    )
    from elelem.engine.options import Options as Options, Round as Round
    from elelem.engine.profile import ModelProfile as ModelProfile
    from elelem.engine.request import Request as Request
    from elelem.engine.response import Response as Response
    from elelem.engine.tokens import (
        count_tokens as count_tokens,
        set_default_token_counter as set_default_token_counter,
    )
    from elelem.engine.tool_context import ToolContext as ToolContext
    from elelem.engine.tools import Tool as Tool, tool as tool
    from elelem.engine.usage import (
        FailedAttempt as FailedAttempt,
        Pricing as Pricing,
        Usage as Usage,
    )
    from elelem.host.registry import PluginRegistry as PluginRegistry
    from elelem.host.session import Session as Session
    from elelem.host.slash_commands import Commands as Commands
    from elelem.host.spending import Prices as Prices
    from elelem.host.toolbox import EditableResult as EditableResult, Toolbox as Toolbox
    from elelem.mcp.library import mcp_tools as mcp_tools
    from elelem.service_types import (
        AgentKind as AgentKind,
        AgentKinds as AgentKinds,
        AroundDelegate as AroundDelegate,
        DelegatesService as DelegatesService,
        McpService as McpService,
        Progress as Progress,
        WorkflowRunner as WorkflowRunner,
    )
    from elelem.toolkit.library import coding_tools as coding_tools

_EXPORTS = {
    "base.version": "__version__",
    "coder": "Coder",
    "engine.budget": "Overflow",
    "engine.decisions": "Allow Answer Ask Deny",
    "engine.driver": "Driver Finish Generation JsonSchema ModelRequest ToolSpec",
    "engine.errors": "ElelemError ToolError",
    "engine.event_stream": "EventStream",
    "engine.hooks": "Checkpoint",
    "engine.messages": "Audio Document Image Message ProviderData Text ToolCall ToolResult",
    "engine.options": "Options Round",
    "engine.profile": "ModelProfile",
    "engine.request": "Request",
    "engine.response": "Response",
    "engine.tokens": "count_tokens set_default_token_counter",
    "engine.tool_context": "ToolContext",
    "engine.tools": "Tool tool",
    "engine.usage": "FailedAttempt Pricing Usage",
    "host.slash_commands": "Commands",
    "host.registry": "PluginRegistry",
    "host.session": "Session",
    "host.spending": "Prices",
    "host.toolbox": "EditableResult Toolbox",
    "mcp.library": "mcp_tools",
    "service_types": "AgentKind AgentKinds AroundDelegate "
    "DelegatesService McpService Progress WorkflowRunner",
    "toolkit.library": "coding_tools",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = [name for name in _MODULE_OF if name != "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'elelem' has no attribute {name!r}")
    from elelem.base.imports import import_quickly

    value = globals()[name] = getattr(import_quickly(f"elelem.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(_MODULE_OF)
