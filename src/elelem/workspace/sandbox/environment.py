"""The environment of a command: no keys, nothing that waits for a person, caches it can write."""

import os
import re
from collections.abc import Collection, Mapping

from elelem.base.secrets import is_declared, without_secrets

_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL"), "false"),
    **dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),  # takes git's own suggestion
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",  # or what a stopped command had printed would be lost
}
_CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "GOCACHE": "go-build",
    "CCACHE_DIR": "ccache",
    "GRADLE_USER_HOME": "gradle",
    "BUN_INSTALL_CACHE_DIR": "bun",
}
# A look for a newer release would be a question about the network, for a command that needs none.
_NO_UPDATE_CHECKS = {
    "npm_config_update_notifier": "false",  # pnpm's too
    "NO_UPDATE_NOTIFIER": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "DENO_NO_UPDATE_CHECK": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "CHECKPOINT_DISABLE": "1",  # Terraform and Prisma
}
_FOR_GIT_AND_SSH = r"(SSH|GIT|GH|GITHUB|GITLAB|GPG)_.*|XAUTHORITY|(?i:\w+_proxy)"


def scrubbed(
    environ: Mapping[str, str], secret_names: Collection[str], passed: Collection[str]
) -> dict[str, str]:
    """`environ` with no secrets but those `passed`, and nothing that waits for a person."""
    kept = without_secrets(environ, names=secret_names, passed=passed)
    if "GIT_CONFIG_KEY_0" not in kept:  # git refuses to run with part of this set
        kept = {n: v for n, v in kept.items() if not re.match("GIT_CONFIG_(COUNT|VALUE_)", n)}
    return kept | _UNATTENDED


def for_git_and_ssh(environ: Mapping[str, str]) -> dict[str, str]:
    """What `scrubbed` may have left out that a push needs. A provider's key is never among it."""
    keys = {value for name, value in environ.items() if is_declared(name) or "API_KEY" in name}
    return {
        name: value
        for name, value in environ.items()
        if re.fullmatch(_FOR_GIT_AND_SSH, name) and value not in keys and name not in _UNATTENDED
    }


def confined(tmp: str, cache: str, git_config: str) -> dict[str, str]:
    """What points tools away from the places that the sandbox closes."""
    return {
        **{name: os.path.join(cache, folder).rstrip("/") for name, folder in _CACHES.items()},
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"), tmp),
        **_NO_UPDATE_CHECKS,
        "SPAWN_WRAP_SHIM_ROOT": tmp,  # or nyc before 15 makes a folder in the home folder
        "GIT_CONFIG_GLOBAL": git_config,
        "TAR_OPTIONS": "--no-same-owner",  # root's tar would fail to chown
    }


def for_java(environ: Mapping[str, str], tmp: str) -> dict[str, str]:
    """Java ignores TMPDIR, and only bubblewrap can give it a /tmp. The user's own options win."""
    given = environ.get("JAVA_TOOL_OPTIONS", "")
    return {"JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={tmp} {given}".strip()}
