"""What must hold for whatever is on the screen."""

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

WCAG_22_AA = {"type": "tag", "values": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]}
# The dark scheme changes only colours, and no other rule reads them.
_OF_COLOURS = {"type": "rule", "values": ["color-contrast", "link-in-text-block"]}
# Contrast is most of axe's work, so a tab measures it only on the first element of each look.
# The dark scheme is not audited at all where it shows no new look.
# An open dialog makes the rest of the page inert, which axe would only walk and pass over.
_AXE = """async ([runOnly, within]) => {
  for (const transition of document.getAnimations()) transition.finish();
  const root = document.querySelector("dialog:modal") ?? document.querySelector(within);
  const looks = new Set(JSON.parse(sessionStorage.auditedLooks ?? "[]"));
  const known = looks.size;
  (function sample(element, behind) {
    const { color, font, backgroundColor, opacity, textDecorationLine } = getComputedStyle(element);
    if (backgroundColor !== "rgba(0, 0, 0, 0)" || opacity < 1) behind += backgroundColor + opacity;
    const hasWords = [...element.childNodes].some((node) => /\\w\\w/.test(node.nodeValue ?? ""));
    const around = element.matches("a") && [
      getComputedStyle(element.parentElement).color, element.parentElement.tagName,
      element.parentElement.textContent.length > 2 * element.textContent.length,
    ];
    const look = [
      element.tagName, element.classList, element.parentElement?.classList, element.disabled,
      element.checkVisibility(), hasWords, color, font, behind, textDecorationLine, around,
    ].join();
    element.toggleAttribute("data-sample", !looks.has(look));
    looks.add(look);
    for (const child of element.children) sample(child, behind);
  })(root, "");
  if (runOnly.type === "rule" && looks.size === known) return [];
  sessionStorage.auditedLooks = JSON.stringify([...looks]);
  axe.configure({ rules: [{ id: "color-contrast", selector: "[data-sample]" }] });
  const options = { runOnly, resultTypes: ["violations"], preload: false };
  const { violations } = await axe.run(root, options);
  return violations.flatMap((rule) =>
    rule.nodes.map((node) => `${rule.id} at ${node.target}: ${node.failureSummary}`));
}"""
# Observers are told in the order of their making, so by then the page has fitted its tables.
_OUT_OF_VIEW = """async () => {
  await new Promise((done) => new ResizeObserver((_, observer) => {
    observer.disconnect();
    done();
  }).observe(document.body));
  const root = document.documentElement;
  const scrolling = [root, ...document.querySelectorAll("dialog, [id^=table-]")]
    .filter((box) => box.scrollWidth > box.clientWidth)
    .map((box) => `${box.id || box.tagName} scrolls ${box.scrollWidth - box.clientWidth} px`);
  const edges = document.querySelector(".bus")?.getBoundingClientRect();
  const cut = [...document.querySelectorAll(".bus-button, .bus-nav a")].filter((button) => {
    const { left, right, width } = button.getBoundingClientRect();
    const [from, to] = button.closest("dialog") ? [0, innerWidth] : [edges.left, edges.right];
    return width && (left < from - 1 || right > Math.min(to, innerWidth) + 1);
  });
  return [...scrolling, ...cut.map((button) => `${button.textContent} is cut off`)];
}"""
PHONE = {"width": 390, "height": 844}
# The admin's sidebar leaves a table little room on this screen.
LAPTOP = {"width": 1024, "height": 768}


def out_of_view(page, **screens):
    """What scrolls sideways or is cut off, at the present size and on each of the screens."""
    desk, found = page.viewport_size, {"desk": page.evaluate(_OUT_OF_VIEW)}
    for name, screen in screens.items():
        page.set_viewport_size(screen)
        found[name] = page.evaluate(_OUT_OF_VIEW)
    page.set_viewport_size(desk)
    return [f"{view}: {fault}" for view, faults in found.items() for fault in faults]


def faults(page, within="html", await_scheme=lambda scheme: None):
    """A theme's own parts are left out with `within`, and it may change scheme by a script."""
    # An action refreshes even a paused page, which would be replaced while it is examined.
    expect(page.locator(".htmx-request, .htmx-swapping, .htmx-settling")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    found = []
    for scheme, rules, following in (("light", WCAG_22_AA, "dark"), ("dark", _OF_COLOURS, "light")):
        found += [f"{scheme}: {fault}" for fault in page.evaluate(_AXE, [rules, within])]
        page.emulate_media(color_scheme=following)
        await_scheme(following)
    # A dialog is narrower than any screen but a phone's.
    wider = {} if page.locator("dialog:modal").count() else {"laptop": LAPTOP}
    return found + out_of_view(page, **wider, phone=PHONE)
