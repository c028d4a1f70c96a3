"""What each key does. Those not named here edit as they do in Emacs and readline."""

import os
import signal
import time
from collections.abc import Callable
from functools import partial

from prompt_toolkit.application import get_app, run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.search import accept_search, stop_search

from elelem.chat.long_texts import LongTexts
from elelem.chat.plan_offer import ACCEPTING_KEYS

HELP = {
    "Enter": "send; while the model works, join its next round",
    "Alt-Enter": "new line; so are Shift-Enter, Ctrl-J, and \\ then Enter",
    "Esc, Ctrl-C": "stop the turn",
    "Up, Ctrl-R": "recall or search what you have typed",
    "Tab": "complete; at a question, edit what `always` would allow",
    "Shift-Tab": "move between asking, accepting edits and planning",
    "Ctrl-Y, Ctrl-T": "accept a finished plan: with edits unasked, or still asked",
    "Ctrl-G": "edit the message in $EDITOR",
    "Ctrl-O": "set the message aside, to answer a question first",
    "Ctrl-D": "leave",
}
_PICKER_KEYS = {"up": -1, "c-p": -1, "down": 1, "c-n": 1, "pageup": -10, "pagedown": 10}


def bindings(
    buffer: Buffer,
    *,
    in_burst: Condition,
    working: Condition,
    submit: Callable[[], None],
    stop: Callable[[], None],
    clear_or_leave: Callable[[], None],
    end_of_input: Callable[[], None],
    answer_first: Callable[[], None],
    open_in_editor: Callable[[], None],
    picking: Condition,
    move_pick: Callable[[int], None],
    next_mode: Callable[[], None],
    offers_rules: Condition,
    edit_rules: Callable[[], None],
    long_texts: LongTexts,
    offers_plan: Condition,
    send: Callable[[str], None],
) -> KeyBindings:
    """`in_burst` holds if the key before this one came in the same read."""
    keys, editing = KeyBindings(), ~is_searching
    # Keys that came in one read were not pressed one by one: Alt and a letter, or a paste.
    alone = Condition(lambda: not get_app().key_processor.input_queue)

    @Condition
    def text_follows() -> bool:
        following = next(iter(get_app().key_processor.input_queue), None)
        return following is not None and (following.data.isprintable() or following.data in "\r\t")

    @keys.add("tab", filter=editing & text_follows & in_burst)
    def pasted_tab(event: KeyPressEvent) -> None:
        buffer.insert_text("\t")

    @keys.add("tab", filter=editing & offers_rules & ~in_burst)
    def edit_always(event: KeyPressEvent) -> None:
        edit_rules()

    @keys.add("s-tab", filter=editing & ~has_completions)
    def shift_tab(event: KeyPressEvent) -> None:
        next_mode()

    @keys.add("enter", filter=editing)
    def enter(event: KeyPressEvent) -> None:
        chosen = buffer.complete_state and buffer.complete_state.current_completion
        following = next(iter(event.key_processor.input_queue), None)
        if following and following.data == "\n":  # CRLF: the second half decides
            return
        is_shifted = event.data not in ("\r", "\n")
        if is_shifted or text_follows():
            buffer.insert_text("\n")
        elif buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif chosen and chosen.text.startswith("@"):
            buffer.complete_state = None
            buffer.insert_text("" if chosen.text.endswith("/") else " ")
        else:
            submit()

    @keys.add("c-j", filter=editing)
    def line_feed(event: KeyPressEvent) -> None:
        if in_burst():  # Enter, typed before the terminal was ours
            enter(event)
        else:
            buffer.insert_text("\n")

    @keys.add("escape", "enter", filter=editing)
    def new_line(event: KeyPressEvent) -> None:
        buffer.insert_text("\n")

    @keys.add("enter", filter=is_searching)
    def take_found(event: KeyPressEvent) -> None:
        accept_search()
        buffer.cursor_position = len(buffer.text)

    @keys.add("escape", filter=alone, eager=True)
    def escape(event: KeyPressEvent) -> None:
        if is_searching():
            stop_search()
        elif has_completions() and not working():
            buffer.cancel_completion()
        else:
            stop()

    @keys.add("c-c", filter=editing)
    def control_c(event: KeyPressEvent) -> None:
        if working():
            stop()
        else:
            clear_or_leave()

    @keys.add("c-d", filter=editing & Condition(lambda: not buffer.text))
    def control_d(event: KeyPressEvent) -> None:
        end_of_input()

    @keys.add("c-o", filter=editing)
    def control_o(event: KeyPressEvent) -> None:
        answer_first()

    @keys.add("c-g", filter=editing)
    @keys.add("c-x", "c-e", filter=editing)
    def edit_elsewhere(event: KeyPressEvent) -> None:
        open_in_editor()

    for key, rows in _PICKER_KEYS.items():
        keys.add(key, filter=editing & picking)(partial(lambda by, event: move_pick(by), rows))

    for key, command in ACCEPTING_KEYS.items():
        keys.add(key, filter=editing & offers_plan)(partial(lambda line, _: send(line), command))

    @keys.add(Keys.BracketedPaste, filter=editing)
    def paste(event: KeyPressEvent) -> None:
        buffer.insert_text(long_texts.fold(event.data.replace("\r\n", "\n").replace("\r", "\n")))

    @Condition
    def after_mark() -> bool:
        return bool(long_texts.mark_at_end(buffer.document.text_before_cursor))

    @keys.add("backspace", filter=editing & after_mark)
    def delete_mark(event: KeyPressEvent) -> None:
        buffer.delete_before_cursor(len(long_texts.mark_at_end(buffer.document.text_before_cursor)))

    @keys.add("c-z")
    def suspend(event: KeyPressEvent) -> None:
        run_in_terminal(_suspend)

    return keys


def _suspend() -> None:
    os.killpg(0, signal.SIGTSTP)
    # Another thread takes the signal, and this one must not take the terminal first.
    time.sleep(0.1)
