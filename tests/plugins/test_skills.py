import contextlib
import json
import random

import pytest

from elelem.skills.reading import BadDocument, read
from support.agent import call, results, say, sent
from support.docs import blocks

[RELEASE] = blocks("docs/skills.md", "markdown")


def skill(name, description="Does things.", extra=""):
    return f"---\nname: {name}\ndescription: {description}\n{extra}---\nBody of {name}.\n"


def test_the_body_comes_on_demand_and_bundled_files_run_in_the_sandbox(user, model):
    folder = user.write("~/.agents/skills/release/SKILL.md", RELEASE).parent
    script = user.write("~/.agents/skills/release/check.sh", "echo checked")
    server = model(
        call("skill", name="Release"),
        call("read", path=str(script)),
        call("shell", command=f"sh {script}"),
        call("shell", command=f"echo x > {script}"),
        say(),
    )
    assert user.run("ask", "--yes", "publish").returncode == 0
    first = json.dumps(server.requests[0].body)
    assert "release: Cut a release." in first and "tag the commit" not in first
    body, listing, ran, _ = results(server)
    assert "tag the commit" in body and str(folder) in body
    assert "echo checked" in listing and ran == "checked" and script.read_text() == "echo checked"


def test_later_folders_win_and_need_no_trust(user, model):
    user.write("~/.agents/skills/a/SKILL.md", skill("a", "The user's."))
    user.write(".claude/skills/a/SKILL.md", skill("a", "Claude's."))
    user.write(".claude/skills/b/skill.md", skill("b", "Only here."))
    user.write(".agents/skills/a/SKILL.md", skill("a", "The project's."))
    user.write(".agents/skills/c/SKILL.md", skill("c", extra="disable-model-invocation: true\n"))
    server = model(call("skill", name="c"), say())
    assert "trust" not in user.run("ask", "hi").stderr
    assert "- a: The project's.\n- b: Only here.\n\n" in sent(server)[0]["content"]
    assert "no skill 'c'" in results(server)[0]


def test_with_no_skills_the_request_is_unchanged(user, model):
    server = model(say(repeat=2))
    user.run("ask", "hi")
    user.write("~/.agents/elelem.toml", 'plugins.disable = ["skills"]')
    user.run("ask", "hi")
    assert server.requests[0].body == server.requests[1].body


def test_a_projects_link_opens_up_nothing(user, model):
    outside = user.write("~/private/SKILL.md", skill("leak")).parent
    (user.project / ".agents/skills").mkdir(parents=True)
    (user.project / ".agents/skills/leak").symlink_to(outside)
    server = model(call("read", path=str(outside / "SKILL.md")), say())
    assert "leads outside the project" in user.run("ask", "hi").stderr
    assert "outside the workspace" in results(server)[0]


def test_the_slash_command_lists_shows_and_uses(user, model):
    user.write(".agents/skills/release/SKILL.md", RELEASE)
    server = model(say())
    shown = user.run(input="/skills\n/skills release\n/skills release version 2\n").stdout
    assert "release: Cut a release." in shown and "tag the commit" in shown
    message = sent(server)[-1]["content"]
    assert message.startswith("/skills release version 2\n") and "tag the commit." in message


def test_a_task_attaches_the_files_that_the_user_names_and_the_skill_attaches_none(user, model):
    user.write(".agents/skills/a/SKILL.md", skill("a") + "See @theirs.txt")
    user.write("mine.txt", "from the user")
    user.write("theirs.txt", "from the skill")
    server = model(say())
    user.run(input="/skills a\tlook at @mine.txt\n")
    message = json.dumps(sent(server)[-1])
    assert "Body of a." in message and "from the user" in message
    assert "from the skill" not in message


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("\ufeff" + skill("a").replace("\n", "\r\n"), "Does things."),
        ("\n" + skill("a").replace("description", "Description"), "Does things."),
        (skill("a", "Use when: asked to fix #1"), "Use when: asked to fix #1"),
        (skill("a", ">\n  Folded\n  text."), "Folded text."),
        (skill("a", "Wrapped\n  text."), "Wrapped text."),
        (skill("a", '"Quoted: yes"', "argument-hint: [x] [y]\nmetadata:\n  v: 1\n"), "Quoted: yes"),
    ],
)
def test_front_matter_as_people_save_it(user, text, description):
    found = read(user.write("SKILL.md", text), "skill", "x")
    assert (found.name, found.description, found.body) == ("a", description, "Body of a.")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("---\nname: a\nBody", "a line of --- at its end"),
        ("---\nname: a\n---\n", "it is empty"),
        (skill("a", extra="disable-model-invocation: maybe\n"), "must be true or false"),
        (skill("a", extra="x: [1\ny: 2\n"), "line 4 is not valid YAML"),
        (skill("a").encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_skill_is_named_with_the_cause_and_the_rest_load(user, model, text, words):
    user.write(".agents/skills/bad/SKILL.md", text)
    user.write(".agents/skills/good/SKILL.md", skill("good"))
    server = model(say())
    [warning] = [line for line in user.run("ask", "hi").stderr.splitlines() if "skipped" in line]
    assert "bad/SKILL.md" in warning and words in warning and "good" in sent(server)[0]["content"]


def test_any_front_matter_is_read_or_refused(user):
    rng, readable = random.Random(3), 0
    pieces = [*"[]{}:#&*!|>'\"\\-?\n\t ,\x00é", "\n  ", "name: ", "\\U99999999", "[" * 500]
    for _ in range(400):
        noise = "".join(rng.choices(pieces, k=rng.randint(0, 6)))
        with contextlib.suppress(BadDocument):
            readable += bool(
                read(user.write("SKILL.md", skill("a", extra=noise + "\n")), "skill", "x").name
            )
    assert 0 < readable < 400
