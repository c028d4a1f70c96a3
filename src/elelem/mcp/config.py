"""Servers as mcp.json describes them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from elelem.base.json_comments import without_comments
from elelem.base.secrets import can_be_blanked, secrets_in, url_passwords
from elelem.base.stray_characters import stray_character
from elelem.engine.errors import ElelemError
from elelem.mcp.variables import Expansion, has_variable

if TYPE_CHECKING:
    from elelem.mcp.confinement import Confinement

MAX_FILE_BYTES = 1 << 20
MAX_SERVERS = 100
SIGN_IN_SECONDS = 300
OpenUrl = Callable[[str], object]
_Seconds = Annotated[float, Meta(gt=0, le=86_400)]
_TYPES = {"streamable-http": "http", "streamable_http": "http", "streamablehttp": "http"}
_OTHER_NAMES = {"httpurl": "url", "serverurl": "url"}


class McpError(ElelemError):
    """An MCP server is described wrongly, cannot be reached, or refused a request."""


class SessionExpired(McpError):
    """The server has forgotten us, so the request did nothing and may be sent again."""


class OAuth(Struct, frozen=True, rename="camel"):
    client_id: str = ""
    client_secret: str = ""
    client_metadata_url: str = ""
    issuer: str = ""
    allow_issuer_mismatch: bool = False
    scopes: tuple[str, ...] | None = None
    callback_port: Annotated[int, Meta(ge=0, le=65_535)] = 0
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"


class ServerEntry(Struct, frozen=True, rename="camel"):
    type: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    oauth: OAuth = OAuth()
    start_timeout: _Seconds = 30
    call_timeout: _Seconds = 600
    disabled: bool = False


class Config(Struct, frozen=True):
    """Equal ones share a connection. One with a `problem` is listed, and never started."""

    name: str
    root: Path
    state_dir: Path
    entry: ServerEntry = ServerEntry()
    secrets: frozenset[str] = frozenset()
    problem: str = ""
    warning: str = ""  # it is started all the same
    confined: bool = False  # it runs code that the model can edit
    is_moved: bool = False  # it starts in a folder of its own, and not in `root`
    confinement: Confinement | None = None  # with none, as under --no-sandbox, it runs outside

    def __repr__(self) -> str:
        return f"<the MCP server {self.name}>"


def read(path: Path) -> dict[str, Any]:
    """A file's entries by name."""
    servers = servers_in(read_object(path))
    if not isinstance(servers, dict):
        raise McpError(f'{path} must hold {{"mcpServers": {{"NAME": {{...}}}}}}')
    if len(servers) > MAX_SERVERS:
        raise McpError(f"{path} names over {MAX_SERVERS} servers")
    return servers


