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

from elelem.base.secrets import can_be_blanked, secrets_in, url_passwords
from elelem.base.stray_characters import stray_character
from elelem.engine.errors import ElelemError

if TYPE_CHECKING:
    from elelem.mcp.confinement import Confinement

MAX_FILE_BYTES = 1 << 20
MAX_SERVERS = 100
SIGN_IN_SECONDS = 300
OpenUrl = Callable[[str], object]
_Seconds = Annotated[float, Meta(gt=0, le=86_400)]
_STRING = r'"(?>(?:[^"\\\n]|\\.)*)"?'
_TYPES = {"streamable-http": "http", "streamable_http": "http", "streamablehttp": "http"}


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
    confined: bool = False  # it runs code that the model can edit
    is_moved: bool = False  # it starts in a folder of its own, and not in `root`
    confinement: Confinement | None = None  # with none, as under --no-sandbox, it runs outside

    def __repr__(self) -> str:
        return f"<the MCP server {self.name}>"


def read(path: Path) -> dict[str, Any]:
    """A file's entries by name. It may have comments and trailing commas."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is over 1 MiB")
        text = _strict(path.read_text(encoding="utf-8-sig"))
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
    tables = {_loose(k): v for k, v in document.items()} if isinstance(document, dict) else {"": 0}
    servers: Any = tables.get("mcpservers", tables.get("servers", None if tables else {}))
    if not isinstance(servers, dict):
        raise McpError(f'{path} must hold {{"mcpServers": {{"NAME": {{...}}}}}}')
    if len(servers) > MAX_SERVERS:
        raise McpError(f"{path} names over {MAX_SERVERS} servers")
    return servers


def describe(name: str, given: Any, root: Path, state_dir: Path, *, expand: bool = True) -> Config:
    secrets: set[str] = set()
    try:
        entry = _entry(given, secrets if expand else None)
    except (ValueError, RecursionError) as error:
        return Config(name, root, state_dir, problem=str(error).replace("`$.", "`"))
    secrets.update(secrets_in(entry.env | entry.headers).values(), [entry.oauth.client_secret])
    for value in (entry.url, *entry.args):
        secrets.update(url_passwords(value))
    kept = filter(can_be_blanked, map(str.strip, secrets))
    return Config(name, root, state_dir, entry, frozenset(kept))


def _entry(given: Any, secrets: set[str] | None) -> ServerEntry:
    if not isinstance(given, Mapping):
        raise ValueError('it must be an object with a "command" or a "url"')
    fields = _fields(given, ServerEntry)
    if fields.get("disabled") is True or fields.get("enabled") is False:
        return ServerEntry(disabled=True)
    if isinstance(fields.get("oauth"), Mapping):
        fields["oauth"] = _fields(fields["oauth"], OAuth)
    for key in ("env", "headers"):
        if isinstance(fields.get(key), Mapping):
            fields[key] = {name: _as_text(value) for name, value in fields[key].items()}
    if isinstance(fields.get("args"), list):
        fields["args"] = list(map(_as_text, fields["args"]))
    entry = msgspec.convert(fields, ServerEntry, strict=False)
    if secrets is not None:
        entry = msgspec.convert(_expanded(msgspec.to_builtins(entry), secrets), ServerEntry)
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
    return msgspec.structs.replace(entry, type=kind, command=command, url=url, headers=headers)


def _fields(given: Mapping[str, Any], kind: type[Struct]) -> dict[str, Any]:
    """Other clients' keys are let be, but a near miss of one of ours is a slip."""
    known = {_loose(key): key for key in kind.__struct_encode_fields__} | {"enabled": "enabled"}
    fields = {}
    for key, value in given.items():
        if _loose(key) not in known:
            from difflib import get_close_matches

            if near := get_close_matches(_loose(key), known, 1, 0.8):
                raise ValueError(f'there is no key "{key}"; did you mean "{known[near[0]]}"?')
        elif value is not None:
            fields[known[_loose(key)]] = value
    return fields


def _expanded(value: Any, secrets: set[str]) -> Any:
    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        if setting := os.environ.get(name):
            secrets.add(setting)
        elif default is None and setting is None:
            raise ValueError(f"the variable {name} is not set")
        return setting or default or ""

    if isinstance(value, dict):
        return {key: _expanded(each, secrets) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_expanded(each, secrets) for each in value]
    if isinstance(value, str):
        if "${input:" in value:
            raise ValueError("${input:...} is not supported, only ${VAR} from the environment")
        return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}", fill, value)
    return value


def _strict(text: str) -> str:
    """Comments and trailing commas become spaces, so that errors keep their line and column.

    JSON5 is no substitute: it drops an unknown escape's backslash, and so changes a path unseen.
    """

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' else re.sub(".", " ", found[0])

    text = re.sub(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)", blank, text)
    return re.sub(rf"{_STRING}|,(?=\s*+[}}\]])", blank, text)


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
