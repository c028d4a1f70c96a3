"""Install elelem as its users do, outside the checkout, and use it there."""

import os
import subprocess
import sys

import pytest

from support.agent import call, one_line, say
from support.docs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), pytest.mark.xdist_group("package")]
UV = [sys.executable, "-m", "uv", "--quiet"]
MODULE_OF_EXTRA = {
    "local": "xllamacpp",
    "durable": "dbos",
    "mcp": "mcp",
    "acp": "acp",
    "bedrock": "botocore.session",
    "vertex": "google.auth.transport.requests",
    "azure": "azure.identity",
    "tracing": "opentelemetry.sdk",
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def with_pip(folder, *requirement):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", *requirement], check=True, cwd=folder)
    return folder / "bin/elelem"


def with_uv_tool(folder, requirement):
    env = os.environ | {"UV_TOOL_DIR": str(folder), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    install = ["tool", "install", "--python", os.path.realpath(sys.executable), requirement]
    subprocess.run([*UV, *install], check=True, env=env)
    return folder / "bin/elelem"


def fixes_a_bug(user, model):
    user.write("calc.py", "def add(a, b):\n    return a - b\n")
    fix = call("edit", path="calc.py", old="-", new="+")
    server = model(call("search", pattern="def add"), fix, say())
    check = "python3 -B -c 'import calc; assert calc.add(2, 3) == 5'"
    result = user.run("ask", "--yes", "--check", check, "fix add")
    assert result.returncode == 0 and not result.stderr.count("elelem: "), result.stderr
    assert "calc.py:L1" in str(server.requests[1].body)


def test_the_wheel_needs_no_compiler_stays_small_and_names_missing_extras(
    wheel, tmp_path, user, model
):
    user.program = with_pip(tmp_path / "venv", "--only-binary", ":all:", wheel)
    files = [path for path in (tmp_path / "venv/lib").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 140_000_000
    assert any(path.match("elelem/py.typed") for path in files)
    assert "[local]" in one_line(user.run("ask", "hello"))
    assert "[durable]" in user.run("runs").stderr and "[acp]" in user.run("acp").stderr
    fixes_a_bug(user, model)
    user.write("~/.agents/mcp.json", '{"mcpServers": {"a": {"command": "true"}}}')
    model(say())
    result = user.run("ask", "hi", env={"ELELEM_TRACING": "1"})
    assert result.returncode == 0 and "[mcp]" in result.stderr and "[tracing]" in result.stderr


def test_a_git_url_installs(tmp_path, user, model):
    user.program = with_pip(tmp_path / "venv", f"git+file://{ROOT}")
    fixes_a_bug(user, model)


@pytest.mark.parametrize("extra", ["", *MODULE_OF_EXTRA])
def test_uv_tool_installs_each_extra_alone(wheel, tmp_path, user, model, extra):
    user.program = with_uv_tool(tmp_path / "tools", f"{wheel}[{extra}]" if extra else wheel)
    fixes_a_bug(user, model)
    if extra:
        python = tmp_path / "tools/elelem/bin/python"
        subprocess.run([python, "-c", f"import {MODULE_OF_EXTRA[extra]}"], check=True)
