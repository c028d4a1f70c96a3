"""Stands in for `cargo`. It gives `cargo test` a runner, and reports what does not compile."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from typing import NoReturn

from . import cargo_binary
from .invocation import Record, ShimCall, read_text
from .programs import answer, become, end_as, relay

_GLOBAL_OPTIONS_WITH_A_VALUE = ("--color", "--config", "-C", "-Z", "--explain")
_RUNS_NO_TESTS = frozenset(("--no-run", "--help", "-h"))
_MOST_LINES = 5000  # of the build's output, that are searched for errors


def main(arguments: list[str]) -> NoReturn:
    untouched, at = ["cargo", *arguments], subcommand_index(arguments)
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if own[at : at + 1] not in (["test"], ["t"]) or _RUNS_NO_TESTS & set(own):
        become(untouched)
    toolchain = [word for word in own[:1] if word.startswith("+")]
    about = answer(["cargo", *toolchain, "-vV"]) or ""
    version = re.search(r"^release: 1\.(\d+)[\s\S]*^host: (\S+)", about, re.MULTILINE)
    if version is None:
        become(untouched)
    try:
        invocation = ShimCall.begin("cargo")
        added = _options(invocation, own, version[2]) if int(version[1]) >= 63 else []
    except (OSError, ValueError, AttributeError):  # cargo will say what is wrong with its settings
        become(untouched)
    if not added:
        invocation.leave_out("it has a runner or a target of its own, or is older than 1.63")
        become(untouched)
    lines: list[str] = []

    def shown(line: str) -> str:
        if len(lines) < _MOST_LINES and re.search(r"error|-->", line):
            lines.append(line)
        return line

    # Any --config after the subcommand makes cargo forget those before it.
    added += [f"--config={value}" for value in _values(own[:at], "--config")]
    status = relay(["cargo", *arguments[: at + 1], *added, *arguments[at + 1 :]], shown)
    with invocation.guarded():
        is_unbuilt = status > 0 and not invocation.files(".report")
        errors = load_errors("".join(lines)) if is_unbuilt else []
        for error in errors:
            error["path"] = _located(invocation, error["path"])
        invocation.report("build", load_errors=errors)
        if status >= 0:
            invocation.repeat(cargo_binary.read_repeat)
    end_as(status)


def subcommand_index(arguments: list[str]) -> int:
    at = 0
    while at < len(arguments) and arguments[at].startswith(("-", "+")):
        at += 2 if arguments[at] in _GLOBAL_OPTIONS_WITH_A_VALUE else 1
    return at


def load_errors(text: str) -> list[Record]:
    """No test runs after any such error. Only an integration test's own is laid at its file."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    errors = re.findall(r"^(error(?:\[\w+\])?: .*)(?:\n *--> (.+):(\d+):\d+)?", text, re.MULTILINE)
    messages: dict[str, str] = {}
    for message, file, line in errors:
        if file:
            path = file if re.search(r"(^|/)tests/[^/]+\.rs$", file) and "src/" not in file else ""
            messages.setdefault(path, f"{file}:{line}: {message}")
    messages = messages or {"": errors[0][0] if errors else "the build failed"}
    return [{"path": path, "message": message[:400]} for path, message in messages.items()]


def _options(invocation: ShimCall, own: list[str], host: str) -> list[str]:
    """Empty if tests would not run under the shim's runner, or the user's would be lost."""
    import tomllib

    given = _values(own, "--config")
    texts = [*map(read_text, _config_files()), *(read_text(each) or each for each in given)]
    configs = [tomllib.loads(text) for text in texts]
    builds = [config.get("build", {}) for config in configs]
    targets = _values(own, "--target") or [os.environ.get("CARGO_BUILD_TARGET", "")]
    target = targets[0] or next((each["target"] for each in builds if "target" in each), host)
    if not isinstance(target, str) or not re.fullmatch(r"[\w-]+", target):
        return []
    has_runner = f"CARGO_TARGET_{target.upper().replace('-', '_')}_RUNNER" in os.environ or any(
        "runner" in table and (name == target or _may_hold(name, target))
        for config in configs
        for name, table in config.get("target", {}).items()
    )
    if has_runner or target.partition("-")[0] != host.partition("-")[0]:
        return []
    runner = json.dumps(invocation.launcher("cargo-binary"), ensure_ascii=False)
    settings = [f"target.{target}.runner={runner}"]
    has_rustdoc = {"RUSTDOC", "CARGO_BUILD_RUSTDOC"} & os.environ.keys()
    if not has_rustdoc and not any("rustdoc" in build for build in builds):
        script = f"{invocation.folder}/rustdoc"
        with open(script, "w") as file:
            file.write(f'#!/bin/sh\nexec {shlex.join(invocation.launcher("cargo-rustdoc"))} "$@"\n')
        os.chmod(script, 0o755)
        settings.append(f"build.rustdoc={json.dumps(script, ensure_ascii=False)}")
    options = [f"--config={setting}" for setting in settings]
    return options + ["--no-fail-fast"] * (invocation.thorough and "--no-fail-fast" not in own)


def _may_hold(condition: str, target: str) -> bool:
    """False for a `cfg(...)` that plainly names another system, as one for WebAssembly does."""
    if not condition.startswith("cfg("):
        return False
    named = re.findall(r'target_(?:arch|os) *= *"(\w+)"', condition)
    parts = target.replace("darwin", "macos").split("-")
    return bool(re.search(r"not\(|any\(", condition)) or all(name in parts for name in named)


def _values(words: list[str], option: str) -> list[str]:
    joined = [word.partition("=")[2] for word in words if word.startswith(f"{option}=")]
    return joined + [value for word, value in pairwise(words) if word == option]


def _folders_upwards() -> Iterator[str]:
    folder = os.getcwd()
    yield folder
    while folder != os.path.dirname(folder):
        yield (folder := os.path.dirname(folder))


def _config_files() -> list[str]:
    home = os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo")
    folders = [*(f"{folder}/.cargo" for folder in _folders_upwards()), home]
    return [f"{folder}/{name}" for folder in folders for name in ("config", "config.toml")]


def _located(invocation: ShimCall, path: str) -> str:
    """The compiler's paths start at the workspace's root."""
    candidates = (os.path.join(folder, path) for folder in _folders_upwards())
    return next((invocation.relative(each) for each in candidates if os.path.isfile(each)), "")
