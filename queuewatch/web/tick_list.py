"""A list whose rows can be ticked, as one piece of HTML.

With one of Streamlit's check boxes for each row, the list would take the browser longer than the rest of its page. So
the boxes are plain ones, and site.js keeps them in step with a hidden text field, which holds the ticked ids.
"""

from collections.abc import Iterable, Mapping

import streamlit as st

from queuewatch.errors import UsageError
from queuewatch.web import layout, markup
from queuewatch.web.markup import Html, join, tag


def show(key: str, noun: str, rows: Mapping[int, Html], *, can_tick: bool) -> list[int]:
    """The ticked ids, of those in `rows`. A page has one such list, and one with a new `key` starts unticked.

    A tick belongs to an id, so no other row takes the place of one that leaves.
    """

    def box(row_id: int) -> Html | None:
        """Disabled until site.js has found the hidden field that records ticks, which may be drawn later."""
        label = f"{noun} {row_id}"
        return tag("input", type="checkbox", value=str(row_id), aria_label=label, disabled="true") if can_tick else None

    before = st.session_state.get(key, "").split()
    if not set(before) <= set(map(str, rows)):  # or a row that came back would still be ticked
        set_ticks(key, (row_id for row_id in rows if str(row_id) in before))
    with layout.section("tick list", (key, can_tick), gap=None, key="tick-list"):
        markup.show(*(tag("div", join(box(row_id), row)) for row_id, row in rows.items()), style="qw-ticks")
        ticked = st.text_input("Ticked", key=key).split() if can_tick else []
    return [row_id for row_id in rows if str(row_id) in ticked]


def check_unchanged(key: str, ids: Iterable[int]) -> None:
    """For a button's callback. A box changes at once, but the old button stays until the page is redrawn."""
    if set(st.session_state.get(key, "").split()) != set(map(str, ids)):
        raise UsageError("the ticks changed just before the click; look at the button again")


def set_ticks(key: str, ids: Iterable[int]) -> None:
    """For a button's callback."""
    st.session_state[key] = " ".join(map(str, ids))
