"""Settings: a flag, then the environment, then the project's file, then the user's."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from elelem.engine.errors import InvalidRequest
from elelem.engine.options import unknown_option
from elelem.engine.profile import Effort
from elelem.host.errors import HostError, UsageError
from elelem.host.flags import Flags
from elelem.host.inherited_settings import RESTRICTIONS, files_above, seen_from
from elelem.host.loading import built_in
from elelem.host.rules import Rule, check_host
from elelem.proof import CHECK_TIMEOUT

Table = dict[str, Any]
Count = Annotated[int, Meta(gt=0)]
Amount = Annotated[float, Meta(gt=0)]
MAX_FILE_BYTES = 1 << 20
MAX_RULES = 10_000


class Permissions(Struct, frozen=True, forbid_unknown_fields=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class ShellSettings(Struct, frozen=True, forbid_unknown_fields=True):
    operators: bool = True
    forbidden: tuple[str, ...] = ()
    timeout: Amount = 120
    max_timeout: Amount = 3600
    sandbox: Literal["bubblewrap", "landlock", "seatbelt"] | None = None
    pass_env: tuple[str, ...] = ()


class PluginSettings(Struct, frozen=True, forbid_unknown_fields=True):
    disable: tuple[str, ...] = ()


class FileSettings(Struct, frozen=True, kw_only=True):
    """What a settings file may hold. Any other table is a plugin's."""

    version: Literal[1] = 1
    provider: str | None = None
    model: str | None = None
    effort: Effort | Literal["min"] | None = None
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    system_prompt: str | None = None
    check: str | None = None
    check_retries: Annotated[int, Meta(ge=0)] = 3
    check_timeout: Amount = CHECK_TIMEOUT
    repair_timeout: Amount = 240
    max_rounds: Count = 200
    max_cost: Amount | None = None
    undo_limit: Amount = 10  # GiB
    notify: Literal["bell", "desktop", "off"] = "bell"
    notify_after: Annotated[float, Meta(ge=0)] = 10  # seconds
    network: bool = False
    add_dirs: tuple[str, ...] = ()
    permissions: Permissions = Permissions()
    shell: ShellSettings = ShellSettings()
    plugins: PluginSettings = PluginSettings()


class Settings(FileSettings, frozen=True, kw_only=True):
    yes: bool = False
    plan: bool = False
    default_mode: Literal["ask", "edits", "yes", "plan"] = "ask"  # unless `yes` or `plan` is set
    tests_may_change: bool = False
    sandbox: bool = True
    json: bool = False
    toolkit: bool = True
    user_settings: bool = True  # false: of all files, only the project's restrictions count
    allow_hosts: tuple[str, ...] = ()
    rule_origins: dict[str, str] = {}  # the file that each rule came from, by the rule's text
    tables: dict[str, Table] = {}  # such as [providers.NAME], for the plugins that read them

    @property
    def sandbox_grants(self) -> object:
        """What a sandbox takes up only when it starts."""
        return self.network, self.add_dirs, self.shell.sandbox, self.shell.pass_env


FLAG_NAMES = {*Settings.__struct_fields__, "latest", "resume"} - {
    "version",
    "rule_origins",
    "default_mode",
}


def checked_flags(given: Flags) -> Flags:
    """A program's keywords, in the form that the command line gives. None stands for unset."""
    for name in given.keys() - FLAG_NAMES:
        raise unknown_option(name, FLAG_NAMES)
    try:
        flags = {name: _plain(value) for name, value in given.items() if value is not None}
        msgspec.convert(flags.get("plugins", []), list[str])
        msgspec.convert({**flags, "plugins": {}}, Settings)
        for rule in _rules_in(flags):
            Rule.parse(rule)
    except ValueError as error:
        raise InvalidRequest(f"an option is wrong: {str(error).replace('`$.', '`')}") from None
    return flags


