// Drawing and changing regions.
import { createOSDAnnotator } from "@annotorious/openseadragon";
import { button, onKey, say, swatch, toggle } from "./controls.js";
import { Outbox, post } from "./outbox.js";

const SYNC_EVERY_MS = 4000;
const IDLE_AFTER_MS = 60_000;
const NO_ANSWER = "The server does not answer.";

function annotationOf({ id, rings }) {
  const [xs, ys] = [0, 1].map((axis) => rings[0].map((point) => point[axis]).sort((a, b) => a - b));
  const bounds = { minX: xs[0], minY: ys[0], maxX: xs.at(-1), maxY: ys.at(-1) };
  const selector =
    rings.length === 1
      ? { type: "POLYGON", geometry: { bounds, points: rings[0] } }
      : { type: "MULTIPOLYGON", geometry: { bounds, polygons: [{ bounds, rings: rings.map((points) => ({ points })) }] } };
  return { id, bodies: [], target: { annotation: id, selector } };
}

function ringsOf({ target: { selector: { geometry } } }) {
  return geometry.points ? [geometry.points] : geometry.polygons[0].rings.map((ring) => ring.points);
}

export async function addEditor(viewer, { labels, author }) {
  const annotator = createOSDAnnotator(viewer, { autoSave: true, drawingMode: "click" });
  const outbox = new Outbox(author);
  const newest = new Map(); // from an annotation's id to its last edit
  const selected = () => annotator.getSelected()[0];
  let label = "pattern_3";
  let activeMs = Date.now();

  const paint = () =>
    annotator.setStyle(({ id }) => {
      const { colour } = labels[newest.get(id)?.label ?? label];
      return { fill: colour, fillOpacity: 0.2, stroke: colour, strokeWidth: 2 };
    });
  const count = () => (document.getElementById("count").textContent = `Regions: ${newest.size}`);

  function save(key, changes) {
    const last = newest.get(key);
    const edit = { label, ...last, ...changes, id: crypto.randomUUID(), replaces: last?.id ?? null };
    if (last && edit.label === last.label && JSON.stringify(edit.rings) === JSON.stringify(last.rings)) return;
    edit.rings ? newest.set(key, edit) : newest.delete(key);
    outbox.add(edit);
    paint();
    count();
  }

  async function sync() {
    await outbox.send();
    const added = outbox.added;
    const response = await fetch("regions");
    if (!response.ok) throw new Error(await response.text());
    const regions = await response.json();
    const known = new Set([...newest.values()].map(({ id }) => id));
    const isSame = regions.length === known.size && regions.every(({ id }) => known.has(id));
    if (!isSame && !selected() && !outbox.keys.length && added === outbox.added) {
      newest.clear();
      for (const region of regions) newest.set(region.id, region);
      annotator.setAnnotations(regions.map(annotationOf), true);
      paint();
    }
    count();
  }

  const setDrawing = toggle("Draw", "D", false, (on) => {
    if (!on) annotator.cancelDrawing();
    annotator.setDrawingTool("polygon");
    annotator.setDrawingEnabled(on);
    if (on) say("Click along the border, and on the first point to close it.");
  }, "editing");
  const choose = (name) => {
    label = name;
    for (const [one, element] of choices) element.ariaPressed = String(one === name);
  };
  const choices = Object.entries(labels).map(([name, style], index) => {
    const element = button(style.name, String(index + 1), () => {
      choose(name);
      if (selected()) save(selected().id, { label: name, rings: ringsOf(selected()) });
    }, "editing");
    element.prepend(swatch(style.colour));
    return [name, element];
  });
  choose(label);
  button("Delete", "Del", () => {
    const { id } = selected() ?? {};
    if (!id) return say("Click a region first.");
    save(id, { rings: null });
    annotator.cancelSelected();
    annotator.removeAnnotation(id);
  }, "editing");
  const settle = () => {
    if (selected() && newest.has(selected().id)) save(selected().id, { rings: ringsOf(selected()) });
  };
  button("Undo", "Z", async () => {
    settle();
    annotator.cancelSelected();
    await outbox.send();
    if (outbox.keys.length) return;
    const response = await post("undo", {});
    await sync();
    say(response.ok ? "Undone." : await response.text(), !response.ok);
  }, "editing");
  toggle("Regions", "O", true, (on) => annotator.setVisible(on));
  const letGo = () => {
    setDrawing(false);
    settle();
    annotator.cancelSelected();
  };
  onKey("Escape", letGo);

  annotator.on("createAnnotation", (annotation) => {
    save(annotation.id, { rings: ringsOf(annotation) });
    setTimeout(letGo); // or choosing the next region's class would relabel this one
  });
  // The library reports a changed shape only after a pause, in which a reload would lose it.
  addEventListener("pointerup", () => setTimeout(settle), true);
  annotator.on("updateAnnotation", settle);
  for (const kind of ["pointermove", "keydown", "wheel"]) addEventListener(kind, () => (activeMs = Date.now()), true);
  addEventListener("beforeunload", (event) => outbox.keys.length && event.preventDefault());

  async function repeat() {
    try {
      if (!document.hidden && Date.now() - activeMs < IDLE_AFTER_MS) await post("time", {});
      await sync();
      if (document.getElementById("status").textContent.startsWith(NO_ANSWER)) say("");
    } catch (error) {
      if (!outbox.keys.length) say(`${NO_ANSWER} ${error.message}`, true);
    }
    setTimeout(repeat, SYNC_EVERY_MS);
  }
  await repeat();
}
