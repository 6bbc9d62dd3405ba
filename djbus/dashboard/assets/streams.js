// For a project's own pages: the progress bar, and what htmx's SSE extension lacks.
"use strict";

(() => {
  // Each progress bar brings this script along.
  if (customElements.get("djbus-progress")) return;

  const MOST_REFUSALS = 8;
  const resumed = (url, id) => (id ? `${url.split("?")[0]}?after=${id}` : url);

  // After an error page, as from a proxy during a deploy, htmx opens a new EventSource, which
  // has no Last-Event-ID.
  document.addEventListener("htmx:sseMessage", ({ target, detail }) => {
    for (const name of ["sse-connect", "data-sse-connect"]) {
      const holder = target.closest(`[${name}*="/streams/"]`);
      holder?.setAttribute(name, resumed(holder.getAttribute(name), detail.lastEventId));
    }
  });
  const heard = new WeakSet();
  document.addEventListener("htmx:sseOpen", ({ target, detail: { source } }) => {
    if (heard.has(source)) return;
    heard.add(source);
    source.addEventListener("djbus-reload", () => {
      const event = new CustomEvent("djbus:reload", { bubbles: true, cancelable: true });
      if (target.dispatchEvent(event)) location.reload();
    });
  });

  class Progress extends HTMLElement {
    refusals = 0;

    connectedCallback() {
      this.words = JSON.parse(this.dataset.words);
      const source = new EventSource(resumed(this.getAttribute("src"), this.lastId));
      this.source = source;
      source.addEventListener("open", () => (this.refusals = 0));
      source.addEventListener("djbus-state", ({ data }) => this.show(JSON.parse(data)));
      source.addEventListener("message", ({ data, lastEventId }) => {
        this.lastId = lastEventId.split(".")[0];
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
