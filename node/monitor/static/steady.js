// Makes sure that a click reaches only the control that it was aimed at.
"use strict";

const CONTROLS = "button, .button, input[type=checkbox]";
const NOTICE_MS = 700;

// The second half of a double click was aimed at whatever the first half hit.
let firstHit = null;
document.addEventListener(
  "click",
  (event) => {
    const control = event.target.closest(`${CONTROLS}, a`);
    if (event.detail === 1) firstHit = control;
    if (event.detail < 2 || !control || (control === firstHit && control.matches("input"))) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
// Nor may it select a word, which would stop the updates.
document.addEventListener("mousedown", (event) => event.detail > 1 && firstHit && event.preventDefault());

// A control that has just come or moved takes no click until a person can have noticed.
function shield(control) {
  control.animate({ pointerEvents: ["none", "none"] }, NOTICE_MS);
}

function steadily(change) {
  const placeAndMeaning = (control) => {
    const { x, y } = control.getBoundingClientRect();
    const sent = [...(control.form?.querySelectorAll("input[type=hidden]") ?? [])].map((field) => field.value);
    return [Math.round(x), Math.round(y), control.textContent, control.dataset.confirm, ...sent].join();
  };
  const controls = () => [...document.getElementById("main").querySelectorAll(CONTROLS)];
  const before = new Map(controls().map((control) => [control, placeAndMeaning(control)]));
  change();
  controls()
    .filter((control) => before.get(control) !== placeAndMeaning(control))
    .forEach(shield);
}

// A card that is dealt with keeps its place until the page is loaded again.
function retire(card) {
  card.classList.add("gone");
  card.querySelectorAll("button").forEach((button) => (button.disabled = true));
}
