"""Other coding agents, at pinned versions: how to install each and run it with no way out.

They call home by default, so they only ever run through `isolated`: in namespaces of their own
with loopback alone and the environment given. Start the mock model inside, too. Linux only.

    scripts/bench peers [NAME ...]      # install into .cache/peers/
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / ".cache" / "peers"
KEY = "dummy-key-0123456789"


@dataclass(frozen=True)
class Peer:
    """In `env` and `home`, <url> stands for the mock model's address."""

    registry: str  # "npm" or "pypi"
    packages: tuple[str, ...]
    program: str = "python"
    post_install: tuple[str, ...] = ()  # a package's own install script, run isolated
    env: Mapping[str, str] = field(default_factory=dict)
    home: Mapping[str, str] = field(default_factory=dict)  # files to write: path -> text
    links: Mapping[str, str] = field(default_factory=dict)  # path -> glob in the installation
    copies: Mapping[str, str] = field(default_factory=dict)  # the same, for files it may change
    model: str = ""  # what to ask it for


def _switched_on(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "1")


_OPENCODE_CONFIG = {
    "share": "disabled",
    "provider": {
        "mock": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": "<url>/v1", "apiKey": KEY},
            "models": {"mock": {}},
        }
    },
}
_CODEX_CONFIG = """\
model_provider = "mock"
approval_policy = "never"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
# Or its sandbox makes an empty /tmp/.git for a while, and all of /tmp looks like a repository.
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.mock]
name = "mock"
base_url = "<url>/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""
_PI_PROVIDER = {
    "baseUrl": "<url>/v1",
    "api": "openai-completions",
    "apiKey": KEY,
    "models": [{"id": "mock"}],
}
_LITELLM = {
    "OPENAI_API_BASE": "<url>/v1",
    "OPENAI_API_KEY": KEY,
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}

PEERS = {
    "claude-code": Peer(
        "npm",
        ("@anthropic-ai/claude-code@2.1.358",),
        program="claude",
        post_install=("node", "node_modules/@anthropic-ai/claude-code/install.cjs"),
        env={"ANTHROPIC_BASE_URL": "<url>", "ANTHROPIC_API_KEY": KEY}
        | _switched_on("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY")
        | _switched_on("DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING"),
    ),
    "codex": Peer(
        "npm",
        ("@openai/codex@0.177.3",),
        program="codex",
        env={"MOCK_KEY": KEY},
        home={".codex/config.toml": _CODEX_CONFIG},
        model="gpt-5.5",
    ),
    "opencode": Peer(
        "npm",
        ("opencode-ai@1.19.5", "@opencode-ai/plugin@1.19.3"),
        program="opencode",
        post_install=("node", "node_modules/opencode-ai/postinstall.mjs"),
        env={"OPENCODE_CONFIG_CONTENT": json.dumps(_OPENCODE_CONFIG), "npm_config_offline": "true"}
        | _switched_on("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH")
        | _switched_on("OPENCODE_DISABLE_LSP_DOWNLOAD", "OPENCODE_DISABLE_DEFAULT_PLUGINS"),
        # Unless it finds its plugin package here, every start tries to install it.
        links={".config/opencode/node_modules": "node_modules"},
        copies={
            ".config/opencode/package.json": "package.json",
            ".config/opencode/package-lock.json": "package-lock.json",
        },
        model="mock/mock",
    ),
    "opencode-2": Peer(
        "npm",
        ("@opencode/cli@2.2.5",),
        program="opencode",
        post_install=("node", "node_modules/@opencode/cli/postinstall.mjs"),
        env={"OPENCODE_CONFIG_CONTENT": json.dumps(_OPENCODE_CONFIG), "npm_config_offline": "true"}
        | _switched_on("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH"),
        model="mock/mock",
    ),
    "aider": Peer(
        "pypi",
        ("aider-chat==0.86.2",),
        program="aider",
        env=_LITELLM | {"AIDER_ANALYTICS": "false"},
        # A fresh price list spares it the attempt to download one.
        copies={
            ".aider/caches/model_prices_and_context_window.json": (
                "lib/*/site-packages/litellm/model_prices_and_context_window_backup.json"
            )
        },
        model="openai/gpt-4o",
    ),
    "pi": Peer(
        "npm",
        ("@mariozechner/pi-coding-agent@0.73.1",),
        program="pi",
        env={"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        home={".pi/agent/models.json": json.dumps({"providers": {"mock": _PI_PROVIDER}})},
        model="mock",
    ),
    "mini-swe-agent": Peer(
        "pypi",
        ("mini-swe-agent==2.4.6",),
        program="mini",
        env=_LITELLM | {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"},
        model="openai/gpt-4o",
    ),
    "openai": Peer("pypi", ("openai==3.76.1",)),
    "pydantic-ai": Peer("pypi", ("pydantic-ai-slim[openai]==2.82.0",)),
}

# Machine-wide settings of the peers are hidden too. Nothing runs unless every step succeeds.
_ENTER = """
set -e
ip link set lo up
for folder in /etc/claude-code /etc/codex /etc/opencode; do
    if [ -d "$folder" ]; then mount -t tmpfs empty "$folder"; fi
