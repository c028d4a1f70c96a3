"""The user's settings for pip, uv, npm, cargo and go, copied for commands without their secrets."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from elelem.base.secrets import is_secret_name

if TYPE_CHECKING:
    from elelem.workspace.network.hosts import Endpoint

# A password may hold a slash that was not escaped. What follows a host's colon is a port.
_LOGIN = r"""[^\s/"]*|[\w.%@-]+:(?![0-9]+[/,|']|\$)[^\s"@]*"""
_URL = rf"""(https?://)(?:({_LOGIN})@)?([^\s/"',|?#]+)([^\s"',|]*)"""
_INDEX_VARIABLE = (
    r"(?i)(pip|uv)_(extra_|default_)?(index|index_url|find_links)|npm_config_(.*:)?registry"
    r"|yarn_(npm_)?registry(_server)?|corepack_npm_registry|cargo_registries_.*_index|goproxy"
)
_INDEX_KEY = r"(?i)(extra-)?index(-url)?|find-links|url|(.*:)?registry|goproxy"
# These name what the sandbox closes, or would lead past its proxy.
_LEFT_OUT = r"(?i)(https?-)?proxy|noproxy|cache(-dir)?|go(mod)?cache|gopath|log|logs-dir|no-input"
_CERTIFICATE_KEYS = ("cert", "cafile", "cainfo")
_SIZE_LIMIT = 1 << 20
_BROKEN = "\0"  # the key for why a file could not be read


class UserIndexes:
    """`environ` is elelem's own, and `passed` names the variables that commands get as they are."""

    def __init__(self, environ: Mapping[str, str], passed: Collection[str] = ()) -> None:
        self._environ, self._passed = environ, passed
        self._home = environ.get("HOME") or os.path.expanduser("~")
        self._urls: dict[str, str] = {}  # each index, and where it was found
        self._locked: dict[str, str] = {}  # those whose credentials are withheld
        self._pip_indexes: list[str] = []
        self._go_settings: dict[str, str] = {}
        self._variables = {
            name: self._value(value, name, is_index=True, is_pip=name.startswith("PIP_"))
            for name, value in environ.items()
            if "://" in value and name not in passed and re.fullmatch(_INDEX_VARIABLE, name)
        }
        for name in passed:
            if re.fullmatch(_INDEX_VARIABLE, name):
                self._urls |= {_bare(url): name for url in re.finditer(_URL, environ.get(name, ""))}
        self._folder = ""
        self.cargo_config = ""

    def copy_to(self, folder: str) -> dict[str, str]:
        """Write the copies, and return the variables that lead to them."""
        self._folder = folder
        home, env = self._home, self._environ.get
        config = env("XDG_CONFIG_HOME") or f"{home}/.config"
        mac = f"{home}/Library/Application Support"
        shared = (env("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
        for path in (*(f"{each}/pip/pip.conf" for each in shared), "/etc/pip.conf"):
            self._lines(path)  # commands read these themselves
        own_pip = (f"{home}/.pip/pip.conf", f"{mac}/pip/pip.conf", f"{config}/pip/pip.conf")
        pip = [named] if (named := env("PIP_CONFIG_FILE")) else own_pip
        npm = env("NPM_CONFIG_USERCONFIG") or env("npm_config_userconfig") or f"{home}/.npmrc"
        go = [named] if (named := env("GOENV")) else [f"{mac}/go/env", f"{config}/go/env"]
        variables = dict(self._variables)

        def offer(name: str, text: str, *pointers: str) -> None:
            if text:
                variables.update(dict.fromkeys(pointers, self._write(name, text)))

        offer("pip.conf", _merged_ini([self._lines(path) for path in pip]), "PIP_CONFIG_FILE")
        offer("npmrc", self._lines(npm), "NPM_CONFIG_USERCONFIG", "npm_config_userconfig")
        offer("go.env", "".join(map(self._lines, go)), "GOENV")
        system_uv = self._tables("/etc/uv/uv.toml")
        if named := env("UV_CONFIG_FILE"):
            offer("uv.toml", _toml(self._tables(named)), "UV_CONFIG_FILE")
        elif own_uv := self._tables(f"{config}/uv/uv.toml"):
            # As the system's settings, since UV_CONFIG_FILE would shut out the project's own.
            offer("uv/uv.toml", _toml(system_uv | own_uv))
            variables["XDG_CONFIG_DIRS"] = ":".join((folder, *shared))
        self.cargo_config = _toml(self._tables(cargo_config(self._environ)))
        locked = [url for url in self._pip_indexes if url in self._locked]
        if locked and len(set(self._pip_indexes)) > 1:
            # pip passes over an index that turns it away, and would take a stranger's package.
            for name in {"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"} - set(self._passed):
                variables[name] = locked[0]
        return variables

    def go_setting(self, name: str) -> str:
        return self._environ.get(name) or self._go_settings.get(name, "")

    @property
    def any_on_loopback(self) -> bool:
        return any(re.search(r"//(localhost|127\.|\[::1|0\.0\.0\.0)", url) for url in self._urls)

    def endpoints(self) -> tuple["Endpoint", ...]:
        return tuple(endpoint for url in self._urls for endpoint in _endpoint_of(url))

    def note_on(self, endpoint: "Endpoint") -> str | None:
        """What a command should be told when it connects there."""
        for url, source in self._locked.items():
            if endpoint in _endpoint_of(url):
                return (
                    f"The sandbox withholds the credentials for {endpoint.grant} that are in "
                    f"{source}. If that index turns the command away, do not use another: the "
                    "user can approve the command as unconfined, or give the credentials in a "
                    "variable that the setting shell.pass_env names."
                )
        return None

    def _lines(self, path: str) -> str:
        """A file of `key = value` lines, where an indented line continues a value."""
        kept, key, is_pip = [], "", "pip" in os.path.basename(path) or path == self._pip_file
        for line in _read(path).splitlines():
            if not line.strip() or line.lstrip().startswith(("#", ";")):
                continue
            start, value = "", line
            if line.startswith("["):
                kept.append(line)
                continue
            if not (is_pip and line[0].isspace() and key):
                parts = re.match(r"(.*?)\s*(?:[=:]|$)" if is_pip else r"(.*?)\s*(?:=|$)", line)
                assert parts
                key, start, value = parts[1].strip(), parts[0], line[parts.end() :]
            name = key.rpartition(":")[2].replace("_", "-") if not key.isupper() else key
            if key.startswith("GO"):
                self._go_settings[key] = value.strip()
            if is_secret_name(name):
                if all(each in self._passed for each in re.findall(r"\$\{(\w+)", value) or [""]):
                    kept.append(line)
                elif key.startswith("//"):  # as in //registry.example.com/:_authToken
                    for scheme in ("http:", "https:"):
                        self._locked[scheme + key.rpartition(":")[0]] = path
            elif not re.fullmatch(_LEFT_OUT, name):
                kept.append(start + self._setting(name, value, path, is_pip=is_pip))
        return "".join(f"{line}\n" for line in kept)

    @property
    def _pip_file(self) -> str | None:
        return self._environ.get("PIP_CONFIG_FILE")

    def _tables(self, path: str) -> dict[str, Any]:
        if not (text := _read(path)):
            return {}
        import tomllib

        def cleaned(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                if "token" in value and isinstance(value.get("index"), str):
                    for url in re.finditer(_URL, value["index"]):
                        self._locked[_bare(url)] = path
                return {k: cleaned(k, v) for k, v in value.items() if _is_shown(k, v)}
            if isinstance(value, list):
                return [cleaned(key, each) for each in value]
            return self._setting(key, value, path) if isinstance(value, str) else value

        try:
            return dict(cleaned("", tomllib.loads(text)))
        except tomllib.TOMLDecodeError as error:
            # The tool must fail as it would outside, and not go on with the public index.
            return {_BROKEN: f"{path} is not valid TOML: {error}"}

    def _setting(self, key: str, value: str, source: str, *, is_pip: bool = False) -> str:
        if key in _CERTIFICATE_KEYS:
            text = _read(os.path.expanduser(value.strip()))
            if "CERTIFICATE" in text and "PRIVATE KEY" not in text:
                return self._write(f"certificates-{len(os.listdir(self._folder))}.pem", text)
        is_index = bool(re.fullmatch(_INDEX_KEY, key))
        return self._value(value, source, is_index=is_index, is_pip=is_pip and "index" in key)

    def _value(self, value: str, source: str, *, is_index: bool, is_pip: bool) -> str:
        for url in re.finditer(_URL, value) if is_index else ():
            self._urls[_bare(url)] = source
            self._pip_indexes += [_bare(url)] * is_pip
            if url[2]:
                self._locked[_bare(url)] = source
        return re.sub(_URL, _bare, value)

    def _write(self, name: str, text: str) -> str:
        os.makedirs(os.path.dirname(path := f"{self._folder}/{name}"), exist_ok=True)
        with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
        return path


def cargo_home(environ: Mapping[str, str]) -> str:
    return environ.get("CARGO_HOME") or f"{environ.get('HOME') or os.path.expanduser('~')}/.cargo"


def cargo_config(environ: Mapping[str, str]) -> str:
    older = f"{cargo_home(environ)}/config"
    return older if os.path.isfile(older) else f"{older}.toml"


def cargo_config_with_secrets(environ: Mapping[str, str]) -> list[str]:
    """The one such file in a folder that commands can read, if it must be hidden."""
    path = cargo_config(environ)
    return [path] if re.search(r"""(?i)\btoken["']?\s*=|://[^\s/"']*@""", _read(path)) else []


def _is_shown(key: str, value: object) -> bool:
    is_secret = is_secret_name(key) and "credential-provider" not in key
    return not re.fullmatch(_LEFT_OUT, key) and not (is_secret and not _is_a_table(value))


def _is_a_table(value: object) -> bool:
    """Such as a registry that is called `auth`, and not a variable given as `{value = ...}`."""
    return isinstance(value, dict) and "value" not in value


def _read(path: str) -> str:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        return file.read(_SIZE_LIMIT)


def _bare(url: re.Match[str]) -> str:
    return url[1] + url[3] + url[4]


def _endpoint_of(url: str) -> Iterator["Endpoint"]:
    from elelem.workspace.network.hosts import parse_endpoint

    try:
        yield parse_endpoint(url.split("/")[2], 443 if url.startswith("https") else 80)
    except ValueError:  # as with a ${VARIABLE} in it
        return


def _merged_ini(texts: list[str]) -> str:
    """Later files win, key by key."""
    if len(present := list(filter(None, texts))) < 2:
        return "".join(present)
    sections: dict[str, dict[str, str]] = {}
    for text in present:
        section: dict[str, str] = {}
        for entry in re.findall(r"(?m)^\S.*\n(?:[ \t].*\n)*", text):
            if entry.startswith("["):
                section = sections.setdefault(entry, {})
            else:
                section[re.split(r"\s*[=:]", entry)[0].replace("_", "-")] = entry
    return "".join(name + "".join(entries.values()) for name, entries in sections.items())


def _toml(tables: dict[str, Any]) -> str:
    if _BROKEN in tables:
        return f"{tables[_BROKEN]}\n"
    if not tables:
        return ""
    import tomlkit

    return tomlkit.dumps(tables)
