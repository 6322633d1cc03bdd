// What one turns knobs by, each with its last minute.
import { drawChart } from "./chart.js";
import { byId, element } from "./dom.js";

const SECONDS = 60;
const signed = (value, digits) => `${value < 0 ? "\u2212" : "+"}${Math.abs(value).toFixed(digits)}`;
const GAUGES = [
  { name: "Mask fit", keys: ["fit"], leastSpan: 0.1, text: (fit) => fit.toFixed(2), isPoor: (fit) => fit < 0.5 },
  { name: "Shift x, y (px)", keys: ["columns", "rows"], leastSpan: 0.5, text: (x, y) => `${signed(x, 2)}, ${signed(y, 2)}` },
  { name: "Rotation", keys: ["degrees"], leastSpan: 0.2, text: (degrees) => `${signed(degrees, 2)}\u00b0` },
  { name: "Sharpness", keys: ["sharpness"], leastSpan: 1, text: (value) => value.toFixed(2) },
  { name: "Saturated", keys: ["saturated"], leastSpan: 0.01, text: (share) => `${(100 * share).toFixed(2)}%`, isPoor: (share) => share > 0.005 },
  { name: "Delay", keys: ["delay"], leastSpan: 0.1, text: (seconds) => `${seconds.toFixed(2)} s`, isPoor: (seconds) => seconds > 2 },
];

export function makeGauges() {
  const rows = GAUGES.map(({ name }) => {
    const row = element("div");
    row.className = "gauge";
    row.append(element("span", name), element("output", "\u2013"), element("canvas"));
    return row;
  });
  byId("gauges").append(...rows);
  byId("gauges").hidden = false;

  return (readings) => {
    if (!readings.length) return;
    const newest = readings.at(-1);
    const recent = readings.filter((each) => each.time > newest.time - SECONDS);
    GAUGES.forEach(({ keys, leastSpan, text, isPoor }, index) => {
      const [row, values] = [rows[index], keys.map((key) => newest[key])];
      const isKnown = values.every(Number.isFinite);
      row.querySelector("output").textContent = isKnown ? text(...values) : "\u2013";
      row.classList.toggle("poor", Boolean(isKnown && isPoor?.(...values)));
      const series = keys.map((key) => recent.map((each) => [each.time, each[key]]));
      drawChart(row.querySelector("canvas"), series, { from: Math.min(recent[0].time, newest.time - 10), to: newest.time, leastSpan });
    });
  };
}
