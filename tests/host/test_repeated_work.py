"""What need be done only once is done only once. Calls are counted, not timed."""

import asyncio
from typing import Annotated
from unittest.mock import Mock

import msgspec
import pydantic
import pytest

from elelem.base import key_file, secrets
from elelem.engine import json_schema
from elelem.engine.json_types import JsonType
from elelem.proof.change import since_commit
from elelem.verbs import review
from elelem.workspace.paths import Workspace
from elelem.workspace.sandbox.jail_pool import JailPool
from elelem.workspace.secret_files import SecretFiles
from support.calc_project import BUG, CHECK, write_project
from support.folders import git


def test_the_stored_keys_are_read_again_only_when_they_change(user, monkeypatch):
    monkeypatch.setattr(key_file, "path", lambda: user.home / "keys.json")
    monkeypatch.setattr(key_file, "read", read := Mock(wraps=key_file.read))
    files = SecretFiles(Workspace(user.project))
    for count, key in enumerate(["made-up-Zq81xKw7", "made-up-and-longer-Pv52mTr9"], 1):
        stored = key_file.StoredKey(secrets.digest_of(key), len(key), key)
        key_file.path().write_bytes(key_file.encoded({"A_KEY": stored}))
        files.look_around()
        files.look_around()
        assert read.call_count == count


def test_a_command_lists_the_denied_files_once(agent, monkeypatch):
    shell, calls, denied = agent(yes=True).shell, [], JailPool.denied
    monkeypatch.setattr(JailPool, "denied", lambda pool: calls.append(pool) or denied(pool))
    assert asyncio.run(shell.run("true", timeout=30)).ok
    assert len(calls) == 1


def test_added_rules_are_compiled_once(monkeypatch):
    class Point(msgspec.Struct):
        x: Annotated[int, pydantic.Field(gt=0)]

    monkeypatch.setattr(
        json_schema, "schema_checker", made := Mock(wraps=json_schema.schema_checker)
    )
    kind = JsonType(Point)
    assert [kind.convert({"x": x}).x for x in (1, 2)] == [1, 2]
    assert made.call_count == 1


@pytest.mark.slow
def test_a_review_works_out_its_change_once(user, agent, monkeypatch):
    write_project(user)
    git(user.project, "init", "-q")
    git(user.project, "add", "-A")
    git(user.project, "commit", "-qm", "Start")
    user.write("calc.py", BUG.replace("a - b", "a + b"))
    monkeypatch.setattr(since_commit, "_Repository", made := Mock(wraps=since_commit._Repository))
    session = agent("All is well.", check=CHECK)
    asyncio.run(review.command(session, ""))
    assert "proven" in session.conversation.messages[-1].text and made.call_count == 1
