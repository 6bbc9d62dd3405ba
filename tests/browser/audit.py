"""What must hold for whatever is on the screen."""

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

WCAG_22_AA = {"type": "tag", "values": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]}
# The dark scheme changes only colours, and no other rule reads them.
_OF_COLOURS = {"type": "rule", "values": ["color-contrast", "link-in-text-block"]}
# Contrast is most of axe's work, so a tab measures it only on the first element of each look.
# An open dialog makes the rest of the page inert, which axe would only walk and pass over.
_AXE = """async (runOnly) => {
  for (const transition of document.getAnimations()) transition.finish();
  const root = document.querySelector("dialog:modal") ?? document.documentElement;
  const looks = new Set(JSON.parse(sessionStorage.auditedLooks ?? "[]"));
  (function sample(element, behind) {
    const { color, font, backgroundColor, opacity } = getComputedStyle(element);
    if (backgroundColor !== "rgba(0, 0, 0, 0)" || opacity < 1) behind += backgroundColor + opacity;
    const hasWords = [...element.childNodes].some((node) => /\\w\\w/.test(node.nodeValue ?? ""));
    const look = [
      element.tagName, element.classList, element.parentElement?.classList, element.disabled,
      element.checkVisibility(), hasWords, color, font, behind,
    ].join();
    element.toggleAttribute("data-sample", !looks.has(look));
    looks.add(look);
    for (const child of element.children) sample(child, behind);
  })(root, "");
  sessionStorage.auditedLooks = JSON.stringify([...looks]);
  axe.configure({ rules: [{ id: "color-contrast", selector: "[data-sample]" }] });
  const options = { runOnly, resultTypes: ["violations"], preload: false };
  const { violations } = await axe.run(root, options);
  return violations.flatMap((rule) =>
    rule.nodes.map((node) => `${rule.id} at ${node.target}: ${node.failureSummary}`));
}"""
_TOO_WIDE = """() =>
  [document.documentElement, ...document.querySelectorAll("dialog, [id^=table-]")]
    .filter((box) => box.scrollWidth > box.clientWidth)
    .map((box) => `${box.id || box.tagName} scrolls ${box.scrollWidth - box.clientWidth} px`)
"""
PHONE = {"width": 390, "height": 844}


def faults(page):
    # An action refreshes even a paused page, which would be replaced while it is examined.
    expect(page.locator(".htmx-request, .htmx-swapping, .htmx-settling")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    found = {"light": page.evaluate(_AXE, WCAG_22_AA), "desk": page.evaluate(_TOO_WIDE)}
    page.emulate_media(color_scheme="dark")
    found["dark"] = page.evaluate(_AXE, _OF_COLOURS)
    page.emulate_media(color_scheme="light")
    desk = page.viewport_size
    page.set_viewport_size(PHONE)
    found["phone"] = page.evaluate(_TOO_WIDE)
    page.set_viewport_size(desk)
    return [f"{view}: {fault}" for view, faults in found.items() for fault in faults]
