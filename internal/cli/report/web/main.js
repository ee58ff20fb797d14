import { decode } from "./data.js";
import { find } from "./dom.js";
import { clock, stretch } from "./format.js";
import { addLatency } from "./latency.js";
import { addRequest } from "./request.js";
import { addTimelines } from "./timeline.js";
import { View } from "./view.js";

/** @param {View} view */
function addControls(view) {
  const actions = {
    "#zoom-in": () => view.zoom(0.5),
    "#zoom-out": () => view.zoom(2),
    "#earlier": () => view.pan(-0.5),
    "#later": () => view.pan(0.5),
    "#reset": () => view.reset(),
  };
  for (const [selector, action] of Object.entries(actions)) find(selector).addEventListener("click", action);
  const showRange = () => {
    find("#range").textContent = `${stretch(view.width)} from ${clock(view.from).time} UTC`;
  };
  view.addEventListener("zoom", showRange);
  showRange();

  for (const link of document.querySelectorAll("[data-request]")) {
    link.addEventListener("click", () => {
      view.reveal(view.data.requests[Number(link.getAttribute("data-request"))]);
      find("#request").focus({ preventScroll: true });
    });
  }
}

/** @param {View} view */
function addSearch(view) {
  const input = /** @type {HTMLInputElement} */ (find("#search"));
  input.addEventListener("input", () => input.setCustomValidity(""));
  input.addEventListener("keydown", (event) => {
    const id = input.value.trim();
    if (event.key !== "Enter" || !id) return;
    const { requests } = view.data;
    // An engine wraps the client's id in a prefix and a suffix of its own.
    const found =
      requests.find((r) => r.id === id || r.trace === id) ??
      requests.find((r) => `-${r.id}-`.includes(`-${id}-`)) ??
      requests.find((r) => r.id?.includes(id) || r.trace.startsWith(id));
    if (found) return view.reveal(found);
    input.setCustomValidity("No request here has this request id or trace id.");
    input.reportValidity();
  });
}

async function main() {
  const view = new View(await decode(find("#data").dataset.gzip ?? ""));
  find("#charts").hidden = false;
  const servers = [...document.querySelectorAll("#servers .name")].map((name) => name.textContent ?? "");
  addRequest(find("#request"), view, servers);
  addControls(view);
  addSearch(view);
  addLatency(find("#latency"), view);
  addTimelines(find("#servers"), view);
  if (view.data.asked) view.frame(view.chosen);
  find("#loading").remove();
}

main();
