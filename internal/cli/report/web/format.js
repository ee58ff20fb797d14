/**
 * Writes a duration to about three digits, as the terminal does.
 * @param {number} seconds
 */
export function duration(seconds) {
  const [value, unit] = seconds >= 0.9995 ? [seconds, "s"] : [seconds * 1000, "ms"];
  return `${value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${unit}`;
}

/**
 * Writes a stretch of time that may be long.
 * @param {number} seconds
 */
export function stretch(seconds) {
  if (seconds >= 7200) return `${(seconds / 3600).toFixed(1)} h`;
  return seconds >= 600 ? `${(seconds / 60).toFixed(0)} min` : duration(seconds);
}

/**
 * Writes a round duration with no trailing zeros.
 * @param {number} seconds
 */
export function round(seconds) {
  if (seconds === 0) return "0";
  return seconds >= 1 ? `${Number(seconds.toPrecision(6))} s` : `${Number((seconds * 1000).toPrecision(6))} ms`;
}

/**
 * Writes the date and time in UTC, so that every reader sees the same.
 * @param {number} seconds since 1970
 */
export function clock(seconds) {
  const iso = new Date(Math.round(seconds * 1000)).toISOString();
  return { date: iso.slice(0, 10), time: iso.slice(11, 19), fraction: iso.slice(19, 23) };
}

/** @param {number} n */
export function count(n) {
  return n.toLocaleString("en-US");
}

/** @param {import("./data.js").Request} request */
export function tokens({ input, output }) {
  const parts = [];
  if (input !== undefined) parts.push(`${count(input)} in`);
  if (output !== undefined) parts.push(`${count(output)} out`);
  return parts.join(", ");
}
