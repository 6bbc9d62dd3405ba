// Refreshing without disturbing the operator, and the dialog. Pages work without it.
"use strict";

(() => {
  const EVERY = 5000;
  const SOONEST = 700;
  // A pointer that has not moved for this long is resting, not aiming.
  const AIMING = 2000;
  const byId = (id) => document.getElementById(id);
  const live = byId("bus-live");
  const dialog = byId("bus-dialog");
  const all = (selector) => [...live.querySelectorAll(selector)];
  const clock = new Intl.DateTimeFormat(document.documentElement.lang, { timeStyle: "medium" });
  const exact = new Intl.DateTimeFormat(document.documentElement.lang, {
    dateStyle: "medium",
    timeStyle: "long",
  });
  let updatedAt = new Date();
  let failed = false;
  let pointerDown = false;
  let movedAt = -Infinity;
  // How many actions were done: by now, when the last refresh was asked for, and when it was shown.
  const actions = { done: 0, asked: 0, shown: 0 };
  let isForSelection = false;
  // The row whose own button was pressed last, if it was a row's.
  let actedRow = null;
  let wouldLoseTicks = false;
  let kept = null;
  let source = null;
  let soon = null;

  const isPaused = () => new URLSearchParams(location.search).has("paused");

  function setParameter(name, value) {
    const url = new URL(location.href);
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
    history.replaceState(null, "", url);
  }

  const pointedAt = () => live.querySelector(".bus-actions button:hover");
  const ticked = () => all("input[name=id]:checked").map((box) => box.id);

  function isActing() {
    const selection = getSelection();
    const fields = all("input[type=text], input[type=search]");
    return (
      dialog.open ||
      pointerDown ||
      // Rows must not move under a pointer that is about to press one of their buttons.
      (pointedAt() !== null && Date.now() - movedAt < AIMING) ||
      (!selection.isCollapsed && live.contains(selection.anchorNode)) ||
      fields.some((field) => field === document.activeElement || field.value !== field.defaultValue)
    );
  }

  function showFreshness() {
    const status = byId("bus-freshness");
    if (!status) return;
    const time = clock.format(updatedAt);
    const isHeld = isActing() || (wouldLoseTicks && ticked().length > 0);
    const state = isPaused() ? "paused" : isHeld ? "held" : "fresh";
    status.textContent = status.dataset[state].replace("{time}", time);
    const warning = byId("bus-stale");
    const text = failed ? warning.dataset.text.replace("{time}", time) : "";
    if (warning.textContent !== text) warning.textContent = text;
    live.classList.toggle("bus-is-stale", failed);
    const pause = byId("bus-pause");
    pause.textContent = isPaused() ? pause.dataset.resume : pause.dataset.pause;
    pause.hidden = false;
  }

  function refresh() {
    if (live.hasAttribute("hx-get")) htmx.trigger(live, "bus:refresh");
  }

  function tick() {
    if (!document.hidden && !isPaused() && !isActing()) refresh();
    showFreshness();
    watch();
  }

  // Only in a tab that is seen, as a browser has few connections for each server.
  function watch() {
    const marker = byId("bus-watch");
    const isWanted = marker && !document.hidden && !isPaused();
    if (source && (!isWanted || source.readyState === EventSource.CLOSED)) {
      source.close();
      source = null;
    }
    if (source || !isWanted) return;
    source = new EventSource(marker.dataset.url);
    // The next refresh brings a new URL in place of one that has expired.
    source.addEventListener("djbus-reload", ({ target }) => target.close());
    source.addEventListener("djbus-state", ({ data }) => {
      if (soon || data === byId("bus-watch")?.dataset.state) return;
      soon = setTimeout(() => ((soon = null), tick()), updatedAt - new Date() + SOONEST);
    });
  }

  // Most controls have no id, so one is found again by what it leads to, and its turn among those.
  const keyOf = (element) =>
    element.id ||
    element.getAttribute("href") ||
    element.getAttribute("formaction") ||
    `${element.tagName} ${element.parentElement.id}`;
  const matchesOf = (key) =>
    all("a, button, input, summary, [tabindex]").filter((element) => keyOf(element) === key);

  const isAtEnd = (pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 4;
  const toEnd = (pane) => pane?.scrollTo(0, pane.scrollHeight);

  // Each is a copy of a ticked row, with the row of its details.
  const tickedRows = () =>
    all("tr[id]:has(input[name=id]:checked)").map((row) =>
      [row, row.nextElementSibling]
        .filter((one) => one === row || one?.matches(".bus-details"))
        .map((one) => one.cloneNode(true)),
    );

  // An action on one row renews the list, and new jobs may have pushed the ticked ones off it.
  function putBack(rows) {
    const body = live.querySelector("tbody:has(input[name=id])");
    for (const copy of rows.filter(([row]) => body && !byId(row.id)).flat()) {
      htmx.process(body.appendChild(copy));
    }
  }

  function remember() {
    const focused = live.contains(document.activeElement) && document.activeElement;
    const pointed = pointedAt();
    return {
      focus: focused && [keyOf(focused), matchesOf(keyOf(focused)).indexOf(focused)],
      checked: ticked(),
      tickedRows: actedRow ? tickedRows().filter(([row]) => row.id !== actedRow.id) : [],
      pointed: pointed && [keyOf(pointed), pointed.getBoundingClientRect().top],
      expanded: all("details[id]").map((details) => [details.id, details.open]),
      scrolled: all("[id][tabindex]").map((pane) => [pane.id, pane.scrollLeft, pane.scrollTop]),
      // A log that was at its end stays there as it grows.
      following: all("[data-follow]").filter(isAtEnd).map((pane) => pane.id),
      rows: all(".bus-toggle").map((toggle) => [toggle.id, toggle.ariaExpanded === "true"]),
      page: [scrollX, scrollY],
    };
  }

  function restore({ focus, checked, pointed, expanded, scrolled, following, rows, page }) {
    for (const id of checked) if (byId(id)) byId(id).checked = true;
    for (const [id, open] of expanded) if (byId(id)) byId(id).open = open;
    for (const [id, open] of rows) if (byId(id)) setRow(byId(id), open);
    for (const [id, left, top] of scrolled) byId(id)?.scrollTo(left, top);
    for (const pane of all("[data-follow]")) if (!scrolled.some(([id]) => id === pane.id)) toEnd(pane);
    for (const id of following) toEnd(byId(id));
    if (focus) {
      const matches = matchesOf(focus[0]);
      (matches[focus[1]] ?? matches[0] ?? live).focus({ preventScroll: true });
    }
    scrollTo({ left: page[0], top: page[1], behavior: "instant" });
    // The button under a resting pointer stays there, though rows have come or gone above it.
    const [button, another] = pointed ? matchesOf(pointed[0]) : [];
    if (button && !another) {
      scrollBy({ top: button.getBoundingClientRect().top - pointed[1], behavior: "instant" });
    }
  }

  function setRow(toggle, open) {
    toggle.setAttribute("aria-expanded", open);
    byId(toggle.getAttribute("aria-controls")).hidden = !open;
  }

  function showSelection() {
    const boxes = all("input[name=id]");
    const count = boxes.filter((box) => box.checked).length;
    for (const button of all("[data-needs-selection]")) button.disabled = !count;
    for (const number of all("[data-selected]")) number.textContent = count;
    for (const box of all("#bus-select-all")) {
      box.checked = count > 0 && count === boxes.length;
      box.indeterminate = count > 0 && count < boxes.length;
    }
  }

  function dress() {
    // A search that has not looked everywhere takes its next step at once.
    if (byId("bus-search")?.hasAttribute("data-unfinished")) setTimeout(tick);
    for (const time of all("time[datetime]")) time.title = exact.format(new Date(time.dateTime));
    showSelection();
    showFreshness();
    watch();
  }

  // An open dialog stays, with all that was typed into it, and can be sent again.
  function complain(text = byId("bus-report").dataset.failed) {
    const line = Object.assign(document.createElement("p"), { className: "bus-note bus-bad" });
    line.textContent = text;
    if (!dialog.open) return byId("bus-report").replaceChildren(line);
    byId("bus-complaint")?.remove();
    Object.assign(line, { id: "bus-complaint", role: "alert" });
    (dialog.querySelector(".bus-question > .bus-row:last-child") ?? dialog.firstChild).prepend(line);
  }

  const hasTyping = () =>
    dialog.open &&
    [...dialog.querySelectorAll("textarea, input:not([type=hidden])")].some((one) => one.value);

  const on = (name, handler) => document.addEventListener(name, handler);

  // The second click of a double one may land on a button that has moved under the pointer.
  function dropSecondClick(event) {
    if (event.detail < 2 || !event.target.closest(".bus [type=submit]")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  document.addEventListener("click", dropSecondClick, true);

  // A time that is typed into a filter is by the browser's clock, unless a zone is typed with it.
  on("formdata", ({ target, formData }) => {
    if (!target.matches(".bus-filters")) return;
    const { since, until, zone } = target.elements;
    const isTyped = (field) => field?.value && field.value !== field.defaultValue;
    if (!since?.value && !until?.value) formData.delete("zone");
    else if ([since, until].some(isTyped) && !isTyped(zone)) {
      formData.set("zone", clock.resolvedOptions().timeZone);
    }
  });

  // The server acts once for each token, which a button keeps until a second after its report.
  let press = {};
  on("htmx:configRequest", ({ detail }) => {
    if (detail.verb === "post") detail.parameters.zone = clock.resolvedOptions().timeZone;
    if (detail.elt.form?.id !== "bus-form") return;
    if (press.path !== detail.path || Date.now() - press.doneAt > 1000) {
      press = { path: detail.path, token: crypto.getRandomValues(new Uint32Array(3)).join("-") };
    }
    detail.parameters.once = press.token;
  });
  on("bus:done", () => (press.doneAt = Date.now()));

  on("click", ({ target }) => {
    const toggle = target.closest(".bus-toggle");
    if (toggle) {
      setRow(toggle, toggle.getAttribute("aria-expanded") !== "true");
      const open = all(".bus-toggle[aria-expanded=true]").map((one) => one.dataset.job);
      setParameter("open", open.join(","));
    } else if (target.closest("[data-close]")) {
      dialog.close();
    } else if (target.closest("[data-dismiss]")) {
      byId("bus-report").replaceChildren();
    } else if (target.id === "bus-pause") {
      setParameter("paused", isPaused() ? "" : "1");
      tick();
    }
  });
  on("change", ({ target }) => {
    if (target.id === "bus-select-all") {
      for (const box of all("input[name=id]")) box.checked = target.checked;
    }
    showSelection();
  });
  on("pointerdown", ({ button }) => (pointerDown = button === 0));
  on("pointermove", () => (movedAt = Date.now()));
  on("pointerup", () => (pointerDown = false));
  on("pointercancel", () => (pointerDown = false));
  on("visibilitychange", tick);

  on("htmx:beforeRequest", ({ detail: { elt } }) => {
    if (elt === live) actions.asked = actions.done;
    else if (elt.matches("[form=bus-form]")) {
      isForSelection = elt.matches("[data-needs-selection]");
      actedRow = elt.closest("tr[id]:has(input[name=id])");
    }
  });
  on("htmx:beforeOnLoad", (event) => {
    if (!event.detail.xhr.getResponseHeader("Bus-Login") || !hasTyping()) return;
    event.preventDefault();
    complain(dialog.dataset.loggedOut);
  });
  on("htmx:configRequest", ({ detail }) => {
    const cursor = detail.elt === live && byId("bus-search")?.dataset.cursor;
    if (cursor) detail.parameters.cursor = cursor;
  });
  on("htmx:beforeSwap", ({ detail }) => {
    const brings = (text) => detail.serverResponse.includes(text);
    if (detail.target.id === "bus-dialog-body" && detail.shouldSwap && !brings("bus-question")) {
      detail.shouldSwap = false;
      complain();
    }
    if (detail.target !== live || !detail.shouldSwap) return;
    // A proxy's own login page is a 200 too.
    failed = !detail.xhr.getResponseHeader("Bus-Page");
    // The answer to a button that has left the page would be lost.
    const isAwaited = live.querySelector(".htmx-request") !== null;
    // New jobs push ticked ones off the page, so the list waits for what the operator does to them.
    wouldLoseTicks = !failed && ticked().some((id) => !brings(`id="${id}"`));
    const isDue = actions.asked > actions.shown || !(isActing() || wouldLoseTicks);
    detail.shouldSwap = !failed && !isAwaited && isDue;
    kept = remember();
  });
  on("htmx:afterSwap", ({ detail }) => {
    if (detail.target === live) {
      updatedAt = new Date();
      actions.shown = actions.asked;
      wouldLoseTicks = false;
      putBack(kept.tickedRows);
      restore(kept);
      dress();
    } else if (detail.target.id === "bus-dialog-body") {
      if (!dialog.open) dialog.showModal();
      // A form that comes back leads to what is new in it: an error, or a schedule's next runs.
      const news = dialog.querySelector("[aria-invalid], #bus-preview[data-new]");
      (news ?? dialog.querySelector("textarea, select, input:not([type=hidden]), [data-close]")).focus();
    }
  });
  for (const name of ["htmx:responseError", "htmx:sendError", "htmx:timeout"]) {
    on(name, ({ detail }) => {
      if (detail.elt === live) failed = true;
      else complain(detail.xhr.status === 403 ? byId("bus-report").dataset.forbidden : undefined);
    });
  }
  // A failure is announced after the request's end, in the same turn.
  on("htmx:afterRequest", () => queueMicrotask(showFreshness));
  on("bus:done", () => {
    dialog.close();
    if (isForSelection) for (const id of ticked()) byId(id).checked = false;
    actions.done += 1;
    movedAt = -Infinity;
    refresh();
  });

  // This script runs before the dashboard's htmx, so an htmx that is here already is a theme's.
  // Each keeps to its own part. Only an htmx 2 knows what another htmx 2 has set up already.
  if (window.htmx?.config.disableSelector) htmx.config.disableSelector += ", .bus";
  if (window.htmx && !htmx.version?.startsWith("2.")) {
    on("DOMContentLoaded", () => {
      htmx.config.disableSelector = "body :not(.bus, .bus *, :has(.bus))";
    });
  }

  dress();
  all("[data-follow]").forEach(toEnd);
  setInterval(tick, EVERY);
})();