done
env -i "$@"
"""


def isolated(command: Sequence[str | Path], env: Mapping[str, str]) -> list[str]:
    """A command line that runs `command` cut off, with only `env`. All it starts dies with it."""
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid():
        unshare.append("--map-root-user")
    variables = [f"{name}={value}" for name, value in env.items()]
    enter = ["sh", "-c", _ENTER, "sh", *variables, *map(str, command)]
    return ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", *unshare, *enter]


def install(name: str) -> Path:
    """Install a peer unless it is there already. Returns a folder for PATH with its program."""
    peer, folder = PEERS[name], CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp, wanted = folder / "installed", f"{folder} {peer.packages}"
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(folder, ignore_errors=True)
            {"npm": _from_npm, "pypi": _from_pypi}[peer.registry](peer, folder)
            stamp.write_text(wanted)
    return folder / "path"


def configure(name: str, home: Path, url: str) -> dict[str, str]:
    """Furnish a fresh home folder for a peer. Returns the variables that aim it at `url`."""
    peer = PEERS[name]
    for path in (*peer.home, *peer.links, *peer.copies):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
    for path, text in peer.home.items():
        (home / path).write_text(text.replace("<url>", url))
    for path, pattern in peer.links.items():
        (home / path).unlink(missing_ok=True)
        (home / path).symlink_to(next((CACHE / name).glob(pattern)))
    for path, pattern in peer.copies.items():
        shutil.copyfile(next((CACHE / name).glob(pattern)), home / path)
    return {variable: value.replace("<url>", url) for variable, value in peer.env.items()}


def _from_npm(peer: Peer, folder: Path) -> None:
    path = folder / "path"
    path.mkdir(parents=True)
    (folder / "package.json").write_text("{}")
    quiet = ["--no-audit", "--no-fund", "--loglevel=error"]
    npm = ["npm", "install", "--ignore-scripts", "--save-exact", *quiet, *peer.packages]
    subprocess.run(npm, cwd=folder, check=True)
    (path / "node").symlink_to(shutil.which("node") or "node")
    (path / peer.program).symlink_to(folder / "node_modules" / ".bin" / peer.program)
    if peer.post_install:
        with tempfile.TemporaryDirectory() as home:
            env = {"HOME": home, "PATH": str(path), "npm_config_offline": "true"}
            subprocess.run(isolated(peer.post_install, env), cwd=folder, check=True)


def _from_pypi(peer: Peer, folder: Path) -> None:
    uv, python = Path(sys.executable).with_name("uv"), folder / "bin" / "python"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "-p", python, *peer.packages], check=True)
    (folder / "path").mkdir()
    launcher = folder / "path" / peer.program  # a link to a venv's python would leave the venv
    launcher.write_text(f'#!/bin/sh\nexec "{folder / "bin" / peer.program}" "$@"\n')
    launcher.chmod(0o755)


def main(argv: Sequence[str]) -> int:
    if unknown := set(argv) - set(PEERS):
        sys.exit(f"Unknown peer {', '.join(sorted(unknown))}. Choose from {', '.join(PEERS)}.")
    for name in argv or PEERS:
        print(name, install(name))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
