// Scrolls through a series and draws one caliper, with the outline that it grows into.
// Points are millimetres from the top left.
"use strict";

(() => {
  const [view, form, place, zoom, preset] = ["slice", "mark", "place", "zoom", "window"].map((id) =>
    document.getElementById(id),
  );
  const { width, height } = view.viewBox.baseVal;
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const inside = (x, y) => ({ x: clamp(x, 0, width), y: clamp(y, 0, height) });
  let cursor = inside(width / 2, height / 2);
  let line = null;
  let drawing = false;
  let shown = null;
  let loading = false;
  let grown = null;

  const sourceOf = (index) => {
    const [black, white] = preset?.value.split(" ") ?? [];
    return `${view.dataset.source}&index=${index}${preset ? `&black=${black}&white=${white}` : ""}`;
  };

  // One request at a time, and a line is only ever drawn on the slice that is on the screen.
  async function load() {
    const index = place.valueAsNumber - 1;
    const source = sourceOf(index);
    if (loading || shown?.source === source) return;
    loading = true;
    try {
      const response = await fetch(source);
      if (!response.ok) return toast((await response.json()).detail, "bad");
      if (shown) URL.revokeObjectURL(shown.url);
      const name = response.headers.get("Image-Name");
      shown = { index, name, source, url: URL.createObjectURL(await response.blob()) };
    } finally {
      loading = false;
    }
    view.querySelector("image").setAttribute("href", shown.url);
    document.getElementById("place-text").textContent = shown.name;
    place.setAttribute("aria-valuetext", shown.name);
    draw();
    load();
  }

  function draw() {
    const arm = width / zoom.valueAsNumber / 90;
    const cross = ({ x, y }, reach) => `M${x - reach} ${y}h${2 * reach}M${x} ${y - reach}v${2 * reach}`;
    const here = line && line.index === shown?.index;
    const { from, to } = line ?? {};
    const caliper = here ? `M${from.x} ${from.y}L${to.x} ${to.y}${cross(from, arm)}${cross(to, arm)}` : "";
    view.querySelector(".caliper").setAttribute("d", caliper);
    view.querySelector(".crosshair").setAttribute("d", cross(cursor, 2 * arm));
    const length = line ? Math.hypot(to.x - from.x, to.y - from.y) : 0;
    const text = length ? `${length.toFixed(1)} mm on ${line.name}` : "No line yet.";
    document.getElementById("length").textContent = text;
    document.getElementById("save").disabled = !grown?.outlines;
    view.querySelector(".outline").setAttribute("d", grown?.outlines?.[shown.index] ?? "");
    for (const mark of view.querySelectorAll(".saved")) {
      mark.classList.toggle("here", Number(mark.dataset.index) === shown?.index);
    }
    if (!line) return;
    const fields = { index: line.index, x1: from.x / width, y1: from.y / height, x2: to.x / width, y2: to.y / height };
    for (const [name, value] of Object.entries(fields)) form.elements[name].value = value;
  }

  // Nothing can be saved until its outline is on the screen.
  async function grow() {
    const say = (text, look = "") => {
      Object.assign(document.getElementById("growth"), { textContent: text, className: text && `note ${look}` });
    };
    const mine = (grown = {});
    draw();
    if (!line || drawing || line.from === line.to) return say("");
    if (!form.elements.pipeline.value) return say("Choose the pipeline to see the outline.", "warn");
    say("Growing the outline…", "busy");
    const answer = await post(`${form.getAttribute("action")}/preview`, bodyOf(form));
    if (grown !== mine) return;
    grown = answer;
    draw();
    if (answer.detail) return say(answer.detail, "bad");
    const slices = Object.keys(answer.outlines).length;
    say(answer.problem ?? `The outline lies on ${slices} slice${slices === 1 ? "" : "s"}.`, answer.problem ? "warn" : "good");
  }

  function centre({ x, y }) {
    const [w, h] = [width / zoom.valueAsNumber, height / zoom.valueAsNumber];
    view.setAttribute("viewBox", `${clamp(x - w / 2, 0, width - w)} ${clamp(y - h / 2, 0, height - h)} ${w} ${h}`);
    draw();
  }

  function moveTo(point) {
    cursor = point;
    if (drawing) line.to = point;
    draw();
  }

  function setDrawing(on) {
    drawing = on && shown !== null;
    if (drawing) line = { index: shown.index, name: shown.name, from: cursor, to: cursor };
    grow();
  }

  function scroll(steps) {
    if (drawing) return;
    place.valueAsNumber += steps;
    load();
  }

  function pointOf(event) {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(view.getScreenCTM().inverse());
    return inside(point.x, point.y);
  }

  view.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    view.classList.remove("keyed");
    view.setPointerCapture(event.pointerId);
    cursor = pointOf(event);
    setDrawing(true);
  });
  view.addEventListener("pointermove", (event) => drawing && event.buttons && moveTo(pointOf(event)));
  view.addEventListener("pointerup", () => drawing && setDrawing(false));
  view.addEventListener("wheel", (event) => {
    event.preventDefault();
    scroll(Math.sign(event.deltaY));
  });
  view.addEventListener("keydown", (event) => {
    const step = (event.shiftKey ? 10 : 1) / zoom.valueAsNumber;
    const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (arrow) {
      moveTo(inside(cursor.x + arrow[0] * step, cursor.y + arrow[1] * step));
      centre(cursor);
    } else if (event.key === "PageUp" || event.key === "PageDown") scroll(event.key === "PageUp" ? -1 : 1);
    else if (event.key === "Enter" || event.key === " ") setDrawing(!drawing);
    else if (event.key === "Escape") {
      line = null;
      setDrawing(false);
    } else return;
    view.classList.add("keyed");
    event.preventDefault();
  });
  place.addEventListener("input", load);
  form.elements.pipeline.addEventListener("change", grow);
  preset?.addEventListener("change", load);
  zoom.addEventListener("input", () => {
    centre(line ? inside((line.from.x + line.to.x) / 2, (line.from.y + line.to.y) / 2) : cursor);
  });
  load();
})();
