// For a project's own pages: the progress bar, and what htmx's SSE extension lacks.
"use strict";

(() => {
  // Each progress bar brings this script along.
  if (customElements.get("djbus-progress")) return;

  const MOST_REFUSALS = 8;

  function resumed(url, id) {
    if (!id) return url;
    const [path, query] = url.split("?");
    const parameters = new URLSearchParams(query);
    parameters.set("after", id);
    return `${path}?${parameters}`;
  }

  // For `exclude=request`, each stream that this page opens has an id, and its requests list them.
  // The ids are made here, since a cache or a duplicated tab gives the same HTML to two pages.
  const ids = new Map();
  const open = new Map();
  const isOwn = (url) => url.origin === location.origin;
  const listed = () => [...open.keys()].slice(-50).map(idOf).join();
  const headers = () => (open.size ? { "Djbus-Page": listed() } : {});
  window.djbusHeaders = headers;

  function idOf(path) {
    const bytes = [...crypto.getRandomValues(new Uint8Array(12))];
    if (!ids.has(path)) ids.set(path, bytes.map((n) => n.toString(16).padStart(2, "0")).join(""));
    return ids.get(path);
  }

  window.EventSource = class extends EventSource {
    constructor(address, options) {
      const url = new URL(address, document.baseURI);
      // The last part of a stream's path is a signed value.
      const isStream = isOwn(url) && /\/streams\/[^/]+:[\w-]+\/$/.test(url.pathname);
      if (isStream) url.searchParams.append("page", idOf(url.pathname));
      super(url, options);
      if (isStream) open.set(url.pathname, this);
    }

    close() {
      const path = new URL(this.url).pathname;
      if (open.get(path) === this) open.delete(path);
      super.close();
    }
  };

  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (isOwn(new URL(detail.path, document.baseURI))) Object.assign(detail.headers, headers());
  });

  // A GET is left alone: it may be redirected to another site, which would refuse the header.
  const plainFetch = window.fetch;
  window.fetch = async (resource, options) => {
    const writes = !/^(GET|HEAD)$/i.test(options?.method ?? resource?.method ?? "GET");
    if (!writes || !open.size) return plainFetch(resource, options);
    const request = new Request(resource, options);
    if (isOwn(new URL(request.url))) request.headers.set("Djbus-Page", listed());
    return plainFetch(request);
  };

  // A page from a cache comes back with the same expired URL, and would reload without end.
  function isRepeat({ url }) {
    const key = `djbus-expired ${url.split("?")[0]}`;
    try {
      if (sessionStorage.getItem(key)) return true;
      sessionStorage.setItem(key, "1");
    } catch {
      // The browser refuses storage to this page.
    }
    return false;
  }

  function reload(element, { target, data }) {
    if (data.includes("expired") && isRepeat(target)) return;
    const event = new CustomEvent("djbus:reload", { bubbles: true, cancelable: true });
    if (element.dispatchEvent(event)) location.reload();
  }

  // After an error page, as from a proxy during a deploy, and on going back in its history, htmx
  // opens a new EventSource, which has no Last-Event-ID. So the id goes into the element's URL
  // until that has opened.
  const holders = new WeakMap();
  const lastIds = new WeakMap();
  const note = ({ target, lastEventId }) => lastIds.set(target, lastEventId);

  function keepPlace(element) {
    const { name, url, source } = holders.get(element) ?? {};
    if (lastIds.get(source)) element.setAttribute(name, resumed(url, lastIds.get(source)));
  }

  document.addEventListener("htmx:sseOpen", ({ target, detail: { source } }) => {
    const name = target.hasAttribute("sse-connect") ? "sse-connect" : "data-sse-connect";
    const known = holders.get(target);
    const current = target.getAttribute(name);
    if (known?.source === source || !current?.includes("/streams/")) return;
    const url = known && resumed(known.url, 1) === resumed(current, 1) ? known.url : current;
    target.setAttribute(name, url);
    holders.set(target, { name, url, source });
    lastIds.set(source, new URL(source.url).searchParams.get("after"));
    source.addEventListener("djbus-mark", note);
    source.addEventListener("djbus-reload", (event) => reload(target, event));
  });
  // The first is for a swap that removes its element; only the second comes for an hx-trigger.
  for (const name of ["htmx:sseBeforeMessage", "htmx:sseMessage"]) {
    document.addEventListener(name, ({ detail }) => note(detail));
  }
  document.addEventListener("htmx:sseError", ({ target, detail: { source } }) => {
    if (source.readyState === EventSource.CLOSED) keepPlace(target);
  });
  document.addEventListener("htmx:beforeHistorySave", () => {
    document.querySelectorAll("[sse-connect], [data-sse-connect]").forEach(keepPlace);
  });

  // htmx.process() sets up anew each element whose attributes have changed, if only by the class
  // that a swap gives it for 20 ms. The extension would then connect or listen a second time, so
  // the event is kept from it, and the element is given back the connection that htmx forgot.
  const wirings = new WeakMap();
  const read = (element, name) => element.getAttribute(name) ?? element.getAttribute(`data-${name}`);
  const stateOf = (element) => element["htmx-internal-data"] ?? {};

  document.addEventListener("htmx:afterProcessNode", (event) => {
    const element = event.target;
    const holder = element.closest("[sse-connect], [data-sse-connect]");
    if (!holder || !read(holder, "sse-connect").includes("/streams/")) return;
    const address = resumed(read(holder, "sse-connect"), 1);
    const asked = [address, read(element, "sse-swap"), read(element, "hx-trigger")].join(" ");
    const known = wirings.get(element);
    if (known?.asked === asked && known.holder === holder) {
      event.preventDefault();
      stateOf(element).sseEventSource = known.source;
      return;
    }
    known?.source?.close();
    if (known?.address === address) keepPlace(element);
    const wiring = { address, asked, holder };
    wirings.set(element, wiring);
    queueMicrotask(() => (wiring.source ??= stateOf(element).sseEventSource));
  });
  document.addEventListener("htmx:sseOpen", ({ target, detail: { source } }) => {
    if (!wirings.has(target)) return;
    stateOf(target).sseEventSource = wirings.get(target).source = source;
  });
  document.addEventListener("htmx:beforeCleanupElement", ({ target }) => wirings.delete(target));

  class Progress extends HTMLElement {
    refusals = 0;

    connectedCallback() {
      this.words = JSON.parse(this.dataset.words);
      const source = new EventSource(resumed(this.getAttribute("src"), this.lastId));
      this.source = source;
      source.addEventListener("open", () => (this.refusals = 0));
      source.addEventListener("djbus-state", ({ data }) => this.show(JSON.parse(data)));
      source.addEventListener("djbus-reload", (event) => reload(this, event));
      for (const name of ["message", "djbus-mark"]) {
        source.addEventListener(name, (event) => (this.lastId = event.lastEventId.split(".")[0]));
      }
      source.addEventListener("message", ({ data }) => {
        this.querySelector(":scope > div").innerHTML = data;
      });
      source.addEventListener("error", () => {
        if (source.readyState !== EventSource.CLOSED) return;
        if (++this.refusals > MOST_REFUSALS) this.say(this.words.refused);
        else this.timer = setTimeout(() => this.connectedCallback(), 250 * 2 ** this.refusals);
      });
    }

    disconnectedCallback() {
      clearTimeout(this.timer);
      this.source.close();
    }

    say(text) {
      const status = this.querySelector(":scope > span");
      if (status.textContent !== text) status.textContent = text;
    }

    show(detail) {
      const { state, ended, done, total, note } = detail;
      const bar = this.querySelector(":scope > progress");
      if (state === "succeeded" || state === "gone") bar.value = 1;
      else if (total) bar.value = done / total;
      else if (state === "running") bar.removeAttribute("value");
      else bar.value = 0;
      this.dataset.state = state;
      this.say(note || this.words[state]);
      this.dispatchEvent(new CustomEvent("djbus:state", { bubbles: true, detail }));
      // What died may be redriven. A coalesced message may still be on its way.
      clearTimeout(this.timer);
      if (ended && state !== "dead" && state !== "failed") {
        this.timer = setTimeout(() => this.source.close(), 3000);
      }
    }
  }
  customElements.define("djbus-progress", Progress);
})();