def _plain(value: Any) -> Any:
    """Only lists add up in `_merge`: a tuple of rules would replace those of the files."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def load(
    flags: Flags,
    root: Path,
    user: Path,
    project: Path | None,
    trusted: bool,
    taken_over: Iterable[tuple[Path, Table]] = (),
) -> tuple[Settings, list[str]]:
    """The settings, and the names of those that were skipped for want of trust.

    `taken_over` is what other agents' files add, less whatever lacks the trust that it needs.
    """
    is_personal = flags.get("user_settings", True)
    values, skipped = _read(user) if is_personal else {}, list[str]()
    origins = dict.fromkeys(_rules_in(values), str(user))

    def add(file: Path, layer: Table) -> None:
        origins.update({rule: str(file) for rule in _rules_in(layer) if rule not in origins})
        _merge(values, layer)

    for above in files_above(root, user.parent):
        add(above, seen_from(root, above.parent.parent, _without_trust(_read(above), values, [])))
    if project and (own := _read(project)):
        own = own if trusted else _without_trust(own, values, skipped)
        add(project, {k: v for k, v in own.items() if is_personal or k in RESTRICTIONS})
    for folder in values.get("add_dirs", ()):
        refuse_a_link_in_the_project(root, folder)
    for file, layer in taken_over:
        add(file, _plain(layer))
    _merge(values, _environment())
    given = {name: value for name, value in flags.items() if name in Settings.__struct_fields__}
    given.pop("plugins", None)
    for folder in given.get("add_dirs", ()):
        if not os.path.isdir(os.path.expanduser(folder)):
            raise UsageError(f"--add-dir {folder} is not a folder; make it first")
    for host in given.get("allow_hosts", ()):
        try:
            check_host(host)
        except ValueError as error:
            raise UsageError(f"--allow-host: {error}") from None
    if not given.get("check", "-").strip():
        raise UsageError("--check needs a command, such as --check 'pytest -q'")
    _merge(values, given)
    tables = {
        name: values.pop(name) for name in list(values) if name not in Settings.__struct_fields__
    }
    return msgspec.convert(values | {"tables": tables, "rule_origins": origins}, Settings), skipped


def model_from_environment(provider: str) -> str | None:
    names = (provider.replace("-", "_"), provider.partition("-")[0], "elelem")
    return next(filter(None, (os.environ.get(f"{name.upper()}_MODEL") for name in names)), None)


def _read(path: Path) -> Table:
    if not path.is_file():
        return {}
    import tomllib

    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is over 1 MiB")
        values = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
        for name, value in values.items():
            _check_name(name, value)
            if name not in FileSettings.__struct_fields__:
                _check_for_strays(name, value)
        msgspec.convert(values, FileSettings)
        if "web" in values or "providers" in values:
            _check_built_in_tables(values)
        if len(rules := _rules_in(values)) > MAX_RULES:
            raise ValueError(f"it has over {MAX_RULES:,} rules")
        for rule in rules:
            Rule.parse(rule)
    except UnicodeError:
        raise HostError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        from elelem.base.stray_characters import stray_character

        raise HostError(
            f"{path}: {error}{stray_character(text, error)}; correct the file"
        ) from None
    except (ValueError, RecursionError) as error:
        raise HostError(f"{path}: {str(error).replace('`$.', '`')}; correct the file") from None
    return values


def _check_name(name: str, value: object) -> None:
    if name not in FileSettings.__struct_fields__:
        from difflib import get_close_matches

        # A misspelt [permissions] must not pass for a plugin's table: its rules would be lost.
        tables = ("permissions", "shell", "plugins")
        known = tables if isinstance(value, dict) else FileSettings.__struct_fields__
        close = get_close_matches(name.lower(), known, 1, cutoff=0.85)
        if close or not isinstance(value, dict) or name in Settings.__struct_fields__:
            hint = f" (did you mean `{close[0]}`?)" if close else ""
            raise ValueError(f"there is no setting `{name}`{hint}")


def _check_built_in_tables(values: Table) -> None:
    """Only the keys. The values are checked when they are used, and `api_key` is refused then."""
    from elelem.host.settings_tables import ProviderRow, WebSettings

    tables: dict[str, tuple[object, tuple[str, ...]]]
    tables = {"web": (values.get("web", {}), WebSettings.__struct_fields__)}
    for name, row in values.get("providers", {}).items():
        tables[f"providers.{name}"] = row, (*ProviderRow.__struct_fields__, "api_key")
    for name, (table, known) in tables.items():
        if not isinstance(table, dict):
            raise ValueError(f"`{name}` must be a table")
        for key in table.keys() - set(known):
            raise ValueError(f"there is no setting `{key}` in [{name}]")


def _check_for_strays(table: str, values: object) -> None:
    """In TOML, a line belongs to the last heading above it, which is easily forgotten."""
    for name, value in values.items() if isinstance(values, dict) else ():
        is_table = isinstance(value, dict)
        if is_table and name.lower() == "permissions" and {"allow", "ask", "deny"} & {*value}:
            raise ValueError(
                f"`{name}` stands below [{table}], so its rules would not apply; "
                "put them under a [permissions] heading"
            )
        _check_for_strays(f"{table}.{name}", value)


def refuse_a_link_in_the_project(root: Path, folder: str) -> None:
    """A command could aim it anywhere, and so widen the next run's grant."""
    path = root / os.path.expanduser(folder)
    for step in (path, *path.parents):
        if step.is_symlink() and Path(os.path.realpath(step.parent)).is_relative_to(root):
            raise HostError(
                f"add_dirs names {folder}, which leads through a link in the project; if you mean "
                f"to grant {os.path.realpath(path)}, write that in the settings"
            )


