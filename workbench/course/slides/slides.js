// Shows one slide at a time. A slide has one step more than it has pauses, and each key press
// reveals the next step, or else turns to the next slide.
(() => {
  const stage = document.querySelector("main");
  const slides = [...document.querySelectorAll(".slide")];
  const stepsOf = (index) => [...slides[index].querySelectorAll(".step")];
  let current = 0;
  let revealed = 0;

  function show(index, step) {
    const isAnother = index !== current;
    current = index;
    revealed = step;
    slides.forEach((slide, i) => slide.classList.toggle("current", i === index));
    stepsOf(index).forEach((part, i) => part.classList.toggle("waiting", i > step));
    const body = slides[index].querySelector(".body");
    if (isAnother) body.scrollTop = 0;
    // No key scrolls sideways, so a formula or a table that is too wide is made smaller.
    for (const part of body.querySelectorAll(".step > *")) {
      if (!part.style.zoom && part.scrollWidth > body.clientWidth + 2) {
        part.style.zoom = (0.98 * body.clientWidth) / part.scrollWidth;
      }
    }
    document.getElementById("place").textContent = `${index + 1} / ${slides.length}`;
    // The address holds the slide's number, so that a reload or a link comes back to it.
    history.replaceState(null, "", `#${index + 1}`);
  }

  // On a slide that holds too much, scrolls towards the end of what has been revealed. Returns
  // whether there was any more of it to see.
  function scrollOn() {
    const body = slides[current].querySelector(".body");
    const last = [...body.querySelectorAll(".step:not(.waiting) > *")].at(-1);
    const unseen = last ? last.offsetTop + last.offsetHeight - body.scrollTop - body.clientHeight : 0;
    if (unseen <= 2) return false;
    const before = body.scrollTop;
    body.scrollTop += Math.min(unseen, 0.8 * body.clientHeight);
    return body.scrollTop > before;
  }

  function next() {
    if (scrollOn()) return;
    if (revealed + 1 < stepsOf(current).length) {
      show(current, revealed + 1);
      scrollOn();
    } else if (current + 1 < slides.length) show(current + 1, 0);
  }

  function back() {
    if (revealed > 0) show(current, revealed - 1);
    else if (current > 0) show(current - 1, stepsOf(current - 1).length - 1);
  }

  // Moves the slider that has the focus, or else the first one in view.
  function nudge(notches) {
    const sliders = [...slides[current].querySelectorAll(".step:not(.waiting) input")];
    const slider = sliders.includes(document.activeElement) ? document.activeElement : sliders[0];
    if (!slider) return;
    slider.valueAsNumber += notches;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function toggleFullScreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else document.documentElement.requestFullscreen();
  }

  const isBlank = () => document.documentElement.classList.contains("blank");
  const toggleBlank = () => document.documentElement.classList.toggle("blank");

  // A clicker sends the Page keys or the arrows, and "b" or "." from its button for a black screen.
  // These keys turn slides even while a slider has the focus, or a lecturer would be stuck there.
  const actions = {
    arrowright: next,
    pagedown: next,
    " ": (event) => (event.shiftKey ? back() : next()),
    arrowleft: back,
    pageup: back,
    arrowup: () => nudge(1),
    arrowdown: () => nudge(-1),
    home: () => show(0, 0),
    end: () => show(slides.length - 1, 0),
    f: toggleFullScreen,
    b: toggleBlank,
    ".": toggleBlank,
  };

  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    // Any key ends a black screen, and does no more, so that no slide goes by unseen.
    const action = isBlank() ? toggleBlank : actions[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action(event);
  });

  // A finger that is drawn sideways turns the slide, unless it is moving a slider.
  let touchedAt = null;
  addEventListener("pointerdown", (event) => {
    const isSwipe = event.pointerType === "touch" && !event.target.matches("input") && !isBlank();
    touchedAt = isSwipe ? event.clientX : null;
    if (isBlank()) toggleBlank();
  });
  addEventListener("pointerup", (event) => {
    if (touchedAt === null || Math.abs(event.clientX - touchedAt) < 50) return;
    if (event.clientX < touchedAt) next();
    else back();
  });

  for (const [id, action] of [["back", back], ["next", next]]) {
    document.getElementById(id).addEventListener("click", (event) => {
      event.currentTarget.blur(); // Space would otherwise press this button again.
      action();
    });
  }

  function fitWindow() {
    const scale = Math.min(innerWidth / stage.offsetWidth, innerHeight / stage.offsetHeight);
    stage.style.setProperty("--scale", scale);
  }

  function followAddress() {
    const number = parseInt(location.hash.slice(1)) || 1;
    show(Math.min(Math.max(number, 1), slides.length) - 1, 0);
  }

  // A lecturer's own notebook may have been saved with a slider moved, and so with another picture
  // than that of the starting values.
  for (const player of document.querySelectorAll(".wb-sliders")) {
    player.querySelector("input").dispatchEvent(new Event("input", { bubbles: true }));
  }

  addEventListener("resize", fitWindow);
  addEventListener("hashchange", followAddress);
  fitWindow();
  followAddress();
})();
