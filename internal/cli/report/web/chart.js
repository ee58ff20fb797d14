/** @import { Request } from "./data.js" */
/** @import { View } from "./view.js" */
/** @import Plot from "uplot" */
import { color, element, find } from "./dom.js";
import { clock, duration, tokens } from "./format.js";

/**
 * @typedef {object} Content
 * @property {string} label for those who cannot see the chart
 * @property {number} height
 * @property {number} headroom pixels kept free above the plot
 * @property {boolean} timeAxis
 * @property {boolean} levels whether to rule lines at the ticks of the y axis
 * @property {Request[]} requests what the arrow keys step through
 * @property {Plot.Series[]} series
 * @property {() => {data: Plot.AlignedData, top: number}} measure gives the series in view, and the top of the y axis
 * @property {(value: number) => string} tick
 * @property {(plot: Plot) => void} draw
 * @property {(plot: Plot, left: number, top: number) => Request | undefined} at finds the request under a point
 */

export const fontFamily = "system-ui, sans-serif";

/**
 * Adds a chart that shares its time axis and its chosen request with the others.
 * @param {HTMLElement} parent
 * @param {View} view
 * @param {Content} content
 */
export function addChart(parent, view, content) {
  const host = element("div", "chart");
  host.tabIndex = 0;
  host.role = "application";
  host.ariaLabel = content.label;
  host.setAttribute("aria-describedby", "keys");
  parent.append(host);

  let shown = content.measure();
  const axis = {
    font: `11px ${fontFamily}`,
    stroke: () => color("muted"),
    grid: { stroke: () => color("grid"), width: 1 },
    ticks: { show: false },
  };
  const plot = new uPlot(
    {
      width: host.clientWidth,
      height: content.height,
      padding: [content.headroom, 12, content.timeAxis ? 0 : 6, 0],
      legend: { show: false },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false, dist: 4 },
        bind: { dblclick: () => null },
        // The other charts follow the pointer, but not a drag: one zoom is enough.
        sync: { key: "time", filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } },
      },
      scales: { x: { range: () => [view.from, view.to] }, y: { range: () => [0, shown.top] } },
      axes: [
        { ...axis, size: content.timeAxis ? 26 : 0, space: 90, values: content.timeAxis ? timeTicks : () => [] },
        {
          ...axis,
          size: 56,
          space: 22,
          values: (_, values) => values.map(content.tick),
          grid: { ...axis.grid, show: content.levels },
        },
      ],
      series: [{}, ...content.series],
      hooks: { drawAxes: [content.draw], setSelect: [(plot) => zoomToSelection(plot, view)] },
    },
    shown.data,
    host,
  );

  const update = () => {
    if (!host.checkVisibility()) return;
    shown = content.measure();
    plot.setData(shown.data);
  };
  view.addEventListener("zoom", update);
  view.addEventListener("choose", () => host.checkVisibility() && plot.redraw(false));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
  new ResizeObserver(() => {
    if (host.clientWidth && host.clientWidth !== plot.width) {
      plot.setSize({ width: host.clientWidth, height: content.height });
    }
  }).observe(host);
  followPointer(plot, view, content);
  followKeys(host, view, content.requests);
  return update;
}

/** @type {Plot.Axis.DynamicValues} */
function timeTicks(_plot, values, _axis, _space, step) {
  return values.map((seconds) => {
    const { date, time, fraction } = clock(seconds);
    if (step >= 6 * 3600) return `${date.slice(5)} ${time.slice(0, 5)}`;
    if (step >= 60) return time.slice(0, 5);
    return step >= 1 ? time : time + fraction;
  });
}

/**
 * @param {Plot} plot
 * @param {View} view
 */
function zoomToSelection(plot, view) {
  const { left, width } = plot.select;
  plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  if (width > 0) view.show(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
}

/**
 * @param {Plot} plot
 * @param {View} view
 * @param {Content} content
 */
function followPointer(plot, view, content) {
  const tip = find("#tip");
  const over = plot.over;
  /** @param {MouseEvent} event */
  const under = (event) => content.at(plot, event.clientX - plot.rect.left, event.clientY - plot.rect.top);
  over.addEventListener("click", (event) => {
    const request = under(event);
    if (request) view.choose(request);
  });
  over.addEventListener("dblclick", () => view.reset());
  over.addEventListener("mouseleave", () => {
    tip.hidden = true;
  });
  over.addEventListener("mousemove", (event) => {
    const request = event.buttons ? undefined : under(event);
    over.style.cursor = request ? "pointer" : "crosshair";
    tip.hidden = !request;
    if (!request) return;
    tip.textContent = [request.group, duration(request.duration), tokens(request)].filter(Boolean).join(" · ");
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 16}px`;
  });
  // A trackpad's pinch arrives as the wheel with Ctrl. The wheel alone scrolls the page.
  over.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    view.zoom(event.deltaY < 0 ? 0.85 : 1 / 0.85, plot.posToVal(event.clientX - plot.rect.left, "x"));
  });
}

/**
 * @param {HTMLElement} host
 * @param {View} view
 * @param {Request[]} requests
 */
function followKeys(host, view, requests) {
  /** @param {1 | -1} by */
  const step = (by) => {
    const at = requests.indexOf(view.chosen);
    const next = at < 0 ? requests.find((r) => r.start + r.duration >= view.from) : requests[at + by];
    if (next) view.choose(next);
  };
  /** @type {Record<string, (shift: boolean) => void>} */
  const actions = {
    ArrowLeft: (shift) => (shift ? view.pan(-0.25) : step(-1)),
    ArrowRight: (shift) => (shift ? view.pan(0.25) : step(1)),
    "+": () => view.zoom(0.5),
    "=": () => view.zoom(0.5),
    "-": () => view.zoom(2),
    0: () => view.reset(),
  };
  host.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event.shiftKey);
  });
}

/**
 * Draws within the plot's width. The pen's x and y turn values into pixels of the canvas.
 * @param {Plot} plot
 * @param {(pen: CanvasRenderingContext2D, x: (time: number) => number, y: (value: number) => number) => void} draw
 */
export function paint(plot, draw) {
  const { ctx, bbox } = plot;
  const { min: from = 0, max: to = 1 } = plot.scales.x;
  const top = plot.scales.y.max ?? 1;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width, ctx.canvas.height);
  ctx.clip();
  ctx.font = `${11 * devicePixelRatio}px ${fontFamily}`;
  draw(
    ctx,
    (time) => bbox.left + ((time - from) / (to - from)) * bbox.width,
    (value) => bbox.top + (1 - value / top) * bbox.height,
  );
  ctx.restore();
}
