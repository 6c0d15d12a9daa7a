// What the dashboard needs from the browser and Streamlit does not offer.
(() => {
  // Streamlit follows the browser's history, so this opens an address without loading the whole application again.
  function open(address) {
    const changesPage = new URL(address, location.href).pathname !== location.pathname;
    history.pushState({}, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
    if (changesPage) document.querySelector(".stMain")?.scrollTo(0, 0);
  }

  addEventListener("click", (click) => {
    const link = click.target.closest?.(".qw a[href]");
    if (!link || link.target || click.button || click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
    if (link.origin !== location.origin) return;
    click.preventDefault();
    if (link.matches(".qw-skip")) focusHeading();
    else open(link.href);
  });

  function focusHeading() {
    const heading = document.querySelector("h1");
    heading?.setAttribute("tabindex", "-1");
    heading?.focus();
  }

  // A refresh replaces a table whole, which would send someone who uses the keyboard back to the top of the page.
  let focused = null;
  const alikeIn = (within, control) =>
    [...within.querySelectorAll(control.tagName)].filter((it) => it.href === control.href && it.value === control.value);

  addEventListener("focusin", ({ target }) => {
    const within = target.matches?.(".qw :is(a, input)") && target.closest(".stHtml");
    focused = within ? { control: target, within, index: alikeIn(within, target).indexOf(target) } : null;
  });
  addEventListener("pointerdown", () => (focused = null));

  function keepFocus() {
    if (!focused || focused.control.isConnected || document.activeElement !== document.body) return;
    const alike = alikeIn(focused.within, focused.control);
    const heading = [...focused.within.querySelectorAll("th a")].find((it) => it.text === focused.control.text);
    (alike[focused.index] ?? alike[0] ?? heading)?.focus({ preventScroll: true });
  }

  // The boxes of web/tick_list.py show what its hidden field holds, and a click on one types into that field.
  const tickField = (list) => list.closest(".st-key-tick-list")?.querySelector(".stTextInput input");

  function showTicks() {
    for (const list of document.getElementsByClassName("qw-ticks")) {
      const field = tickField(list);
      for (const box of field ? list.querySelectorAll("input") : []) {
        box.checked = field.value.split(" ").includes(box.value);
        if (box.disabled !== field.disabled) box.disabled = field.disabled; // or the observer would never rest
      }
    }
  }

  addEventListener("change", ({ target }) => {
    const list = target.closest?.(".qw-ticks");
    const field = list && tickField(list);
    if (!field) return;
    const ticked = [...list.querySelectorAll("input:checked")].map((box) => box.value).join(" ");
    // React ignores an event if the value was set through the element's own property.
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(field, ticked);
    field.dispatchEvent(new Event("input", { bubbles: true }));
    field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  });

  // Zooming a chart sets the page's time range. The chart's times are the reader's, unless it names an offset.
  const watchedCharts = new WeakSet();
  addEventListener("pointerover", ({ target }) => {
    const chart = target.closest?.(".js-plotly-plot");
    if (!chart?.on || watchedCharts.has(chart) || !document.querySelector(".st-key-time-range")) return;
    watchedCharts.add(chart);
    chart.on("plotly_relayout", (change) => {
      if (!change["xaxis.range[0]"] || !change["xaxis.range[1]"]) return;
      const address = new URL(location.href);
      for (const [end, name] of ["since", "until"].entries()) {
        const [day, clock = "00:00"] = change[`xaxis.range[${end}]`].split(" ");
        const moment = new Date(`${day}T${clock.slice(0, 8)}${chart.layout.meta?.offset ?? ""}`);
        address.searchParams.set(name, moment.toISOString().replace(".000", ""));
      }
      open(address);
    });
  });

  // An ended session leads to sign-in, and from there back to this address. A page that is connected says so itself.
  // One that was asleep or offline meanwhile only finds that it cannot connect again.
  const script = document.currentScript;
  const SESSION_CHECK_MS = 2000;

  async function leaveIfSignedOut() {
    const link = document.querySelector("a.signed-out");
    if (!link && document.querySelector(".stApp[data-test-connection-state=CONNECTED]")) return;
    const reply = await fetch(script.src, { method: "HEAD", redirect: "manual", cache: "no-store" }).catch(() => null);
    if (![401, 403].includes(reply?.status) && reply?.type !== "opaqueredirect") return;
    clearInterval(sessionCheck);
    const back = new URLSearchParams({ next: location.pathname + location.search });
    if (link) location.replace(link.href);
    else if (script.dataset.signIn) location.replace(`${script.dataset.signIn}&${back}`);
    else location.reload();
  }
  const sessionCheck = setInterval(leaveIfSignedOut, SESSION_CHECK_MS);

  new MutationObserver(() => {
    showTicks();
    keepFocus();
  }).observe(document.documentElement, { childList: true, subtree: true, attributeFilter: ["value", "disabled"] });
})();
