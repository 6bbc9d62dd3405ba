"""What must hold for whatever is on the screen."""

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

WCAG_22_AA = {"type": "tag", "values": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]}
# The dark scheme changes only colours, and no other rule reads them.
_OF_COLOURS = {"type": "rule", "values": ["color-contrast", "link-in-text-block"]}
_AXE = """async (runOnly) => {
  for (const transition of document.getAnimations()) transition.finish();
  const { violations } = await axe.run({ runOnly, resultTypes: ["violations"], preload: false });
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
