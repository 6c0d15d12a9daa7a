"""Links between pages. Every queue, letter and job has an address of its own."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

import streamlit as st
from streamlit.navigation.page import StreamlitPage
from streamlit.runtime.scriptrunner import get_script_run_ctx

HOME = "queues"


def enter_page(pages: dict[str, StreamlitPage], path: str) -> None:
    """Starts a new `visit` if the page has changed."""
    st.session_state["pages"] = pages
    if st.session_state.get("path") != path:
        st.session_state["path"], st.session_state["visit"] = path, {}
    run = get_script_run_ctx()
    st.session_state["page hash"] = run and run.page_script_hash
    visit()["arrived with"] = arrived = st.query_params.to_dict()
    page, parameters = st.session_state.get("going_to", (None, {}))
    if page and pages[page].url_path == path and parameters.items() <= arrived.items():
        del st.session_state["going_to"]


def visit() -> dict[object, Any]:
    """Values that last until the operator leaves the page."""
    values: dict[object, Any] = st.session_state["visit"]
    return values


def href(page: str, /, **parameters: int | str | Sequence[str]) -> str:
    """A page's address from the server's root. Empty parameters are left out."""
    prefix = f"/{st.get_option('server.baseUrlPath')}".rstrip("/")
    query = urlencode({name: value for name, value in parameters.items() if value != ""}, doseq=True)
    return f"{prefix}/{'' if page == HOME else page}{'?' if query else ''}{query}"


def address() -> dict[str, list[str]]:
    """The current parameters, each with all its values."""
    return {name: st.query_params.get_all(name) for name in st.query_params}


def current_page() -> str:
    return st.session_state["path"] or HOME


def go(page: str, **parameters: int | str) -> None:
    """For callbacks, which may not switch pages themselves. `follow` does it."""
    st.session_state["going_to"] = page, {name: str(value) for name, value in parameters.items()}


def follow() -> None:
    """Goes where a callback asked to. A refresh can cancel a switch, so the destination is kept until it is reached."""
    if destination := st.session_state.get("going_to"):
        st.switch_page(st.session_state["pages"][destination[0]], query_params=destination[1])
    undo_late_request()


def undo_late_request() -> None:
    """For each part of a page that refreshes itself, before it draws anything.

    A refresh or a second click that the browser sent from the old page can reach Streamlit after a switch, and brings
    the old page's address with it. The new page is then opened again.
    """
    run, state = get_script_run_ctx(), st.session_state
    if run and run.fragment_ids_this_run and run.page_script_hash != state.get("page hash", run.page_script_hash):
        state["going_to"] = current_page(), visit()["arrived with"]
        follow()


def number_in_address(name: str) -> int | None:
    text = st.query_params.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 18 else None
