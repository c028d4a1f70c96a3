"""What elelem shows in place of content is never written as content."""

import re

import pytest

from elelem import Message, ModelProfile, Request, coding_tools
from elelem.base.secrets import Redactor
from elelem.base.text import clip
from elelem.engine.tokens import cap_text
from elelem.testing import ScriptedDriver, call
from elelem.workspace import pages
from elelem.workspace.processes import BoundedOutput
from elelem.workspace.sandbox import gitview, output_filter
from support import agent

SECRET = "hunter2-0123456789"
COMPOSE = f"db:\n  password: {SECRET}\n  port: 1\n"
BLANKED = COMPOSE.replace(SECRET, "[redacted]")


def last_result(*calls, shown="", prompt="go"):
    history = [Message.user(shown), Message("assistant", "I see.")] if shown else []
    driver = ScriptedDriver(*calls, "done", profile=ModelProfile())
    request = Request(driver, model="m", tools=coding_tools(sandbox=False), auto_tools=True)
    return [m for m in request.run(prompt, history=history).messages if m.role == "tool"][-1]


def bounded(text):
    output = BoundedOutput(30)
    output.add(text)
    return str(output)


def test_a_continued_conversation_cannot_write_back_a_blanked_secret(user, model):
    file, env = user.write("compose.yml", COMPOSE), {"DB_PASSWORD": SECRET}
    model(agent.call("read", path="compose.yml"), agent.say())
    assert user.run("ask", "--yes", "look", env=env).returncode == 0
    server = model(
        agent.calls(
            ("write", {"path": "compose.yml", "content": BLANKED.replace("1", "2")}),
            ("write", {"path": "copy.yml", "content": BLANKED}),
            ("write", {"path": "run.sh", "content": "export PGPASSWORD='[redacted]'\n"}),
            ("edit", {"path": "compose.yml", "old": "db:", "new": "password: [redacted]\ndb:"}),
            ("shell", {"command": f"cat > compose.yml <<'EOF'\n{BLANKED}EOF"}),
            ("shell", {"command": r"printf 'db:\npassword: [redacted]\n' | tee compose.yml"}),
            ("write", {"path": "log.py", "content": "MASK = '[redacted]'\n"}),
        ),
        agent.say(),
    )
    assert user.run("ask", "--yes", "-c", "change it", env=env).returncode == 0
    refusals = ["in place of a secret" in text for text in agent.results(server)[-7:]]
    assert refusals == [True] * 6 + [False]
    assert file.read_text() == COMPOSE
    assert sorted(each.name for each in user.project.iterdir()) == ["compose.yml", "log.py"]


@pytest.mark.parametrize(
    "shown",
    [
        Redactor({"KEY": SECRET})(COMPOSE),
        Redactor({"KEY": SECRET}).sealed(COMPOSE),
        output_filter.without(COMPOSE, [f"password: {SECRET}"]),
        gitview.NOTICE.decode(),
        pages.cut(COMPOSE, 10),
        clip(COMPOSE, 10),
        bounded(COMPOSE),
        cap_text(COMPOSE, 20, len),
        "# 日本語\n".encode("shift_jis").decode(errors="replace"),
    ],
    ids=lambda shown: "",  # a seal is random, and ids must be the same in every worker
)
def test_each_mark_is_refused_once_shown_and_is_plain_text_before(user, shown):
    for attempt in (
        call("write", path="new", content=shown),
        call("shell", command=f"cat > new <<'EOF'\n{shown}\nEOF"),
    ):
        assert "is what elelem showed" in last_result(attempt, shown=shown).text
        assert not (user.project / "new").exists()
    assert not last_result(call("write", path="new", content=shown)).is_error
    assert (user.project / "new").read_text() == shown


@pytest.mark.parametrize("content", ["x" * 3000 + "\nb\n", "a\n" * 2500, "", b"caf\xe9\n"])
@pytest.mark.parametrize("target", ["f", "copy"])
def test_a_page_is_not_written_back(user, content, target):
    before, read = user.write("f", content).read_bytes(), call("read", path="f")
    page = re.sub(r"(?m)^\d+\|", "", last_result(read).text)
    assert last_result(read, call("write", path=target, content=page)).is_error
    assert [each.read_bytes() for each in user.project.iterdir()] == [before]


def test_line_numbers_are_not_written(user):
    file, read = user.write("f", "a\nb\nc\n"), call("read", path="f")
    for attempt in (
        call("write", path="f", content="1|a\n2|B\n3|c\n"),
        call("write", path="copy", content="1|a\n2|b\n3|c\n"),
        call("edit", path="f", old="b\nc", new="2|b\n3|C"),
        call("shell", command="cat > f <<EOF\n1|a\n2|b\nEOF"),
    ):
        assert "line numbers" in last_result(read, attempt).text
    assert not last_result(read, call("write", path="table", content="1|x\n2|y\n")).is_error
    assert file.read_text() == "a\nb\nc\n"


def test_a_mark_does_not_replace_what_the_model_never_saw(user):
    file = user.write("f", COMPOSE)
    assert last_result(call("write", path="f", content=BLANKED)).is_error
    assert file.read_text() == COMPOSE


@pytest.mark.parametrize(
    "calls",
    [
        [call("read", path="f"), call("write", path="f", content=BLANKED)],
        [call("edit", path="f", old=SECRET, new="[redacted]")],
    ],
)
def test_the_model_may_blank_a_secret_on_purpose(user, calls):
    file = user.write("f", COMPOSE)
    last_result(*calls, prompt="Make it password: [redacted]")
    assert file.read_text() == BLANKED


def test_a_file_or_a_program_may_hold_the_same_words(user):
    text = f"{BLANKED}cut = '… [line cut]'\nbad = '\ufffd'\n"
    file, read = user.write("f", text), call("read", path="f")
    last_result(read, call("write", path="copy", content=text), shown=text)
    last_result(read, call("write", path="f", content=text + "more\n"))
    last_result(read, call("edit", path="f", old="password", new="token"))
    assert (user.project / "copy").read_text() == text
    assert file.read_text() == text.replace("password", "token") + "more\n"
    printed = call("shell", command="printf 'token=[%s]' redacted")
    assert not last_result(printed, call("write", path="test", content="token=[redacted]")).is_error
