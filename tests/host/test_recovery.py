"""Whatever a server refuses, the turn goes on where it can, and the next prompt works."""

import asyncio
import contextlib

import pytest

from elelem import Image
from support.agent import call, calls, say
from support.fussy import PROTOCOLS, REFUSAL, Fussy, Talk, as_sent
from support.pictures import picture
from support.service_rules import RULES
from support.waiting import skip_waits

GOOD, BAD = picture(8, 8), picture(9, 9)
POISON = "forbidden-words"


@pytest.fixture
def talk(agent, monkeypatch):
    skip_waits(monkeypatch)
    with contextlib.ExitStack() as servers:

        def start(*replies, protocol="chat", **options):
            server = servers.enter_context(Fussy(*replies, **options))
            return Talk(agent, monkeypatch, server, protocol)

        yield start


def reading(*paths, **options):
    return calls(*(("read", {"path": path}) for path in paths), **options)


def long_history(chat, turns=6):
    for number in range(turns):
        chat.server.replies.append(say(f"Answer {number}. " + "word " * 700))
        chat.turn(f"Question {number}")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_cut_off_image_is_left_out_for_good_and_a_sound_one_stays(talk, user, protocol):
    user.write("good.png", GOOD)
    user.write("bad.png", BAD)
    chat = talk(reading("bad.png", "good.png", reasoning="Hm."), say("Seen."), protocol=protocol)
    chat.server.refuse(BAD)
    assert chat.turn("look").text == "Seen."
    assert "1 image left out" in chat.told and "No" in chat.told
    refused = len(chat.server.refused)
    assert chat.turn("next").status == "done" and not chat.notices
    last = chat.server.accepted[-1]
    assert len(chat.server.refused) == refused <= 2
    assert as_sent(GOOD) in last and "An image was left out: the provider refused it" in last
    assert any(Image(BAD, "image/png") in each.parts for each in chat.conversation.messages)


@pytest.mark.parametrize(
    "failure",
    [
        *({"status": status, "message": "No."} for status in (403, 404, 413, 422, 500, 502)),
        say("Half a reply", chunk=2, cut_after=3),
        say("", finish="content_filter"),
    ],
    ids=lambda turn: str(turn.get("status") or turn.get("finish") or "cut"),
)
def test_any_failure_that_one_piece_causes_is_got_over(talk, user, failure):
    user.write("bad.png", BAD)
    chat = talk(reading("bad.png"))
    chat.server.refuse(BAD, failure)
    assert chat.turn("look").text == "Done."
    assert "1 image left out" in chat.told and len(chat.server.refused) <= 6
    assert "; check" not in chat.told and "; send less" not in chat.told


def test_one_bad_image_is_found_among_many(talk, user):
    images = [picture(10 + number) for number in range(12)]
    chat = talk(reading(*(user.write(f"{n}.png", data).name for n, data in enumerate(images))))
    chat.server.refuse(images[7])
    assert chat.turn("look").status == "done"
    chat.turn("next")
    assert [data for data in images if as_sent(data) not in chat.server.accepted[-1]] == [images[7]]


def test_with_too_many_images_the_oldest_goes(talk, user):
    images = [picture(10 + number) for number in range(3)]
    chat = talk(*(reading(user.write(f"{n}.png", data).name) for n, data in enumerate(images)))
    chat.server.objections.append(lambda text: text.count("image/png") > 2 and REFUSAL)
    chat.turn("look")
    chat.turn("next")
    assert [as_sent(data) in chat.server.accepted[-1] for data in images] == [False, True, True]


def test_a_long_result_loses_only_its_middle(talk, user):
    user.write("a.txt", "start\n" + "line\n" * 500 + POISON + "\nline" * 500)
    chat = talk(reading("a.txt"))
    chat.server.refuse(POISON)
    assert chat.turn("read").status == "done"
    assert "The middle of 1 tool result" in chat.told and "start" in chat.server.accepted[-1]


def test_refused_arguments_and_reasoning_are_left_out(talk):
    chat = talk(call("search", pattern=POISON), say("One.", reasoning="Hm."), protocol="responses")
    chat.server.refuse(POISON)
    assert chat.turn("go").text == "One." and "The arguments of 1 call" in chat.told
    chat.server.refuse('"encrypted_content": "')
    assert chat.turn("next").status == "done" and "1 reasoning block" in chat.told
    assert "earlier reasoning was left out" in chat.server.accepted[-1]


@pytest.mark.parametrize("failure", [REFUSAL, say("", finish="content_filter")], ids=["400", "200"])
def test_a_refused_prompt_ends_its_turn_and_spares_the_next(talk, failure):
    chat = talk()
    chat.server.refuse(POISON, failure)
    chat.turn("first")
    result = chat.turn(f"say {POISON}")
    assert "No" in str(chat.error) if result is None else result.exit_status == 1
    assert chat.turn("next").text == "Done." and "1 earlier message" in chat.told
    assert "first" in chat.server.accepted[-1]
    assert f"say {POISON}" in [each.text for each in chat.conversation.messages]


