// On a narrow screen a menu is a dialog. The theme leaves it open after a link to a place on the
// same page, where it would cover what the reader asked for.
document.addEventListener("click", (event) => {
  event.target.closest("dialog a[href]")?.closest("dialog").close();
});
