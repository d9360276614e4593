// Sends forms to the JSON API, and shows the answers.
"use strict";

function toast(text, look) {
  const box = document.createElement("p");
  const words = box.appendChild(document.createElement("span"));
  const close = box.appendChild(document.createElement("button"));
  box.className = `toast ${look}`;
  words.textContent = text;
  close.className = "quiet";
  close.textContent = "Close";
  close.addEventListener("click", () => box.remove());
  document.getElementById("toasts").replaceChildren(box);
  if (look === "good") setTimeout(() => box.remove(), 6000);
}

function patientsOf(form) {
  const every = form.querySelector("[name=every]:checked");
  if (every) return `${every.value.split(" ").length} jobs`;
  const chosen = [form, ...form.querySelectorAll("[name=ids]:checked")];
  const names = [...new Set(chosen.map((one) => one.closest("[data-who]")?.dataset.who).filter(Boolean))];
  return [...names.slice(0, 8), ...(names.length > 8 ? [`and ${names.length - 8} more`] : [])].join("\n");
}

function confirmed(button, patients) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = button.dataset.confirm;
  dialog.querySelector("#whom").textContent = patients;
  dialog.querySelector(".primary").textContent = button.textContent;
  shield(dialog.querySelector(".primary"));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

function reveal(name, secret) {
  const dialog = document.getElementById("secret");
  const box = dialog.querySelector("input");
  dialog.querySelector("h2").textContent = name;
  box.value = secret;
  dialog.addEventListener("close", () => (box.value = ""), { once: true });
  dialog.showModal();
  box.select();
}

function bodyOf(form) {
  const data = new FormData(form);
  if (data.has("sheet")) return ["text/csv", data.get("sheet")];
  const fields = Object.fromEntries(data);
  if (data.has("ids")) fields.ids = data.getAll("ids");
  if (data.has("every")) fields.ids = fields.every.split(" ");
  return ["application/json", JSON.stringify(fields)];
}

async function post(url, [type, body]) {
  const token = document.querySelector("meta[name=csrf-token]").content;
  try {
    const headers = { "Content-Type": type, "X-CSRF-Token": token };
    const response = await fetch(url, { method: "POST", headers, body });
    if (response.status === 401) location.reload();
    return await response.json();
  } catch {
    return { detail: "coread did not answer. Reload the page to see whether it was done." };
  }
}

function show({ message, problems }, patients) {
  // The rows that an import leaves out are all listed on its page.
  const listed = document.getElementById("left-out") && problems.length > 3;
  const lines = listed ? [...problems.slice(0, 3), `All ${problems.length} are listed under Outcomes.`] : problems;
  toast([message, patients, ...lines].filter(Boolean).join("\n"), problems.length ? "warn" : "good");
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const url = button?.getAttribute("formaction") ?? form.getAttribute("action");
  if (!url?.startsWith("/api/")) return;
  event.preventDefault();
  if (form.getAttribute("aria-busy")) return;
  if (form.querySelector("[type=checkbox][name=ids]") && !form.querySelector("[type=checkbox][name]:checked")) {
    return toast("Choose one or more rows first.", "warn");
  }
  const [body, patients] = [bodyOf(form), patientsOf(form)];
  if (button?.dataset.confirm && !(await confirmed(button, patients))) return;
  form.setAttribute("aria-busy", "true");
  const answer = await post(form.elements.replace?.checked ? `${url}?replace=true` : url, body);
  form.removeAttribute("aria-busy");
  form.closest("dialog")?.close();
  const wasEdited = form.hasAttribute("data-keep");
  form.removeAttribute("data-keep");
  if (answer.detail) {
    if (liveButton) await refresh(); // someone else may have been first
    if (wasEdited) form.reset();
    return toast(answer.detail, "bad");
  }
  if (form.closest("[data-reloads]")) answer.location = location.pathname + location.search;
  if (answer.location) {
    if (answer.location !== "/login") sessionStorage.setItem("answer", JSON.stringify(answer));
    return location.assign(answer.location);
  }
  await refresh();
  form.reset();
  countChosen();
  if (answer.secret) reveal(answer.message, answer.secret);
  else show(answer, patients);
});

function countChosen() {
  const output = document.getElementById("chosen");
  if (!output) return;
  const count = document.querySelectorAll("[name=ids]:checked").length;
  const everyPage = document.querySelector("[name=every]:checked");
  output.textContent = `${everyPage?.value.split(" ").length || count || "None"} chosen`;
}

document.addEventListener("refreshed", countChosen);
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) {
    target.form.querySelectorAll("[name=ids]").forEach((box) => (box.checked = target.checked));
  }
  countChosen();
});
// Such a form says what it would overwrite, so updates must leave it alone once someone edits it.
document.addEventListener("input", ({ target }) => target.closest("[data-as-seen]")?.setAttribute("data-keep", ""));
document.addEventListener("click", ({ target }) => {
  if (target.dataset.opens) document.getElementById(target.dataset.opens).showModal();
  if (target.matches("[data-closes]")) target.closest("dialog").close();
});

if (sessionStorage.getItem("answer")) {
  show(JSON.parse(sessionStorage.getItem("answer")));
  sessionStorage.removeItem("answer");
}
