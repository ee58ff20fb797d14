/** @import { Cause, Request } from "./data.js" */
/** @import { View } from "./view.js" */
import { button, element } from "./dom.js";
import { clock, duration, tokens } from "./format.js";
import { bar } from "./phases.js";

/**
 * Keeps the chosen request's waterfall and causes in a panel.
 * @param {HTMLElement} panel
 * @param {View} view
 * @param {string[]} servers their names
 */
export function addRequest(panel, view, servers) {
  const show = () => {
    const request = view.chosen;
    const hadFocus = panel.contains(document.activeElement);
    panel.replaceChildren(
      element("h3", "id", request.id || `trace ${request.trace}`),
      figures(request),
      waterfall(request, servers),
      ...(request.notes ?? []).map((note) => element("p", "note", note)),
      ...(request.causes ?? []).map((cause) => describe(cause, view)),
      request.untold ? element("p", "cause unknown", request.untold) : "",
      request.harm ? element("p", "cause", request.harm) : "",
      facts(request, servers),
      button("Zoom to it", () => view.reveal(request)),
    );
    // The button that was pressed is gone.
    if (hadFocus) panel.focus({ preventScroll: true });
  };
  view.addEventListener("choose", show);
  show();
}

/** @param {Request} request */
function figures(request) {
  /** @type {(label: string, seconds?: number, fault?: string | false) => HTMLElement | string} */
  const figure = (label, seconds, fault) =>
    seconds === undefined
      ? ""
      : element("div", "", label, element("b", "", duration(seconds)), fault ? element("em", "bad", `× ${fault}`) : "");
  return element(
    "div",
    "figures",
    figure("Total", request.duration, request.error),
    figure("TTFT", request.ttft, request.missedTTFT && "missed"),
    figure("TPOT", request.tpot, request.missedTPOT && "missed"),
  );
}

/**
 * @param {Request} request
 * @param {string[]} servers
 */
function waterfall(request, servers) {
  const table = element("table", "waterfall");
  table.ariaLabel = "Waterfall";
  /** @type {(name: string, drawn: Node | string, time: string) => void} */
  const row = (name, drawn, time) => {
    table.insertRow().append(element("th", "", name), element("td", "track", drawn), element("td", "", time));
  };
  /** @param {number} seconds */
  const percent = (seconds) => `${(100 * seconds) / request.duration}%`;
  for (const leg of request.legs) {
    if (request.legs.length > 1) {
      const heading = element("th", "leg", servers[leg.server]);
      heading.colSpan = 3;
      table.insertRow().append(heading);
    }
    for (const phase of leg.phases) {
      const drawn = bar(phase.name, phase.estimated);
      drawn.style.marginLeft = percent(phase.offset);
      drawn.style.width = percent(phase.duration);
      const name = phase.error ? `${phase.name} × ${phase.error}` : phase.name;
      row(name, drawn, (phase.estimated ? "~" : "") + duration(phase.duration));
    }
  }
  if (table.rows.length) row("unexplained", "", duration(request.unexplained));
  return table;
}

/**
 * @param {Cause} cause
 * @param {View} view
 */
function describe(cause, view) {
  const where = cause.phase ? `in ${cause.phase}` : "outside any phase";
  const lost = element("b", "", `${cause.estimated ? "~" : ""}${duration(cause.lost)} lost ${where}. `);
  const made = element("p", "cause", lost, cause.text);
  const culprit = view.data.requests[cause.culprit ?? -1];
  if (culprit) made.append(button("Show the culprit", () => view.choose(culprit)));
  return made;
}

/**
 * @param {Request} request
 * @param {string[]} servers
 */
function facts(request, servers) {
  const { date, time, fraction } = clock(request.start);
  const rows = [
    ["Arrived", `${date} ${time}${fraction} UTC`],
    ["Tokens", tokens(request)],
    ["Group", request.group],
    ["Server", request.legs.length === 1 ? servers[request.legs[0].server] : ""],
    ["Model", request.model],
    ["Trace", request.trace],
  ];
  const pairs = rows.flatMap(([name = "", value]) =>
    value ? [element("dt", "", name), element("dd", "", value)] : [],
  );
  return element("dl", "", ...pairs);
}
