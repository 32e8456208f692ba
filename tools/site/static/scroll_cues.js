// Marks whatever scrolls sideways, since a phone draws no scroll bar to say so. `data-more` names
// the sides on which something is hidden, if any, and site.css draws the cue.
document.addEventListener("DOMContentLoaded", () => {
  function mark(box) {
    const hidden = box.scrollWidth - box.clientWidth;
    const sides = [];
    // A few pixels are only a glyph's overhang, or rounding.
    if (box.scrollLeft > 3) sides.push("left");
    if (box.scrollLeft < hidden - 3) sides.push("right");
    box.dataset.more = sides.join(" ");
  }

  const boxes = [...document.querySelectorAll(".bd-article :not(math, math *, span)")].filter(
    (element) => ["auto", "scroll"].includes(getComputedStyle(element).overflowX),
  );
  // A box's size changes with the window's, and also when the fold that holds it is opened. The
  // cue changes it again, which an observer may not do within the same frame.
  const sizes = new ResizeObserver((changes) =>
    requestAnimationFrame(() => changes.forEach((change) => mark(change.target))),
  );
  for (const box of boxes) {
    box.dataset.more = "";
    sizes.observe(box);
    box.addEventListener("scroll", () => mark(box), { passive: true });
  }
  document.fonts.addEventListener("loadingdone", () => boxes.forEach(mark));
});
