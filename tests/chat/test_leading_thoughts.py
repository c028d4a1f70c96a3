"""Reasoning that a server leaves at the start of a reply."""

import pytest

from elelem.chat.leading_thoughts import LeadingThoughts
from support.agent import say


@pytest.mark.parametrize(
    ("text", "thought", "reply"),
    [
        ("<think>a < b</think>Yes.", "a < b", "Yes."),
        ("\n<THINKING>a</Thinking> <thought>b</thought>\nYes.", "ab", "\nYes."),
        ("<think>never ends</thi", "never ends</thi", ""),
        ("Use <think>a</think>.", "", "Use <think>a</think>."),
        ("<thinker>", "", "<thinker>"),
        ("    indented", "", "    indented"),
        ("<thi", "", "<thi"),
    ],
)
def test_it_is_told_from_the_reply_in_pieces_of_any_size(text, thought, reply):
    for size in range(1, len(text) + 1):
        thoughts = LeadingThoughts()
        parts = [thoughts.feed(text[at : at + size]) for at in range(0, len(text), size)]
        parts.append(thoughts.finish())
        assert ["".join(each) for each in zip(*parts, strict=True)] == [thought, reply]


def test_chat_in_a_pipe_prints_only_the_replies(model, user):
    model(say("<think>musing</think>\nOne.", chunk=3), say("<think>musing</think>Two."))
    shown = user.run(input="a\nb\n").stdout
    assert "One." in shown and "Two." in shown and "musing" not in shown and "think" not in shown
