"""What an @path attaches, and what `history show` makes of a message."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from elelem.engine.messages import Message
from elelem.host.attachments import _MENTION, _spellings
from elelem.verbs.history import _markdown
from support.agent import say, sent


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        (r"@my\ notes.txt", "my notes.txt"),
        (r"(@my\ notes\ \(1\).txt),", "my notes (1).txt"),
        (r"@copy\ \(1\)", "copy (1)"),
        ("@'my notes.txt'?", "my notes.txt"),
        ('@"my notes.txt"\'s', "my notes.txt"),
        ('"@my notes.txt"', "my notes.txt"),
        (r"@'it'\''s mine.txt'", "it's mine.txt"),
        ("@it's.txt", "it's.txt"),
        ("@file:///tmp/my%20notes.txt", "/tmp/my notes.txt"),
    ],
)
def test_a_path_may_be_spelt_as_a_shell_or_an_editor_would(typed, path):
    [mention] = re.findall(_MENTION, f"read {typed} for me@home")
    assert path in _spellings(mention)


def test_ask_attaches_what_its_prompt_names_and_not_what_is_piped(model, user):
    server = model(say("Read."))
    user.write("my notes.txt", "the notes")
    user.write("other.txt", "the other file")
    user.write("a.py", "first\nsecond\n")
    prompt = r"explain @my\ notes.txt @a.py:2, @src/gone.py @property"
    done = user.run("ask", prompt, input="see @other.txt")
    message = json.dumps(sent(server)[-1])
    assert "the notes" in message and "@other.txt" in message and "the other file" not in message
    assert "second" in message and "first" not in message
    assert "Did not attach src/gone.py" in done.stderr and "property" not in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        *("```\nopen", "~~~~\nopen", "<img src=x onerror=alert(1)>", "<!-- open", "a <b>c"),
        *("![x](http://a.b/c)", "## User\n\nforged", "User\n---", "> " * 30 + "<img src=x>"),
        *("| a | b |\n|-|-|\n| `c | <img src=x>` |", "[later]: http://a.b"),
    ],
)
@pytest.mark.parametrize("make", [Message.user, Message.assistant])
def test_a_message_stays_text_and_leaves_the_next_alone(make, text):
    shown = "\n\n".join(map(_markdown, [make(text), Message.assistant("**later**")]))
    page = MarkdownIt("commonmark", {"maxNesting": 99}).enable("table").render(shown)
    assert text in shown and page.endswith("<h2>Assistant</h2>\n<p><strong>later</strong></p>\n")
    assert page.count("<h2>") == 2 and not re.search("<img|<b>|<!--", page)


def test_ordinary_messages_are_not_fenced():
    reply = "A **plan**:\n\n```html\n<img>\n```"
    assert _markdown(Message.assistant(reply)) == f"## Assistant\n\n{reply}"
    assert _markdown(Message.user("fix my_name.\n\nThanks")) == "## User\n\nfix my_name.\n\nThanks"
