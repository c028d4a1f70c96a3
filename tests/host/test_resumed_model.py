"""A conversation goes on with its own provider and model."""

import pytest

from elelem import Session
from elelem.errors import ElelemError
from elelem.host.events import Notice
from elelem.host.host import Host
from support.agent import say


@pytest.fixture
def ask(agent, serve, user, monkeypatch):
    """Take a turn with two providers' keys set. Gives who was asked, and the notices."""
    refused = {"status": 404, "message": "no such model"}
    servers = {
        "anthropic": serve(say(repeat=9)),
        "groq": serve(say(repeat=9)),
        "mistral": serve(refused),
    }
    for name, server in servers.items():
        monkeypatch.setenv(f"{name.upper()}_API_KEY", "sk-test-key-0123")
        monkeypatch.setenv(f"{name.upper()}_BASE_URL", server.url)

    def take(*, switch=False, **flags):
        notices = []
        with Host(**flags) as host, Session(host) if switch else host.session() as session:
            if switch:
                assert session.model
                session.switch(host.conversations.latest())
            session.on(Notice, lambda notice: notices.append(notice.text)).turn("go")
        asked = [(r.received, n, r.body["model"]) for n, s in servers.items() for r in s.requests]
        return *max(asked)[1:], notices

    return take


def test_a_conversation_keeps_its_own_unless_another_is_named(ask, monkeypatch):
    assert ask(provider="groq", model="x") == ("groq", "x", [])
    assert ask(latest=True) == ask(switch=True) == ("groq", "x", [])
    assert ask(latest=True, provider="groq") == ("groq", "x", [])
    notice = "This conversation was with x on groq, and now goes to y on groq."
    assert ask(latest=True, model="y") == ("groq", "y", [notice])
    assert ask(latest=True) == ("groq", "y", [])
    monkeypatch.setenv("ELELEM_PROVIDER", "anthropic")
    provider, model, [notice] = ask(latest=True)
    assert provider == "anthropic" and model.startswith("claude") and model in notice


def test_a_model_that_never_answered_does_not_stick(ask):
    ask(provider="groq", model="x")
    with pytest.raises(ElelemError, match="no such model"):
        ask(latest=True, provider="mistral", model="mistyped")
    assert ask(latest=True)[:2] == ("groq", "x")


def test_without_its_key_the_history_goes_to_nobody_else(ask, user):
    ask(provider="groq", model="x")
    user.write("~/.agents/elelem.toml", '[providers.groq]\nkey_env = "UNSET_KEY"')
    with pytest.raises(ElelemError, match=r"groq needs a key.* was with x on groq.* -p"):
        ask(latest=True)


def test_a_programs_own_driver_gives_way_to_the_default_with_a_notice(ask, agent):
    agent("Done.", provider="local").turn("go")
    provider, _, [notice] = ask(latest=True)
    assert provider == "anthropic" and "now goes to" in notice


def test_with_no_key_a_conversations_own_provider_counts_as_asked_for(agent):
    with Host(provider="stub") as host, host.session() as session:
        session.turn("one")
    with Host(latest=True) as host, host.session() as session:
        assert (host.default_provider(), session.provider_name) == ("none", "stub")
        assert session.turn("two") == "two"
