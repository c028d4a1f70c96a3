import shlex
import shutil
from pathlib import Path

import pytest

from support.cli import ELELEM, run_script
from support.terminal import TAB, Terminal, ctrl


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("un", ["undo"]),
        ("ask --max-", ["--max-cost", "--max-rounds"]),
        ("undo --sk", ["--skip"]),
        ("ask -p anth", ["anthropic"]),
        ("history ex", ["export"]),
        ("run flow.agent main --adapter mo", ["mock"]),
        ("ask some", []),
        ("mi", ["mine"]),
        ("mine --ye", ["--yes"]),
    ],
)
@pytest.mark.slow
def test_bash_completes(user, line, expected):
    user.write(
        "~/.agents/plugins/p.py", "def register(r): r.verb('mine', lambda _: open('ran', 'w'))"
    )
    words = f"COMP_WORDS=(elelem {line}); COMP_CWORD={len(line.split())}"
    script = f'eval "$(elelem completion bash)"; {words}; _elelem; echo "${{COMPREPLY[@]}}"'
    assert run_script(user, f"bash -c {shlex.quote(script)}").stdout.split() == expected
    assert not (user.project / "ran").exists()


SHELLS = {
    "bash": (["--norc"], 'eval "$(elelem completion bash)"'),
    "zsh": (["--no-rcs"], 'autoload compinit; compinit -u; eval "$(elelem completion zsh)"'),
    "fish": (
        ["--no-config"],
        "set fish_autosuggestion_enabled 0; elelem completion fish | source",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_at_a_real_prompt(user, shell):
    if not (program := shutil.which(shell)):
        pytest.skip(f"{shell} is not installed")
    flags, install = SHELLS[shell]
    user.write("workflow.agent", "")
    env = {"PATH": f"{user.env['PATH']}:{Path(ELELEM).parent}"}
    with Terminal(user, *flags, program=program, env=env, columns=200) as terminal:
        terminal.press(f"{install}; printf 'rea%s\\n' dy\r")
        terminal.until(lambda: "ready" in terminal.text)
        for typed, completed in [
            ("un", "undo"),
            ("ask --max-r", "ask --max-rounds"),
            ("ask -p anth", "ask -p anthropic"),
            ("check workf", "check workflow.agent"),
        ]:
            terminal.press(f"{ctrl('u')}elelem {typed}{TAB}")
            terminal.until(lambda completed=completed: terminal.line.endswith(completed))
