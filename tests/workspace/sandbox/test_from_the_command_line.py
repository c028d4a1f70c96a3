import json

import pytest

from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell
from support.shells import LINUX_BACKENDS, count_running, sleeper


@pytest.fixture(params=LINUX_BACKENDS)
def ask(request, user, model):
    """Has the model run one command, and gives the run and what the model was told."""
    if not Shell(Workspace(user.project), backend=request.param).confined:
        pytest.skip(f"{request.param} does not work here")

    def run(command, *flags):
        call = {"name": "shell", "arguments": {"command": command}}
        server = model({"tool_calls": [call]}, {"text": "done"})
        done = user.run("ask", *flags, "go", env={"ELELEM_SANDBOX": request.param})
        assert done.returncode == 0, done.stderr
        return done, json.dumps(server.requests[-1].body["messages"][-1])

    return run


def test_yes_runs_commands_confined_and_leaves_nothing_behind(user, ask):
    nap = sleeper()
    _, told = ask(f"{nap} & env; touch new ../outside; mkdir .agents", "--yes")
    assert (
        "which is outside the workspace" in told
        and ".agents, which is protected" in told
        and "OPENAI_API_KEY" not in told
    )
    assert [path.name for path in user.project.iterdir()] == ["new"]
    assert not (user.project.parent / "outside").exists() and count_running(nap) == 0


def test_plan_is_held_by_the_kernel(user, ask):
    _, told = ask("python3 -c \"open('new', 'w')\"", "--plan")
    assert "plan mode" in told and not (user.project / "new").exists()
