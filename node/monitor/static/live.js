// Keeps the page up to date by fetching it again and changing only what differs,
// so that focus, ticked boxes and half-typed text stay as they are.
"use strict";

const EVERY_MS = 3000;
const liveButton = document.getElementById("live");
let latestFetch = 0;

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-keep], dialog[open]") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // An element with an id only ever becomes the one with the same id: a ticked row stays its job's.
  const idOf = (node) => node.getAttribute?.("id") ?? null;
  // Among cards that stay, white space would be paired out of turn and move them.
  if (old.querySelector(":scope > [data-stays]")) {
    [...old.childNodes, ...fresh.childNodes].forEach((node) => node.nodeType === Node.TEXT_NODE && node.remove());
  }
  const unused = [...old.childNodes];
  const pairs = [...fresh.childNodes].map((child) => {
    const at = unused.findIndex((one) => one.nodeName === child.nodeName && idOf(one) === idOf(child));
    return [at < 0 ? null : unused.splice(at, 1)[0], child];
  });
  const staying = unused.filter((node) => node.matches?.("[data-stays]"));
  staying.forEach(retire);
  unused.filter((node) => !staying.includes(node)).forEach((node) => node.remove());
  const focusedAt = pairs.findIndex(([kept]) => kept?.contains(document.activeElement));
  const anchor = focusedAt < 0 ? null : pairs[focusedAt][0];
  let next = old.firstChild;
  pairs.forEach(([kept, child], at) => {
    const node = kept ?? child;
    while (staying.includes(next)) next = next.nextSibling;
    // Moving the focused element would blur it, so the others move around it.
    if (node === next || (anchor && at === focusedAt)) next = node.nextSibling;
    else old.insertBefore(node, next);
    if (kept) morph(kept, child);
  });
}

async function refresh() {
  const mine = ++latestFetch;
  let page = null;
  try {
    const signal = AbortSignal.timeout(15000);
    const response = await fetch(location.href, { headers: { "X-Live": "1" }, signal });
    if (response.status === 401) return location.reload();
    if (response.status < 500) page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // The button says so below.
  }
  if (mine !== latestFetch) return;
  liveButton?.classList.toggle("lost", !page);
  nameLiveButton();
  if (!page || document.querySelector("#confirm[open]")) return;
  const hadFocus = document.activeElement !== document.body;
  steadily(() => ["main", "places"].forEach((id) => morph(document.getElementById(id), page.getElementById(id))));
  if (hadFocus && document.activeElement === document.body) {
    document.getElementById("main").focus({ preventScroll: true });
  }
  document.dispatchEvent(new Event("refreshed"));
}

function isLive() {
  return liveButton.getAttribute("aria-pressed") === "true";
}

// An update could take away what someone is about to copy.
function isSelecting() {
  return !getSelection().isCollapsed && getSelection().toString() !== "";
}

function nameLiveButton() {
  if (!liveButton) return;
  const lost = liveButton.classList.contains("lost");
  const selected = isSelecting();
  const running = selected ? "Paused: text selected" : "Live";
  liveButton.classList.toggle("held", selected);
  liveButton.textContent = lost ? "No connection" : isLive() ? running : "Updates paused";
}

async function refreshIfLive() {
  if (isLive() && !document.hidden && !isSelecting()) await refresh();
}

async function keepLive() {
  await refreshIfLive();
  setTimeout(keepLive, EVERY_MS);
}

if (liveButton) {
  document.addEventListener("selectionchange", nameLiveButton);
  document.addEventListener("visibilitychange", refreshIfLive);
  liveButton.addEventListener("click", () => {
    liveButton.setAttribute("aria-pressed", !isLive());
    nameLiveButton();
  });
  setTimeout(keepLive, EVERY_MS);
}
