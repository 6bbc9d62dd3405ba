// Keeps the parts marked data-live up to date, without disturbing a form that is being filled in.
async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && !fresh.isEqualNode(part)) part.replaceWith(fresh);
  }
}

if (document.querySelector("[data-live]")) setInterval(() => document.hidden || refresh(), 1000);

// The counter is a stream. What this page says comes back as the response, and not as a message.
const heard = document.getElementById("heard");
if (heard) {
  const show = (html) => heard.insertAdjacentHTML("afterbegin", html);
  new EventSource(heard.dataset.url).addEventListener("message", ({ data }) => show(data));
  document.getElementById("say").addEventListener("submit", async (event) => {
    event.preventDefault();
    const form = event.target;
    const response = await fetch(form.action, { method: "POST", body: new FormData(form) });
    if (!response.ok) return;
    show(await response.text());
    form.reset();
  });
}