def read_object(path: Path) -> dict[str, Any]:
    """It may have comments and trailing commas."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is over 1 MiB")
        text = without_comments(path.read_text(encoding="utf-8-sig"))
        document = json.loads(text.rstrip() or "{}", object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        where = f"{path}, line {error.lineno}, column {error.colno}"
        raise McpError(f"{where}: not valid JSON: {cause}{stray_character(text, error)}") from None
    except UnicodeDecodeError:
        raise McpError(f"{path} is not UTF-8; save it as that") from None
    except OSError as error:
        raise McpError(f"{path}: {error.strerror}") from None
    except RecursionError:
        raise McpError(f"{path} nests too deep; correct its brackets") from None
    except ValueError as error:
        raise McpError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise McpError(f"{path} must hold an object, in braces")
    return document


def servers_in(document: Mapping[str, Any]) -> Any:
    """What is under "mcpServers" or "servers", or else the entries that stand at the top."""
    tables = {_loose(key): value for key, value in document.items()}
    for wrapper in ("mcpservers", "servers"):
        if wrapper in tables and not _is_an_entry(tables[wrapper]):
            return tables[wrapper]
    bare = {key: value for key, value in document.items() if key not in ("$schema", "inputs")}
    return bare if not bare or any(map(_is_an_entry, bare.values())) else None


def describe(name: str, given: Any, root: Path, state_dir: Path, *, expand: bool = True) -> Config:
    expansion = Expansion(root)
    try:
        entry = _entry(given, expansion if expand else None)
    except (ValueError, RecursionError) as error:
        problem = str(error).replace("`$.", "`")
        return Config(name, root, state_dir, problem=problem, warning=_unset(expansion))
    secrets = {*secrets_in(entry.env | entry.headers).values(), entry.oauth.client_secret}
    for value in (entry.url, *entry.args):
        secrets.update(url_passwords(value))
    secrets = {each for each in secrets if not (expansion.unset and has_variable(each))}
    kept = filter(can_be_blanked, map(str.strip, secrets | expansion.secrets))
    return Config(name, root, state_dir, entry, frozenset(kept), warning=_unset(expansion))


def ignored_keys(given: Any) -> list[str]:
    """Those of an entry that only other clients know."""
    known = _keys_of(ServerEntry)
    return [key for key in given if _loose(key) not in known] if isinstance(given, dict) else []


def _unset(expansion: Expansion) -> str:
    return " and ".join(f"the variable {name} is not set" for name in expansion.unset)


def _is_an_entry(value: Any) -> bool:
    return isinstance(value, Mapping) and any(
        _loose(key) in ("command", "url", "disabled", *_OTHER_NAMES)
        and isinstance(each, str | bool)
        for key, each in value.items()
    )


def _entry(given: Any, expansion: Expansion | None) -> ServerEntry:
    if not isinstance(given, Mapping):
        raise ValueError('it must be an object with a "command" or a "url"')
    fields = _fields(given, ServerEntry)
    if fields.get("disabled") is True or fields.get("enabled") is False:
        return ServerEntry(disabled=True)
    if isinstance(fields.get("oauth"), Mapping):
        fields["oauth"] = _fields(fields["oauth"], OAuth)
        if isinstance(scopes := fields["oauth"].get("scopes"), str):
            fields["oauth"]["scopes"] = [scopes]
    for key in ("env", "headers"):
        if isinstance(fields.get(key), Mapping):
            fields[key] = {name: _as_text(value) for name, value in fields[key].items()}
    if isinstance(fields.get("args"), list):
        fields["args"] = list(map(_as_text, fields["args"]))
    entry = msgspec.convert(fields, ServerEntry, strict=False)
    if expansion:
        entry = msgspec.convert(expansion.of(msgspec.to_builtins(entry)), ServerEntry)
    if entry.oauth.scopes:
        words = tuple(" ".join(entry.oauth.scopes).split())
        entry = replace(entry, oauth=replace(entry.oauth, scopes=words))
    command, url = entry.command.strip(), entry.url.strip()
    if bool(command) == bool(url):
        raise ValueError('it needs either a "command" or a "url"')
    kind = entry.type.strip().lower() or ("http" if url else "stdio")
    kind = _TYPES.get(kind, kind)
    if kind not in (("http", "sse") if url else ("stdio",)):
        raise ValueError('"type" is "stdio" with a "command", and "http" or "sse" with a "url"')
    if url and not (re.match(r"(?i)https?://[^/\s]", url)):
        raise ValueError('"url" must start with https:// or http://')
    headers = {name.strip(): value.strip() for name, value in entry.headers.items()}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{value}", re.ASCII):
            raise ValueError(f"the header {name!r} must be one line of ASCII")
    if entry.oauth.client_secret and not entry.oauth.issuer:
        raise ValueError('"clientSecret" needs "issuer", the only place that it may be sent to')
    return replace(entry, type=kind, command=command, url=url, headers=headers)


def _keys_of(kind: type[Struct]) -> dict[str, str]:
    own = {_loose(key): key for key in kind.__struct_encode_fields__} | {"enabled": "enabled"}
    return own | _OTHER_NAMES if kind is ServerEntry else own


def _fields(given: Mapping[str, Any], kind: type[Struct]) -> dict[str, Any]:
    """Other clients' keys are let be, but a near miss of one of ours is a slip."""
    known = _keys_of(kind)
    fields = {}
    for key, value in given.items():
        if _loose(key) not in known:
            from difflib import get_close_matches

            if near := get_close_matches(_loose(key), known, 1, 0.8):
                raise ValueError(f'there is no key "{key}"; did you mean "{known[near[0]]}"?')
        elif value is not None:
            fields[known[_loose(key)]] = value
    return fields


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f'"{key}" is given twice; remove one')
        found[key] = value
    return found


def _as_text(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return json.dumps(value) if isinstance(value, int | float) else value


def _loose(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()
