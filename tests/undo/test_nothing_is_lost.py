"""Whatever is done in whatever order, all that the user made stays within reach of undo and redo.

`scripts/bench undo_soak` takes the same walk for longer.
"""

from collections import Counter

import pytest

from support.cli import User
from support.undo_walk.driving import Worker
from support.undo_walk.episode import Episode
from support.undo_walk.model import Violation
from support.undoing import EVERY_WAY

BREAKAGES = {
    "a rename is not watched": """
from elelem.workspace.undo.journal import Journal
Journal._note_move = lambda *_: None
""",
    "later work is overwritten unasked": """
from elelem.workspace.undo.planning import Planner
Planner._is_harmless = lambda *_: True
""",
    "force keeps no copy": """
from elelem.workspace.undo import reversing
reversing.with_replaced_kept = lambda steps, *_: steps
""",
    "what is not restored is not set out": """
from elelem.workspace.undo.reversing import Reversal
Reversal._set_out = lambda *_: ""
""",
    "a killed turn is forgotten": """
from elelem.workspace.undo.journal import Journal
Journal.recover = lambda *_: None
""",
    "refs are not restored": """
from elelem.workspace.undo import reversing
reversing.carry_out = lambda *_: []
""",
    "the staging folder is left": """
from elelem.workspace.undo.restoring import Restorer
Restorer.clean_up = lambda *_: None
""",
}


@pytest.fixture
def walk(tmp_path, programs):
    def walk(backend, seeds, steps, sabotage=""):
        counts = Counter()
        with Worker(sabotage) as worker:
            for seed in seeds:
                (folder := tmp_path / str(seed)).mkdir()
                Episode(worker, User(folder, programs), backend, seed, counts).run(steps)
        return counts

    return walk


@pytest.mark.parametrize(("seed", "backend"), list(enumerate(EVERY_WAY)))
def test_a_short_walk_loses_nothing(walk, backend, seed):
    counts = walk(backend, [seed], 40)
    assert counts["command"] and counts["undo"] + counts["undo and redo in searches"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", EVERY_WAY)
def test_a_long_walk_loses_nothing(walk, backend):
    counts = walk(backend, range(10, 14), 80)
    assert counts["kill in a turn"] and counts["kill in undo"] and counts["refusals"]


@pytest.mark.slow
@pytest.mark.parametrize("breakage", BREAKAGES)
def test_the_walk_catches_a_broken_undo(walk, breakage):
    with pytest.raises(Violation) as caught:
        walk("landlock", range(40), 30, BREAKAGES[breakage])
    print(caught.value.args[0])
    assert "crashed" not in caught.value.args[0]
