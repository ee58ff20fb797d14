/** @import { Leg, Request } from "./data.js" */
/** @import { View } from "./view.js" */
/** @import Plot from "uplot" */
import { addChart, paint } from "./chart.js";
import { color, element, find } from "./dom.js";
import { count } from "./format.js";
import { bar, look, stripes } from "./phases.js";

/**
 * @typedef {{from: number, to: number}} Interval
 * @typedef {Interval & {request: Request, leg: Leg}} Run a request's time on one server
 * @typedef {Interval & {culprit: Request}} Stall a prefill that others name as the cause of their delay
 * @typedef {(value: number) => number} Scale
 */

// With more requests in view, most bars would be narrower than a pixel.
const maxBars = 2500;
// Only the longest stalls get a label, and a whole pixel however short they are.
const maxLabels = 40;
const slices = 400;

/**
 * Draws each server's timeline when its section is first opened.
 * @param {HTMLElement} parent
 * @param {View} view
 */
export function addTimelines(parent, view) {
  const sections = [...parent.querySelectorAll("details")];
  /** @type {Run[][]} */
  const runs = sections.map(() => []);
  for (const request of view.data.requests) {
    for (const leg of request.legs) {
      const from = request.start + leg.offset;
      runs[leg.server].push({ request, leg, from, to: from + leg.duration });
    }
  }
  sections.forEach((section, server) => {
    /** @type {(() => void) | undefined} */
    let update;
    const draw = () => {
      if (!section.open) return;
      if (update) update();
      else update = addChart(section, view, new Timeline(view, runs[server], section));
    };
    section.addEventListener("toggle", draw);
    section.open ||= view.chosen.legs.some((leg) => leg.server === server);
    draw();
  });
  view.addEventListener("reveal", () => {
    for (const leg of view.chosen.legs) sections[leg.server].open = true;
    requestAnimationFrame(() => sections[view.chosen.legs[0].server].scrollIntoView({ block: "nearest" }));
  });
  find("#legend").prepend(...view.data.phases.map((phase) => element("li", "", bar(phase), phase)));
}

/** Timeline is one server's requests: a bar for each or, when they are too many, how many were in each phase. */
class Timeline {
  headroom = 22;
  timeAxis = true;
  levels = false;
  /** @type {Run[]} */
  inView = [];

  /**
   * @param {View} view
   * @param {Run[]} runs
   * @param {HTMLElement} section
   */
  constructor(view, runs, section) {
    this.view = view;
    this.runs = runs;
    this.hint = find(".crowded", section);
    this.label = `Requests on ${find(".name", section).textContent}`;
    this.requests = [...new Set(runs.map((run) => run.request))];
    this.stalls = runs.filter((run) => run.request.harm).flatMap(stallsOf);
    this.stalls.sort((a, b) => b.to - b.from - (a.to - a.from));
    // Rows get thinner as they get more, and the chart grows again only when they would be too thin to click.
    const rows = rowsOf(runs);
    this.plotHeight = Math.max(78, Math.min(rows * 13, 380), Math.min(rows * 4, 600));
    this.height = this.plotHeight + 48;
    // The areas are stacked by drawing the highest first. Waits lie on top of the work.
    /** @type {Plot.Series[]} */
    this.series = view.data.phases.map((name) => {
      const { hue } = look(name);
      const estimated = runs.some((run) => run.leg.phases.some((phase) => phase.estimated && phase.name === name));
      return { fill: (plot) => (estimated ? stripes(plot.ctx, hue) : color(hue)), width: 0, points: { show: false } };
    });
  }

  get crowded() {
    return this.inView.length > maxBars;
  }

  /** @param {number} value */
  tick = (value) => (this.crowded ? count(value) : "");

  /** @returns {{data: Plot.AlignedData, top: number}} */
  measure() {
    const { from, to, data } = this.view;
    this.inView = this.runs.filter((run) => run.to >= from && run.from <= to);
    this.hint.hidden = !this.crowded;
    if (this.crowded) return occupancy(this.view, this.inView);
    const top = Math.max(rowsOf(this.inView), this.plotHeight / 20);
    return { data: [[from, to], ...data.phases.map(() => [null, null])], top };
  }

  /** @param {Plot} plot */
  draw = (plot) =>
    paint(plot, (pen, x, y) => {
      this.drawStalls(pen, x, y);
      if (this.crowded) return;
      this.drawBars(pen, x, y);
      this.drawChosen(pen, x, y);
    });

