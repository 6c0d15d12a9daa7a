"""One letter: its body and headers, as text."""

import json

import streamlit as st

from queuewatch import words
from queuewatch.context import Context
from queuewatch.letters.causes import summarise
from queuewatch.letters.reading import MAX_SHOWN_TEXT, describe_envelope, show_body
from queuewatch.model import Letter, Queue
from queuewatch.store import letters


def show_letter(context: Context, dlq: Queue, letter: Letter) -> None:
    with context.store.read() as db:
        message = letters.contents(db, [letter.id]).get(letter.id)
    if message is None:
        return
    replays = f" Replayed {words.count(letter.replays, 'time')}." if letter.replays else ""
    st.subheader(f"Letter {letter.id}", anchor=False)
    st.text(
        f"{summarise(letter.reason)}; origin {letter.origin or words.UNKNOWN}; "
        f"failed {words.clock_time(letter.failed_at)}; {letter.whereabouts}.{replays}"
    )
    body = show_body(message.body)
    headers = json.dumps(describe_envelope(dlq.facts, message), indent=2, ensure_ascii=False)
    left, right = st.columns(2)
    left.caption(f"Body: {body.form}")
    left.code(body.text, language=None, wrap_lines=True, height=420 if len(body.text) > 1000 else "content")
    right.caption("Headers and properties" + (", cut short" if len(headers) > MAX_SHOWN_TEXT else ""))
    right.code(headers[:MAX_SHOWN_TEXT], language="json", wrap_lines=True, height=420)
