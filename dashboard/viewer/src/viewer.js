// The slide viewer. It is a page of its own, so it keeps its place when the page around it is redrawn.
import "@annotorious/openseadragon/annotorious-openseadragon.css";
import OpenSeadragon from "openseadragon";
import { button, onKey, say } from "./controls.js";
import { slideLayer } from "./drawing.js";
import { addFindings } from "./findings.js";
import { addMagnifications, addRuler } from "./measuring.js";
import "./viewer.css";

async function load(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function main() {
  const slide = await load("slide.json");
  const top = Math.ceil(Math.log2(Math.max(slide.width_px, slide.height_px)));
  const tiles = (folder, suffix) => ({
    width: slide.width_px,
    height: slide.height_px,
    tileSize: slide.tile_px,
    minLevel: Math.min(top, Math.log2(slide.tile_px)),
    maxLevel: top,
    getTileUrl: (level, x, y) => `${folder}/${top - level}/${x}/${y}.${suffix}`,
  });
  const viewer = OpenSeadragon({
    id: "slide",
    drawer: "canvas",
    showNavigationControl: false,
    showNavigator: true,
    navigatorPosition: "BOTTOM_RIGHT",
    navigatorSizeRatio: 0.16,
    navigatorAutoFade: false,
    navigatorBackground: "#fff",
    maxZoomPixelRatio: Math.max(2, slide.mpp / 0.25),
    animationTime: 0.35,
    zoomPerScroll: 1.35,
    gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: !slide.editor },
    tileSources: tiles("tiles", "jpg"),
  });
  // The overlays do not turn or flip with the slide.
  viewer.addHandler("canvas-key", (event) => (event.preventDefaultAction = true));
  // A gap must not pass for empty glass.
  viewer.addHandler("tile-load-failed", () => say("Part of the slide could not be loaded. Reload the page.", true));
  await new Promise((resolve) => viewer.addOnceHandler("open", resolve));
  viewer.world.getItemAt(0).whenFullyLoaded(() => (document.body.dataset.loaded = "true"));

  const { viewport } = viewer;
  for (const [key, x, y] of [["Left", -1, 0], ["Right", 1, 0], ["Up", 0, -1], ["Down", 0, 1]]) {
    const step = ({ width, height }) => new OpenSeadragon.Point(0.4 * x * width, 0.4 * y * height);
    onKey(`Arrow${key}`, () => viewport.panBy(step(viewport.getBounds())).applyConstraints());
  }
  onKey("+", () => viewport.zoomBy(2).applyConstraints());
  onKey("-", () => viewport.zoomBy(0.5).applyConstraints());
  const layer = slideLayer(viewer);
  button("Fit", "0", () => viewport.goHome());
  if (slide.mpp) {
    addMagnifications(viewer, slide.mpp);
    addRuler(viewer, slideLayer(viewer), slide.mpp);
  } else document.getElementById("gauge").textContent = "The image has no scale";
  if (slide.has_findings) addFindings(viewer, layer, slide.mpp, tiles, await load("findings.json"));
  if (slide.editor) await (await import("./editor.js")).addEditor(viewer, slide.editor);
  document.body.dataset.ready = "true";
}

main().catch((error) => say(error.message, true));
