// The shapes here are those of data.go. Times are in seconds, and offsets are from the request's start.

/**
 * @typedef {object} Data
 * @property {{ttft?: number, tpot?: number}} objectives
 * @property {string[]} phases in the order that a request passes them
 * @property {Request[]} requests by start
 * @property {number} first the index of the request to show at first
 * @property {boolean} asked whether the report is of that request, and the rest are its neighbours
 *
 * @typedef {object} Request
 * @property {string} [id]
 * @property {string} trace
 * @property {string} [model]
 * @property {string} [group]
 * @property {number} start since 1970
 * @property {number} duration
 * @property {number} unexplained
 * @property {number} [ttft]
 * @property {number} [tpot]
 * @property {number} [input]
 * @property {number} [output]
 * @property {string} [error]
 * @property {boolean} [missedTTFT]
 * @property {boolean} [missedTPOT]
 * @property {string} [untold] a sentence on why a slow phase has no cause
 * @property {string} [harm] a sentence on what it cost others
 * @property {string[]} [notes]
 * @property {{name: string, duration: number, estimated?: boolean}[]} totals its time in each phase
 * @property {Leg[]} legs
 * @property {Cause[]} [causes]
 *
 * @typedef {object} Leg the part of a request that one server ran
 * @property {number} server
 * @property {number} row
 * @property {number} offset
 * @property {number} duration
 * @property {Phase[]} phases
 *
 * @typedef {object} Phase
 * @property {string} name
 * @property {number} offset
 * @property {number} duration
 * @property {boolean} [estimated]
 * @property {string} [error]
 *
 * @typedef {object} Cause
 * @property {string} [phase]
 * @property {string} text
 * @property {number} lost
 * @property {boolean} [estimated]
 * @property {number} [culprit] an index of the requests
 */

/**
 * @param {string} encoded JSON, gzipped and in base64url, which needs no escapes in markup
 * @returns {Promise<Data>}
 */
export function decode(encoded) {
  const text = atob(encoded.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
