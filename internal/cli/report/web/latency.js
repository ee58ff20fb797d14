/** @import { Request } from "./data.js" */
/** @import { View } from "./view.js" */
/** @import { Content } from "./chart.js" */
import { addChart, paint } from "./chart.js";
import { color, element } from "./dom.js";
import { round } from "./format.js";
import { bar, look } from "./phases.js";

/**
 * @typedef {object} Measure one length of time, of the requests that have it
 * @property {string} title
 * @property {string} [phase]
 * @property {number} [objective]
 * @property {Request[]} requests
 * @property {number[]} starts
 * @property {number[]} values
 * @property {boolean[]} estimated
 */

/**
 * Adds a chart for TTFT, TPOT and each phase, with a dot for each request.
 * @param {HTMLElement} parent
 * @param {View} view
 */
export function addLatency(parent, view) {
  const measures = measuresOf(view.data);
  for (const measure of measures) {
    const title = element("h3", "", measure.title);
    if (measure.phase) title.prepend(bar(measure.phase, !measure.estimated.includes(false)));
    if (measure.objective) title.append(element("small", "", `objective ${round(measure.objective)}`));
    if (measure.estimated.includes(true)) title.append(element("small", "", "rings are estimates"));
    parent.append(title);
    addChart(parent, view, scatter(view, measure, measure === measures.at(-1)));
  }
}

/** @param {import("./data.js").Data} data */
function measuresOf({ requests, phases, objectives }) {
  /** @type {(about: Pick<Measure, "title" | "phase" | "objective">) => Measure} */
  const empty = (about) => ({ ...about, requests: [], starts: [], values: [], estimated: [] });
  const ttft = empty({ title: "Time to first token", objective: objectives.ttft });
  const tpot = empty({ title: "Time per output token", objective: objectives.tpot });
  const whole = empty({ title: "Requests with no phases" });
  const byPhase = Object.fromEntries(phases.map((phase) => [phase, empty({ title: phase, phase })]));
  for (const request of requests) {
    /** @type {(measure: Measure, value?: number, estimated?: boolean) => void} */
    const add = (measure, value, estimated = false) => {
      if (value === undefined) return;
      measure.requests.push(request);
      measure.starts.push(request.start);
      measure.values.push(value);
      measure.estimated.push(estimated);
    };
    add(ttft, request.ttft);
    add(tpot, request.tpot);
    for (const total of request.totals) add(byPhase[total.name], total.duration, total.estimated);
    if (!request.totals.length) add(whole, request.duration);
  }
  return [ttft, tpot, ...Object.values(byPhase), whole].filter((measure) => measure.values.length);
}

/**
 * @param {View} view
 * @param {Measure} measure
 * @param {boolean} timeAxis
 * @returns {Content}
 */
function scatter(view, measure, timeAxis) {
  const { requests, starts, values, estimated, objective } = measure;
  const hue = measure.phase ? look(measure.phase).hue : "dot";
  let [first, end] = [0, 0];
  return {
    label: `${measure.title}, of each request by its arrival`,
    height: timeAxis ? 90 : 70,
    headroom: 6,
    timeAxis,
    levels: true,
    requests,
    series: [{ stroke: () => color("ink"), width: 1.25, points: { show: false } }],
    tick: round,
    measure() {
      [first, end] = [firstFrom(starts, view.from), firstFrom(starts, view.to)];
      let top = objective ?? 0;
      for (let i = first; i < end; i++) top = Math.max(top, values[i]);
      return { data: medians(view, measure, end - first), top: (top || 0.001) * 1.08 };
    },
    draw: (plot) =>
      paint(plot, (pen, x, y) => {
        const unit = devicePixelRatio;
        const crowded = end - first > 2000;
        const radius = (crowded ? 1.25 : 2) * unit;
        pen.fillStyle = pen.strokeStyle = color(hue);
        pen.lineWidth = unit;
        pen.globalAlpha = crowded ? 0.6 : 1;
        // One dot stands for all that would hide each other, so the work is bounded by the chart's area.
        const cell = crowded ? 2 * radius : unit;
        const columns = Math.ceil(pen.canvas.width / cell);
        const taken = new Uint8Array(columns * Math.ceil(pen.canvas.height / cell));
        for (let i = first; i < end; i++) {
          const left = x(starts[i]);
          const top = y(values[i]);
          const at = Math.floor(top / cell) * columns + Math.floor(left / cell);
          if (taken[at]) continue;
          taken[at] = 1;
          if (crowded && !estimated[i]) {
            pen.fillRect(Math.round(left - radius), Math.round(top - radius), 2 * unit, 2 * unit);
            continue;
          }
          pen.beginPath();
          pen.arc(left, top, estimated[i] ? radius + unit / 2 : radius, 0, 2 * Math.PI);
          if (estimated[i]) pen.stroke();
          else pen.fill();
        }
        pen.globalAlpha = 1;
        pen.strokeStyle = color("ink");
        const chosen = requests.indexOf(view.chosen);
        if (chosen >= 0) {
          pen.lineWidth = 1.5 * unit;
          pen.strokeRect(x(starts[chosen]) - 5 * unit, y(values[chosen]) - 5 * unit, 10 * unit, 10 * unit);
        }
        if (objective) {
          pen.lineWidth = unit;
          pen.setLineDash([6 * unit, 4 * unit]);
          pen.beginPath();
          pen.moveTo(0, y(objective));
          pen.lineTo(pen.canvas.width, y(objective));
          pen.stroke();
        }
      }),
    at(plot, left, top) {
      let [nearest, least] = [-1, 8];
      const last = plot.posToVal(left + least, "x");
      for (let i = firstFrom(starts, plot.posToVal(left - least, "x")); starts[i] <= last; i++) {
        const distance = Math.hypot(plot.valToPos(starts[i], "x") - left, plot.valToPos(values[i], "y") - top);
        if (distance < least) [nearest, least] = [i, distance];
      }
      return requests[nearest];
    },
  };
}

/**
 * Takes the median of each slice of the time in view. A slice with no request is a gap.
 * @param {View} view
 * @param {Measure} measure
 * @param {number} inView
 * @returns {[number[], (number | null)[]]}
 */
function medians(view, { starts, values }, inView) {
  const slices = Math.min(Math.floor(inView / 8), 120);
  const width = view.width / slices;
  const times = [];
  const middles = [];
  for (let i = 0; i < slices; i++) {
    const from = view.from + i * width;
    const sorted = new Float64Array(values.slice(firstFrom(starts, from), firstFrom(starts, from + width))).sort();
    times.push(from + width / 2);
    middles.push(sorted[Math.ceil(sorted.length / 2) - 1] ?? null);
  }
  return slices > 1
    ? [times, middles]
    : [
        [view.from, view.to],
        [null, null],
      ];
}

/**
 * Finds the index of the first time that is not before the given one.
 * @param {number[]} sorted
 * @param {number} time
 */
function firstFrom(sorted, time) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}