def test_a_prompt_that_is_too_large_is_not_summarised_later(talk):
    chat = talk()
    overflow = {"status": 400, "message": "maximum context length is 8000 tokens"}
    chat.server.objections.append(lambda text: len(text) > 32_000 and overflow)
    assert chat.turn("word " * 100_000) is None and "does not fit" in str(chat.error)
    refused = len(chat.server.refused)
    assert chat.turn("next", context_window=8000).status == "done"
    assert len(chat.server.refused) == refused and not chat.server.summarised


@pytest.mark.parametrize("is_known", [True, False])
def test_a_summary_is_not_sent_what_was_refused(talk, is_known):
    chat = talk()
    chat.server.refuse(POISON)
    chat.turn("first")
    chat.turn(f"say {POISON}")
    if is_known:
        chat.turn("next")
    asyncio.run(chat.session().compact())
    assert chat.server.summarised and chat.turn("last").status == "done"


@pytest.mark.parametrize(
    "failure",
    [
        {"status": 400, "message": "prompt too long; exceeded max context length by 9 tokens"},
        {"status": 413, "body": {"error": {"message": "Large.", "code": "rate_limit_exceeded"}}},
        REFUSAL,
    ],
    ids=["ollama", "groq", "no-hint"],
)
def test_an_overflow_in_unknown_words_is_compacted(talk, user, failure):
    user.write("a.txt", "line of text\n" * 200)
    chat = talk()
    long_history(chat)
    limit = len(chat.server.accepted[-1]) + 4500
    chat.server.objections.append(lambda text: len(text) > limit and failure)
    chat.server.replies.append(reading("a.txt"))
    assert chat.turn("the request").status == "done"
    assert "The summary." in chat.conversation.messages[0].text and "left out" not in chat.told
    assert "the request" in chat.server.accepted[-1]


def test_an_overflow_whose_summary_is_refused_loses_the_oldest(talk):
    chat = talk()
    long_history(chat, 3)
    overflow = {"status": 400, "message": "prompt is too long"}
    chat.server.objections.append(lambda text: text.count("word ") > 1900 and overflow)
    chat.server.refuse("Write the summary now")
    assert chat.turn("more").status == "done" and "left out" in chat.told
    assert "Answer 2. word" in chat.server.accepted[-1]


@pytest.mark.parametrize("words", ["Unknown thing 'x'", "max_output is too large"])
def test_a_refusal_with_another_cause_changes_nothing(talk, user, words):
    user.write("good.png", GOOD)
    chat = talk(reading("good.png"))
    long_history(chat, 3)
    before = list(chat.conversation.messages)
    chat.server.refuse('"tools"', {"status": 400, "message": words})
    assert chat.turn("more") is None and words in str(chat.error)
    assert len(chat.server.refused) <= 10 and chat.conversation.messages[:-1] == before
    chat.server.objections.clear()
    chat.turn("again")
    assert "left out" not in chat.server.accepted[-1] and "more" in chat.server.accepted[-1]


def test_an_outage_that_ends_during_the_tries_costs_nothing(talk, user):
    user.write("good.png", GOOD)
    chat = talk(reading("good.png"), *[{"status": 500}] * 4)
    assert chat.turn("look").status == "done" and not chat.notices
    assert as_sent(GOOD) in chat.server.accepted[-1]


def test_an_outage_that_begins_during_the_tries_is_waited_out_only_once(talk, monkeypatch):
    chat, waits = talk(), skip_waits(monkeypatch)
    long_history(chat, 3)
    chat.server.replies += [*[{"status": 500}] * 4, *[{"status": 503}] * 500]
    assert chat.turn("more") is None and 600 <= sum(waits) <= 620


def test_a_text_only_model_is_spared_the_images_and_another_gets_them(talk):
    chat = talk()
    chat.turn(["look", Image(GOOD, "image/png")])
    assert chat.turn("next", model="gpt-3.5-turbo").status == "done"
    assert "1 image left out" in chat.told and "cannot read images" in chat.server.accepted[-1]
    chat.turn("again")
    assert as_sent(GOOD) in chat.server.accepted[-1]


def test_a_sub_agent_recovers_too(talk, user):
    user.write("bad.png", BAD)
    chat = talk(call("task", prompt="look"), reading("bad.png"), say("Unreadable."))
    chat.server.refuse(BAD)
    assert chat.turn("go").status == "done" and "Unreadable." in chat.server.accepted[-1]


def test_the_model_is_told_of_a_call_that_the_provider_could_not_read(talk):
    failed = {"status": 400, "body": {"error": {"message": "Bad call", "code": "tool_use_failed"}}}
    chat = talk(failed)
    assert chat.turn("go").text == "Done." and "Bad call" in chat.server.accepted[-1]
    chat.server.replies += [failed] * 9
    assert chat.turn("again") is None and len(chat.server.replies) == 5


@pytest.mark.slow
def test_ask_tells_of_what_was_left_out_and_goes_on(user):
    user.write("cut.png", picture(64, 64)[:50])
    with Fussy(reading("cut.png")) as server:
        server.may_refuse = {name for name in RULES if "image" in name}
        user.use(server)
        first, second = user.run("ask", "look"), user.run("ask", "-c", "next")
    assert (first.stdout, second.stdout) == ("Done.\n", "Done.\n")
    assert "1 image left out" in first.stderr and len(server.refusals) == 1
