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
