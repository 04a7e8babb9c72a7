// Follows the log: when it has changed, fetch this page again and patch what differs. Every page works without this.

const button = document.getElementById("live");
const HINTS = {
  Live: "This page follows the log. Click to pause.",
  Paused: "Click to follow the log again.",
  Held: "Updates wait while you point at a list, click or select text.",
  Offline: "The dashboard does not answer.",
  Locked: "The dashboard was restarted. Open the address that it printed.",
};
let connection = "Live";
let pointer = { aiming: false, down: false };

// Rows must not move under someone who is about to click one, nor text under someone who is copying it.
function state() {
  if (sessionStorage.getItem("paused") !== null) return "Paused";
  if (connection !== "Live") return connection;
  const selecting = !getSelection().isCollapsed;
  return pointer.aiming || pointer.down || selecting ? "Held" : "Live";
}

function show() {
  const words = state();
  if (button.textContent !== words) button.textContent = words;
  button.title = HINTS[words];
  button.dataset.state = words;
}

// What the reader has typed or unfolded is theirs, whatever the server sends.
function isServers(attribute, element) {
  if (attribute === "value") return element.type === "hidden";
  return attribute !== "open";
}

// The first row in sight, in a list that the reader has scrolled into. New rows above it must not push it down.
function rowBeingRead() {
  const rows = [...document.querySelectorAll(".entries tbody tr, .asks > *")];
  const first = rows.findIndex((row) => row.getBoundingClientRect().top >= 0);
  return first > 0 ? rows[first] : null;
}

// When one ask takes another's place, a tap or a double click that was meant for the first must not answer it.
let settling;
function shieldAnswers() {
  document.body.classList.add("settling");
  clearTimeout(settling);
  settling = setTimeout(() => document.body.classList.remove("settling"), 700);
}

function patch(page) {
  const asks = [...document.querySelectorAll(".ask")];
  const row = rowBeingRead();
  const top = row?.getBoundingClientRect().top;
  for (const part of ["main", "#tabs"]) {
    const callbacks = { beforeAttributeUpdated: isServers };
    Idiomorph.morph(document.querySelector(part), page.querySelector(part), { callbacks });
  }
  if (row?.isConnected) scrollBy(0, row.getBoundingClientRect().top - top);
  if (asks.some((ask) => !ask.isConnected)) shieldAnswers();
  document.title = page.title;
}

// `base` and `plainUrl` are those of base.js.
async function get(path) {
  const response = await fetch(base + path);
  connection = response.status === 403 ? "Locked" : response.status >= 500 ? "Offline" : "Live";
  return response.text();
}

async function update() {
  const main = document.querySelector("main");
  const unchanged = (await get("/version")) === main.dataset.version && !("ages" in main.dataset);
  if (unchanged || state() !== "Live") return;
  const page = new DOMParser().parseFromString(await get(plainUrl()), "text/html");
  if (state() === "Live") patch(page);
}

async function follow() {
  if (state() !== "Paused" && !document.hidden) await update().catch(() => (connection = "Offline"));
  show();
  setTimeout(follow, 1000);
}

function track(event) {
  const target = event.type === "pointerout" ? event.relatedTarget : event.target;
  const aiming = event.pointerType !== "touch" && Boolean(target?.closest("tbody, .turns, .asks"));
  pointer = { aiming, down: event.buttons > 0 && target !== null };
  show();
}

for (const type of ["pointermove", "pointerover", "pointerout", "pointerdown", "pointerup", "pointercancel"]) {
  document.addEventListener(type, track);
}
document.addEventListener("selectionchange", show);
button.addEventListener("click", () => {
  if (state() === "Paused") sessionStorage.removeItem("paused");
  else sessionStorage.setItem("paused", "");
  show();
});
button.hidden = false;
shieldAnswers();
show();
setTimeout(follow, 1000);
