"""The keys that a terminal's bytes stand for."""

import os
import random

import pytest

from elelem.chat.key_reader import KeyReader
from elelem.chat.long_texts import LongTexts
from elelem.host.errors import HostError


@pytest.fixture
def keys():
    def read(*pieces):
        reader = KeyReader(stdin)
        for piece in pieces:
            reader.feed(piece)
        return [(press.key, press.data) for press in reader.flush_keys()]

    outer, inner = os.openpty()
    with open(outer), open(inner) as stdin:
        yield read


SAME = {
    "\x1b[27;2;13~": ["13;2u", "13;5u", "13;3u", "13;130u", "13;2:1u", "27;3;13~", "57414;2u"],
    "\r": ["13u", "13;1u", "13;129u"],
    "\x1b": ["27u", "27;1u"],
    "\x03": ["99;5u", "27;5;99~", "99;69u"],
    "\x1b[Z": ["9;2u", "27;2;9~"],
    "\x7f": ["127u", "127;2u"],
    "\x1bb": ["98;3u", "27;3;98~"],
    " ": ["32;2u", "27;2;32~"],
    "A": ["97;2u", "97:65;2u", "27;2;65~", "97;2;65u"],
    "\x1b[A": ["1;129A", "1;1:2A"],
    "": ["13;2:3u", "57441;2u", "97;9u", "49;5u", "?1u", "99999999999u", "55296u", "201~", "0u"],
}


def test_newer_encodings_are_the_same_keys_and_never_text(keys):
    for old, newer in SAME.items():
        for each in newer:
            assert keys(f"\x1b[{each}") == keys(*f"\x1b[{each}") == keys(old), each


def test_a_paste_is_one_key_however_it_is_split(keys):
    chance, text = random.Random(3), "a\x1b[13;2u\x1b[20\rb"
    whole = f"x\x1b[200~{text}\x1b[201~\r"
    for _ in range(50):
        first, second = sorted(chance.choices(range(len(whole)), k=2))
        read = keys(whole[:first], whole[first:second], whole[second:])
        assert [data for _, data in read] == ["x", text, "\r"]


def test_a_flood_of_text_is_a_paste_and_its_last_enter_sends(keys):
    lines = "line\r" * 300
    assert [data for _, data in keys(lines, "end\r")] == [f"{lines}end", "\r"]


def test_a_long_text_folds_and_comes_back_whole():
    texts = LongTexts()
    first = texts.fold("a" * 20_000)
    both = texts.fold(first + "b" * 20_000)
    assert len(both) < 300 and texts.unfold(both) == "a" * 20_000 + "b" * 20_000
    texts.require_whole_marks(both)
    for damaged in (both.replace("…]", ""), both.replace("[", ""), both.replace("more", "ore")):
        with pytest.raises(HostError, match="was edited"):
            texts.require_whole_marks(damaged)
