"""A refresh that the browser sent from one page can reach the server after a click has opened another."""

from playwright.sync_api import expect
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from tests.product.letter_pages import address_of_dlq, button, expect_job, wait_for_a_refresh
from tests.rig.sqs import texts
from tests.rig.waiting import eventually

# While `held` is a list, the server's messages wait there, as they do on a stalled connection or in a busy browser.
HOLD_MESSAGES = """
const listen = WebSocket.prototype.addEventListener
WebSocket.prototype.addEventListener = function (kind, listener) {
  window.socket = this
  listen.call(this, kind, event => window.held ? held.push(() => listener(event)) : listener(event))
}
"""
# Each is handled before the next arrives, but the browser draws nothing between them.
DELIVER_MESSAGES = """async () => {
  for (const deliver of held) {
    deliver()
    for (let step = 0; step < 10; step++) await null
  }
  held = null
}"""


def test_late_refreshes_do_not_blank_the_new_page_whether_or_not_the_browser_has_drawn_it(sqs, watch, page):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(1))
    watch.collect()
    watch.run()
    refreshes, pages_drawn = {}, []

    def note_request(frame):
        request = BackMsg.FromString(frame).rerun_script
        if request.is_auto_rerun and "dlq=" in request.query_string:
            refreshes[request.fragment_id] = frame

    def note_answer(frame):
        if (answer := ForwardMsg.FromString(frame)).HasField("navigation"):
            pages_drawn.append(answer.navigation.page_script_hash)

    page.on("websocket", lambda socket: (socket.on("framesent", note_request), socket.on("framereceived", note_answer)))
    page.add_init_script(HOLD_MESSAGES)
    page.goto(address_of_dlq(watch))
    expect(button(page, "Replay all 1")).to_be_enabled()
    page.evaluate("window.held = []")
    button(page, "Replay all 1").click()
    # The DLQ's page, the job's page, and the job's page again in answer to a late refresh.
    eventually(lambda: page.wait_for_timeout(100) or (len(refreshes) >= 2 and len(pages_drawn) >= 3), 60)

    page.evaluate(DELIVER_MESSAGES)

    expect_job(page, "1 of 1 sent")
    for late in list(refreshes.values()):
        page.evaluate("bytes => socket.send(new Uint8Array(bytes))", list(late))
        wait_for_a_refresh(page)
        wait_for_a_refresh(page)
        expect_job(page, "1 of 1 sent")
        expect(page).to_have_url(f"{watch.url}/job?id=1")
