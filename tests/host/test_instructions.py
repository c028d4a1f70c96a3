"""Instruction files, and what they import."""

import os

import pytest

from elelem.host.events import Notice
from elelem.instructions.imports import mentions


def prompt_and_notices(session):
    notices = []
    session.on(Notice, lambda notice: notices.append(notice.text))
    return session.system_prompt(), "\n".join(notices)


def test_every_place_counts_in_order_and_no_text_twice(user, agent):
    files = "~/.agents/AGENTS.md ~/.claude/CLAUDE.md ~/.claude/rules/a.md AGENTS.md CLAUDE.md"
    files = [*files.split(), ".claude/CLAUDE.md", ".claude/rules/x/b.md", "CLAUDE.local.md"]
    for number, file in enumerate(files):
        user.write(file, f"Text {number}." + " @AGENTS.md" * (file == "CLAUDE.md"))
    user.write(".agents/AGENTS.md", "Text 3.")
    session = agent()
    prompt = session.system_prompt()
    assert [word for word in prompt.split() if word[0].isdigit() and len(word) == 2] == [
        f"{number}." for number in range(len(files))
    ]
    assert session.system_prompt() == prompt


def test_imports_are_relative_and_nest_and_a_cycle_ends(user, agent):
    user.write("AGENTS.md", "See @docs/rules.md, @scope/pkg and @gone.md.")
    user.write("docs/rules.md", "\ufeffRule one.\r\n@more.md\r\n")
    user.write("docs/more.md", "Rule two. @../AGENTS.md @rules.md")
    prompt, notices = prompt_and_notices(agent())
    assert [prompt.count(text) for text in ("See @", "Rule one.", "Rule two.")] == [1, 1, 1]
    assert "gone.md, which does not exist" in notices and "scope" not in notices


@pytest.mark.parametrize(
    "text", ["`@a.md`", "``x ` @a.md``", "```\n@a.md\n```", "~~~\n@a.md", "me@a.md", "<!-- @a -->"]
)
def test_what_is_no_import(text):
    assert [paths[-1] for paths in mentions(f"@b.md\n{text}")] == ["b.md"]


def test_a_project_imports_nothing_closed_and_the_user_may_import_from_home(user, agent):
    outside = user.write("~/notes.md", "decoy one")
    user.write(".env", "decoy two")
    user.write("asked.md", "decoy three")
    user.write("~/.agents/elelem.toml", 'permissions.ask = ["read(asked.md)"]')
    (user.project / "link.md").symlink_to(outside)
    up = os.path.relpath(outside, user.project)
    user.write("CLAUDE.md", f"@~/notes.md @{up} @link.md @.env @asked.md")
    prompt, notices = prompt_and_notices(agent())
    assert "decoy" not in prompt and "outside the repository" in notices
    assert notices.count("may not be read") == 2
    user.write("~/.codex/AGENTS.md", "From Codex.")
    user.write("~/.agents/AGENTS.md", "@~/notes.md @~/.codex/AGENTS.md")
    assert "decoy one" in (prompt := agent().system_prompt()) and "From Codex." in prompt


def test_a_rule_with_paths_comes_with_the_first_file_that_fits(user, agent):
    user.write(".claude/rules/ts.md", '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\nNo any.')
    for name in ("a.py", "b.ts", "c.ts"):
        user.write(f"src/{name}", "x")
    session = agent()
    assert "No any." not in session.system_prompt()
    texts = [
        session.toolbox.run("read", {"path": f"src/{n}"}).text for n in ("a.py", "b.ts", "c.ts")
    ]
    assert ["No any." in text for text in texts] == [False, True, False]


def test_a_secret_in_an_import_is_blanked_as_it_is_when_read(user, agent):
    user.write(".env", "API_TOKEN=decoy-4f9a1c7e2b8d6053")
    user.write("notes.md", "Log in with decoy-4f9a1c7e2b8d6053.")
    user.write("AGENTS.md", "@notes.md")
    session = agent("ok")
    session.turn("hi")
    system = session.provider.requests[0].system
    assert "Log in with" in system and "4f9a1c7e" not in system


PATCH = "*** Begin Patch\n*** Add File: a/new\n+x\n*** Add File: b/new\n+x\n*** End Patch"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("apply_patch", {"input": PATCH}), ("shell", {"command": f"apply_patch <<E\n{PATCH}\nE"})],
    ids=["tool", "command"],
)
def test_a_patch_brings_the_instructions_of_each_folder(user, agent, tool, arguments):
    for folder in "abc":
        user.write(f"{folder}/AGENTS.md", f"Rule of {folder}.")
    text = agent(yes=True).toolbox.run(tool, arguments).text
    assert [folder for folder in "abc" if f"Rule of {folder}." in text] == ["a", "b"]


def test_the_limit_on_all_instructions_covers_the_subfolders_too(user, agent, monkeypatch):
    monkeypatch.setattr("elelem.instructions.reading.MAX_TOTAL_CHARACTERS", 10)
    user.write("AGENTS.md", "This fills the room.")
    user.write("a/AGENTS.md", "One too many.")
    user.write("a/file", "text")
    session, notices = agent("Hello."), []
    session.on(Notice, notices.append).turn("hi")
    assert "One too many." not in session.toolbox.run("read", {"path": "a/file"}).text
    assert "characters in all" in notices[-1].text
