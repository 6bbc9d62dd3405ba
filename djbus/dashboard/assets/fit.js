// Keeps every button in view. What fits depends on the sidebar, the theme, the language and the
// data, so it is measured. bus.css says how a tight and a stacked table look.
"use strict";

(() => {
  const STEPS = ["bus-tight", "bus-stacked"];

  function fit() {
    let boxes = [...document.querySelectorAll(".bus-scroll:has(> .bus-table)")];
    for (const box of boxes) box.classList.remove(...STEPS);
    for (const step of STEPS) {
      boxes = boxes.filter((box) => box.scrollWidth > box.clientWidth);
      for (const box of boxes) {
        box.classList.remove(...STEPS);
        box.classList.add(step);
      }
    }
  }

  // Fitting changes the height of the page, so an empty element is watched for the width alone.
  const widths = new ResizeObserver(fit);
  for (const root of document.querySelectorAll(".bus")) {
    widths.observe(root.appendChild(document.createElement("div")));
  }
  document.addEventListener("htmx:afterSwap", fit);
  document.addEventListener("toggle", fit, true);
  document.fonts.addEventListener("loadingdone", fit);
  fit();

  // What the keyboard moves to must come to rest above the report.
  const report = document.getElementById("bus-report");
  if (!report) return;
  new ResizeObserver(() => {
    document.documentElement.style.scrollPaddingBottom = `${report.offsetHeight}px`;
  }).observe(report);
})();