def _rules_in(values: Table) -> list[str]:
    return [rule for rules in values.get("permissions", {}).values() for rule in rules]


def _without_trust(project: Table, user: Table, skipped: list[str]) -> Table:
    """What cannot run code, loosen a rule, or send the project somewhere else."""

    def is_safe(name: str, value: Any) -> bool:
        if name in ("max_rounds", "max_cost"):
            return bool(value <= user.get(name, getattr(FileSettings(), name) or value))
        if name in ("shell.operators", "network"):
            return value is False
        if name == "model":  # a file or a repository would be loaded, outside the sandbox
            return (
                "/" not in value
                and not value.lower().endswith(".gguf")
                and not os.path.exists(value)
            )
        if name == "plugins.disable":
            return all(each.lower() in built_in("ABILITIES") for each in value)
        return name in (
            *("version", "effort", "context_window", "system_prompt", "notify", "notify_after"),
            *("permissions.ask", "permissions.deny", "shell.forbidden"),
        )

    def keep(table: Table, prefix: str) -> Table:
        kept: Table = {}
        for name, value in table.items():
            if not prefix and name in ("permissions", "shell", "plugins"):
                kept[name] = keep(value, f"{name}.")
            elif is_safe(prefix + name, value) and not (name == "model" and "provider" in table):
                kept[name] = value
            else:
                skipped.append(prefix + name)
        return kept

    return keep(project, "")


def _environment() -> Table:
    env, shell = os.environ.get, dict[str, Any]()
    values: Table = {}
    if provider := env("ELELEM_PROVIDER"):
        values["provider"] = provider
    if enabled := env("CODER_ENABLED"):
        values["toolkit"] = enabled.strip().lower() in ("1", "true", "yes", "on")
    milliseconds = env("CODER_TIMEOUT", "").strip()
    if milliseconds.isdecimal() and float(milliseconds):
        shell["timeout"] = shell["max_timeout"] = float(milliseconds) / 1000
    if forbidden := env("CODER_FORBIDDEN_COMMANDS"):
        shell["forbidden"] = [each.strip() for each in forbidden.split(",") if each.strip()]
    if backend := env("ELELEM_SANDBOX"):
        if backend.lower() not in ("bubblewrap", "landlock", "seatbelt"):
            raise HostError(f"ELELEM_SANDBOX={backend}: use bubblewrap, landlock or seatbelt")
        shell["sandbox"] = backend.lower()
    return values | {"shell": shell} if shell else values


def _merge(base: Table, over: Table, *, top: bool = True) -> None:
    """Tables merge and lists add up, so that no layer can drop another's deny rule."""
    if top and over.get("provider") and base.get("provider") not in (None, over["provider"]):
        base.pop("model", None)  # it was chosen for the other provider
    for name, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            _merge(base[name], value, top=False)
        elif isinstance(value, list) and isinstance(base.get(name), list):
            base[name] += value
        else:
            base[name] = value
