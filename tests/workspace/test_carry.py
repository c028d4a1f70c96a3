"""Carrying the change between two snapshots onto a third."""

import random
import shutil

import pytest

from elelem.workspace.snapshots import Snapshots


@pytest.fixture
def snapshots(tmp_path):
    (tmp_path / "project").mkdir()
    return Snapshots(tmp_path / "project", tmp_path / "store")


@pytest.fixture
def take(tmp_path, snapshots):
    """A snapshot of a project with just these files."""

    def of(files):
        root = tmp_path / "project"
        shutil.rmtree(root)
        root.mkdir()
        for path, text in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        return snapshots.take()

    return of


@pytest.mark.parametrize(
    ("onto", "before", "after", "expected"),
    [
        ({"a": "1\n2\n3\n"}, {"a": "x\n2\n3\n"}, {"a": "x\n2\ny\n"}, {"a": "1\n2\ny\n"}),
        ({"a": "1\n2\n3\n"}, {"a": "x\n2\nx\n"}, {"a": "x\n2\ny\n"}, {"a": "1\n2\ny\n"}),
        ({"a": "\0 1"}, {"a": "\0 2"}, {"a": "\0 3"}, {"a": "\0 3"}),
        ({"a": "1"}, {"a": "2"}, {}, {}),
        ({"a": "1"}, {}, {"b": "2"}, {"a": "1", "b": "2"}),
        ({}, {"d/a": "1", "d/b": "1"}, {"d/a": "1", "d/b": "2"}, {"d/b": "2"}),
        ({"d/a": "1"}, {"d/a": "2"}, {"d": "3"}, {"d": "3"}),
        ({"d": "1"}, {"d": "2"}, {"d/a": "3"}, {"d/a": "3"}),
    ],
)
def test_only_the_change_is_carried_and_it_wins_a_clash(
    snapshots, take, onto, before, after, expected
):
    assert snapshots.carry(take(before), take(after), take(onto)) == take(expected)


def test_no_change_carries_nothing_and_a_change_to_its_own_start_gives_its_end(snapshots, take):
    chance, paths = random.Random(1), ["a", "b", "d/a", "d/e/a", "d/e/b"]

    def any_project():
        return take({path: chance.choice("12") for path in paths if chance.random() < 0.6})

    for _ in range(15):
        one, other = any_project(), any_project()
        assert snapshots.carry(one, one, other) == other
        assert snapshots.carry(one, other, one) == other