  /**
   * Shades the time of each culprit's prefill across all rows, and labels it where there is room.
   * @param {CanvasRenderingContext2D} pen
   * @param {Scale} x
   * @param {Scale} y
   */
  drawStalls(pen, x, y) {
    const { from, to } = this.view;
    const unit = devicePixelRatio;
    const [band, ink] = [color("band"), color("ink")];
    /** @type {Interval[]} */
    const labels = [];
    pen.textAlign = "left";
    pen.textBaseline = "middle";
    const stalls = this.stalls.filter((stall) => stall.to >= from && stall.from <= to);
    for (const [rank, stall] of stalls.entries()) {
      const left = Math.max(x(stall.from), x(from));
      const across = Math.max(Math.min(x(stall.to), x(to)) - left, rank < maxLabels ? unit : 0);
      pen.fillStyle = band;
      pen.fillRect(left, 17 * unit, across, y(0) - 17 * unit);
      if (rank >= maxLabels || stall.culprit.input === undefined) continue;
      const text = `${count(stall.culprit.input)} tokens`;
      const width = pen.measureText(text).width + 6 * unit;
      const start = Math.max(x(from), Math.min(left + (across - width) / 2, x(to) - width));
      if (labels.some((label) => label.from < start + width && start < label.to)) continue;
      labels.push({ from: start, to: start + width });
      pen.fillStyle = ink;
      pen.fillText(text, start + 3 * unit, 8 * unit);
      pen.fillRect(left, 15 * unit, across, 2 * unit);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Scale} x
   * @param {Scale} y
   */
  drawBars(pen, x, y) {
    const { requests, phases } = this.view.data;
    const rowHeight = (y(0) - y(1)) * 0.9;
    /** @type {(row: number, thickness: number, from: number, to: number) => void} */
    const fill = (row, thickness, from, to) => {
      const height = Math.max(Math.round(rowHeight * thickness), 1);
      const left = Math.max(x(from), 0);
      const right = Math.min(x(to), pen.canvas.width);
      if (right >= left) pen.fillRect(left, Math.round(y(row + 0.5) - height / 2), Math.max(right - left, 0.5), height);
    };
    pen.fillStyle = color("muted");
    for (const run of this.inView) fill(run.leg.row, run.leg.phases.length ? 0 : 0.45, run.from, run.to);

    const fills = Object.fromEntries(
      phases.map((name) => [name, { solid: color(look(name).hue), striped: stripes(pen, look(name).hue) }]),
    );
    const ink = color("ink");
    for (const { request, leg, to } of this.inView) {
      for (const phase of leg.phases) {
        const { thickness } = look(phase.name);
        const start = request.start + phase.offset;
        const end = start + phase.duration;
        pen.fillStyle = phase.estimated ? fills[phase.name].striped : fills[phase.name].solid;
        fill(leg.row, thickness, start, end);
        for (const cause of request.causes ?? []) {
          if (cause.phase !== phase.name || cause.culprit === undefined) continue;
          pen.fillStyle = ink;
          for (const stall of prefillsOf(requests[cause.culprit])) {
            const [from, to] = [Math.max(start, stall.from), Math.min(end, stall.to)];
            if (from < to) fill(leg.row, Math.min(thickness, 0.3), from, to);
          }
        }
      }
      if (request.error) {
        pen.fillStyle = ink;
        pen.textAlign = "left";
        pen.fillText("×", x(to) + devicePixelRatio, y(leg.row + 0.5));
      }
    }
  }

  /**
   * Frames the chosen request, and its culprits with dashes.
   * @param {CanvasRenderingContext2D} pen
   * @param {Scale} x
   * @param {Scale} y
   */
  drawChosen(pen, x, y) {
    const { chosen, data } = this.view;
    const unit = devicePixelRatio;
    const culprits = (chosen.causes ?? []).map((cause) => data.requests[cause.culprit ?? -1]);
    pen.strokeStyle = color("ink");
    pen.lineWidth = 1.5 * unit;
    for (const run of this.inView) {
      if (run.request !== chosen && !culprits.includes(run.request)) continue;
      const left = Math.max(x(run.from) - 2 * unit, 0);
      const right = Math.min(x(run.to) + 2 * unit, pen.canvas.width);
      pen.setLineDash(run.request === chosen ? [] : [4 * unit, 3 * unit]);
      pen.strokeRect(left, y(run.leg.row + 1) - unit, right - left, y(0) - y(1) + 2 * unit);
    }
  }

  /** @type {import("./chart.js").Content["at"]} */
  at(plot, left, top) {
    const [from, time, to] = [left - 3, left, left + 3].map((at) => plot.posToVal(at, "x"));
    if (this.crowded) return this.stalls.find((stall) => stall.to >= from && stall.from <= to)?.culprit;
    const row = Math.floor(plot.posToVal(top, "y"));
    const near = this.inView.filter((run) => run.leg.row === row && run.to >= from && run.from <= to);
    return (near.find((run) => run.from <= time && time <= run.to) ?? near[0])?.request;
  }
}

/** @param {Run[]} runs */
function rowsOf(runs) {
  return runs.reduce((rows, run) => Math.max(rows, run.leg.row + 1), 0);
}

/**
 * @param {Pick<Run, "request" | "leg">} run
 * @returns {Stall[]}
 */
function stallsOf({ request, leg }) {
  return leg.phases
    .filter((phase) => phase.name === "prefill")
    .map((phase) => {
      const from = request.start + phase.offset;
      return { culprit: request, from, to: from + phase.duration };
    });
}

/** @param {Request} request */
function prefillsOf(request) {
  return request.legs.flatMap((leg) => stallsOf({ request, leg }));
}

/**
 * Gives the mean number of requests in each phase over time, each stacked on the later phases.
 * @param {View} view
 * @param {Run[]} runs
 * @returns {{data: Plot.AlignedData, top: number}}
 */
function occupancy(view, runs) {
  const width = view.width / slices;
  const changes = Object.fromEntries(view.data.phases.map((phase) => [phase, new Float64Array(slices + 2)]));
  /** @type {(steps: Float64Array, time: number, by: number) => void} */
  const change = (steps, time, by) => {
    const at = Math.min(Math.max((time - view.from) / width, 0), slices);
    const slice = Math.floor(at);
    steps[slice] += by * (1 - (at - slice));
    steps[slice + 1] += by * (at - slice);
  };
  for (const { request, leg } of runs) {
    for (const phase of leg.phases) {
      change(changes[phase.name], request.start + phase.offset, 1);
      change(changes[phase.name], request.start + phase.offset + phase.duration, -1);
    }
  }
  let below = new Array(slices).fill(0);
  const stacked = view.data.phases.toReversed().map((phase) => {
    let level = 0;
    below = below.map((base, slice) => {
      level += changes[phase][slice];
      return base + level;
    });
    return below;
  });
  const times = below.map((_, slice) => view.from + (slice + 0.5) * width);
  return { data: [times, ...stacked.toReversed()], top: Math.max(...below, 1) * 1.05 };
}
