// Moves the sliders that sliders.py writes. A frame is fetched when its setting is first chosen,
// and is decoded out of sight, so the old picture stays until the new one can be painted.
(() => {
  const players = new WeakMap();

  function stateOf(player) {
    if (!players.has(player)) {
      players.set(player, { frames: JSON.parse(player.dataset.frames), asked: 0, answered: 0 });
    }
    return players.get(player);
  }

  // The frames come in the order of nested loops, in which the last slider is the innermost.
  function frameNumber(player) {
    let number = 0;
    for (const slider of player.querySelectorAll("input")) {
      number = number * (Number(slider.max) + 1) + Number(slider.value);
    }
    return number;
  }

  function showCaption(slider) {
    const caption = JSON.parse(slider.dataset.captions)[slider.value];
    slider.setAttribute("aria-valuetext", caption);
    slider.parentElement.querySelector(".wb-readout").textContent = caption;
  }

  async function showFrame(player) {
    const state = stateOf(player);
    const request = ++state.asked;
    player.setAttribute("aria-busy", "true");
    const frame = new Image();
    frame.src = state.frames[frameNumber(player)];
    const hasLoaded = await frame.decode().then(() => true, () => false);

    // During a drag, frames are shown as they come, unless a later one has overtaken them.
    if (request < state.answered) return;
    state.answered = request;
    if (request === state.asked) player.removeAttribute("aria-busy");
    if (hasLoaded) player.querySelector("img").src = frame.src;
    player.querySelector(".wb-trouble").textContent = hasLoaded
      ? ""
      : "The picture for this setting could not be loaded, so this one is out of date.";
  }

  document.addEventListener("input", (event) => {
    const player = event.target.closest(".wb-sliders");
    if (player) {
      showCaption(event.target);
      showFrame(player);
    }
  });
})();
