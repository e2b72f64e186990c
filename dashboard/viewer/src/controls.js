// The toolbar. Each control has one key, which also works while the page around the viewer has the focus.
const actions = new Map();

export function onKey(key, action) {
  actions.set(key.toLowerCase(), action);
}

export function button(name, key, action, bar = "tools") {
  const element = document.createElement("button");
  element.append(name, Object.assign(document.createElement("kbd"), { textContent: key, ariaHidden: "true" }));
  element.onclick = () => action(element);
  document.getElementById(bar).append(element);
  onKey(key, () => element.click());
  return element;
}

export function toggle(name, key, isOn, apply, bar) {
  const set = (on) => {
    element.ariaPressed = String(on);
    apply(on);
  };
  const element = button(name, key, () => set(element.ariaPressed !== "true"), bar);
  set(isOn);
  return set;
}

export function say(text, isProblem = false) {
  Object.assign(document.getElementById("status"), { textContent: text, className: isProblem ? "problem" : "" });
}

export function swatch(colour) {
  const element = document.createElement("i");
  element.style.background = colour;
  return element;
}

function pressed(event) {
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  const isTyping = event.target.closest?.("input, textarea, select, [role=radio], [role=radiogroup], [role=listbox]");
  const action = actions.get({ Backspace: "del", Delete: "del", "=": "+" }[event.key] ?? event.key.toLowerCase());
  if (!action || isTyping || (!isUndo && (event.ctrlKey || event.metaKey || event.altKey))) return;
  event.preventDefault();
  event.stopImmediatePropagation(); // the libraries have shortcuts of their own
  action();
}

for (const target of new Set([window, parent])) target.addEventListener("keydown", pressed, true);
addEventListener("pagehide", () => parent.removeEventListener("keydown", pressed, true));
