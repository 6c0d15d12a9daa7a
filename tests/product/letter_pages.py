"""Finding one's way on the pages of causes, letters and jobs."""

from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def open_dead_letters(page):
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Dead letters").click()


def open_form(page):
    return page.get_by_test_id("stPopoverBody")


def chart(page):
    """The visible one. While a page is redrawn, Streamlit also keeps the chart that it replaces, hidden."""
    return page.get_by_test_id("stPlotlyChart").filter(visible=True)


def causes(page):
    return page.get_by_role("table", name="Causes").locator("tbody tr")


def open_first_cause(page):
    causes(page).first.get_by_role("link").first.click()
    expect(page.get_by_role("heading", name="Earlier replays")).to_be_visible()


def go(page, address):
    """As a link does, without loading the application again."""
    page.evaluate("to => { history.pushState({}, '', to); dispatchEvent(new PopStateEvent('popstate')) }", address)


def tick(page, letter):
    box = page.get_by_role("checkbox", name=f"Letter {letter}", exact=True)
    expect(box).to_be_enabled()  # unlike a click, `press` does not wait for that
    box.press("Space")


def confirm(page, name):
    """The button that acts, in the form that is open."""
    return open_form(page).get_by_role("button", name=name, exact=True)


def expect_job(page, tally):
    expect(page.get_by_test_id("stProgress")).to_contain_text(tally)


def wait_for_a_refresh(page):
    overlay = page.locator(".stale-overlay")
    expect(overlay).not_to_have_attribute("data-at", overlay.get_attribute("data-at"))


def address_of_dlq(watch, name="orders-dlq"):
    [[queue_id]] = watch.sql(f"SELECT id FROM queues WHERE name = '{name}'")
    return f"{watch.url}/letters?dlq={queue_id}"


def address_of_cause(watch):
    """Of the largest."""
    return f"{watch.url}/cause?id={watch.json('causes')[0]['id']}"
