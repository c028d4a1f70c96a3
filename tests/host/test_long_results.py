"""Tool results for a model with a small window."""

import re

import pytest

from support.agent import call, results, say

SMALL = ("ask", "--yes", "--context-window", "8192", "Look.")


@pytest.mark.parametrize("line", ["some plain words " * 3, "漢字" * 9, "x"], ids=["a", "b", "c"])
def test_a_page_follows_the_window_and_the_next_begins_where_it_ends(user, model, line):
    user.write("pkg/long.txt", f"{line}\n" * 1900)
    user.write("pkg/AGENTS.md", rules := "Keep it plain. " * 100 + "Always.")
    server = model(call("read", path="pkg/long.txt"), say())
    done = user.run(*SMALL)
    assert done.returncode == 0 and "Summarising" not in done.stderr
    [result] = results(server)
    page, offset = re.match(r"(?s)(.*)\n\[Lines 1-\d+ of 1900. Next: offset=(\d+)", result).groups()
    assert 8000 < len(page.encode()) <= 8192
    assert page.splitlines() == [f"{number}|{line}" for number in range(1, int(offset))]
    assert rules in result


def test_other_results_are_cut_and_kept_whole_in_a_file(user, model):
    server = model(call("shell", command="seq 5000"), say())
    assert user.run(*SMALL).returncode == 0
    [result] = results(server)
    assert len(result) < 8700
    assert "\n5000\n" in result and "The whole output is in" in result
