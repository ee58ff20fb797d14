import { color, element } from "./dom.js";

/**
 * A bar's thickness tells its phase to those who cannot see its colour: waits are thin, and a prefill fills its row.
 * @type {Record<string, {hue: string, thickness: number}>}
 */
const looks = {
  queue: { hue: "wait", thickness: 0.25 },
  queue_or_transfer: { hue: "transfer", thickness: 0.25 },
  kv_wait: { hue: "transfer", thickness: 0.25 },
  kv_transfer: { hue: "transfer", thickness: 0.45 },
  load: { hue: "wait", thickness: 0.45 },
  prefill: { hue: "prefill", thickness: 1 },
  decode: { hue: "decode", thickness: 0.65 },
  inference: { hue: "decode", thickness: 0.85 },
};

/** @param {string} phase */
export function look(phase) {
  return looks[phase] ?? { hue: "muted", thickness: 0.45 };
}

/**
 * Makes a phase's bar for a legend or a waterfall.
 * @param {string} phase
 * @param {boolean} [estimated]
 */
export function bar(phase, estimated) {
  const made = element("span", estimated ? "bar estimated" : "bar");
  made.style.color = `var(--${look(phase).hue})`;
  made.style.height = `${look(phase).thickness * 14}px`;
  return made;
}

/**
 * Makes the stripes that stand for an estimate on a canvas.
 * @param {CanvasRenderingContext2D} context
 * @param {string} hue
 */
export function stripes(context, hue) {
  const side = Math.round(5 * devicePixelRatio);
  const tile = new OffscreenCanvas(side, side);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = color("paper");
  pen.fillRect(0, 0, side, side);
  pen.fillStyle = color(hue);
  pen.globalAlpha = 0.2;
  pen.fillRect(0, 0, side, side);
  pen.globalAlpha = 1;
  for (let y = 0; y < side; y++) {
    for (const x of [-y, side - y]) pen.fillRect(x, y, Math.round(side / 2), 1);
  }
  return /** @type {CanvasPattern} */ (context.createPattern(tile, "repeat"));
}
