/** @import { Data, Request } from "./data.js" */

const narrowest = 0.01;

/** View is what all the charts share: the stretch of time shown, and the chosen request. */
export class View extends EventTarget {
  /** @param {Data} data */
  constructor(data) {
    super();
    this.data = data;
    const start = data.requests[0].start;
    const end = data.requests.reduce((last, r) => Math.max(last, r.start + r.duration), start + narrowest);
    const margin = (end - start) / 100;
    this.whole = { from: start - margin, to: end + margin };
    this.from = this.whole.from;
    this.to = this.whole.to;
    this.chosen = data.requests[data.first];
  }

  get width() {
    return this.to - this.from;
  }

  /**
   * Shows a stretch of time, kept within the recording.
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const width = Math.min(Math.max(to - from, narrowest), this.whole.to - this.whole.from);
    this.from = Math.max(this.whole.from, Math.min((from + to - width) / 2, this.whole.to - width));
    this.to = this.from + width;
    this.dispatchEvent(new Event("zoom"));
  }

  reset() {
    this.show(this.whole.from, this.whole.to);
  }

  /**
   * @param {number} factor below 1 to zoom in
   * @param {number} [around] the time that stays in place: by default the chosen request's, if it is in sight
   */
  zoom(factor, around) {
    const middle = this.chosen.start + this.chosen.duration / 2;
    const at = around ?? (this.from < middle && middle < this.to ? middle : this.from + this.width / 2);
    this.show(at - (at - this.from) * factor, at + (this.to - at) * factor);
  }

  /** @param {number} widths */
  pan(widths) {
    this.show(this.from + widths * this.width, this.to + widths * this.width);
  }

  /**
   * Chooses a request, and moves to it if it is out of sight.
   * @param {Request} request
   */
  choose(request) {
    this.chosen = request;
    this.dispatchEvent(new Event("choose"));
    if (request.start > this.to || request.start + request.duration < this.from) {
      this.show(request.start - this.width / 2, request.start + this.width / 2);
    }
  }

  /**
   * Zooms to a request and its neighbours.
   * @param {Request} request
   */
  frame(request) {
    const margin = Math.max(request.duration / 2, 1);
    this.show(request.start - margin, request.start + request.duration + margin);
  }

  /**
   * Chooses a request, zooms to it, and has its timeline brought into sight.
   * @param {Request} request
   */
  reveal(request) {
    this.choose(request);
    this.frame(request);
    this.dispatchEvent(new Event("reveal"));
  }
}
