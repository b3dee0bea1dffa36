// A click on a figure shows it at its full size, or larger, to be scrolled over.
for (const button of document.querySelectorAll("button.figure")) {
  button.addEventListener("click", () => {
    const dialog = document.getElementById("enlarged");
    const { src, alt } = button.querySelector("img");
    Object.assign(dialog.querySelector("img"), { src, alt, onclick: () => dialog.close() });
    dialog.showModal();
  });
}
