import contextlib

import pytest

from support.terminal import Terminal

UNPRICED = "def register(registry): registry.service('prices', lambda: None)"


@pytest.fixture
def chat(user):
    """Start `elelem` in a terminal. It must never end in a traceback."""

    def start(*arguments, priced=False, **options):
        if not priced:  # loading the price list would double each test's cost
            user.write("~/.agents/plugins/unpriced.py", UNPRICED)
        terminals.append(stack.enter_context(Terminal(user, *arguments, **options)))
        return terminals[-1]

    terminals = []
    with contextlib.ExitStack() as stack:
        yield start
        for terminal in terminals:
            assert "Traceback" not in terminal.raw, terminal.text
