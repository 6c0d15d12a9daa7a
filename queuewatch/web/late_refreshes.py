"""Keeps a refresh that arrives after a switch of pages from blanking the new page.

When the announcement of a run names another page than the one that it has drawn, the browser clears that page, and then
fails on the parts that a refresh sends. Neither name is safe for a late refresh, since the browser may or may not have
drawn the new page by then. So the browser is told nothing of that run, and `navigation.undo_late_request` draws the
whole page again.
"""

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg


class DropLateRefreshes:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        page, is_late = "", False

        async def send_unless_late(message: Message) -> None:
            nonlocal page, is_late
            sent = ForwardMsg.FromString(message.get("bytes") or b"")
            if sent.HasField("new_session"):  # announces a run
                if not sent.metadata.run.fragment_ids:
                    page = sent.new_session.page_script_hash
                is_late = sent.new_session.page_script_hash != page
            elif sent.HasField("navigation"):  # the first run is announced before its page is known
                page = sent.navigation.page_script_hash
            if not is_late or message["type"] != "websocket.send":
                await send(message)
            elif sent.HasField("script_finished"):
                is_late = False

        await self._app(scope, receive, send_unless_late if scope["type"] == "websocket" else send)
