// Small line charts. A series is a list of [x, y], with null for an unknown y.
import { roundedWithin, surfaceOf } from "./dom.js";

const COLOURS = ["#4cc2ff", "#ffb454"];
export const AXIS_WIDTH = 54;

export function drawChart(canvas, series, { from, to, leastSpan = 0, hasAxes = false, cursor = null }) {
  const { context, width, height } = surfaceOf(canvas);
  const known = series.flat().map(([, y]) => y).filter(Number.isFinite);
  if (!known.length) return;
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const spare = Math.max(leastSpan - (most - least), 0) / 2 || (most > least ? 0 : 1);
  const [low, high, left, bottom] = [least - spare, most + spare, hasAxes ? AXIS_WIDTH : 3, height - (hasAxes ? 20 : 4)];
  const across = (x) => left + ((x - from) / (to - from || 1)) * (width - left - 3);
  const down = (y) => bottom - ((y - low) / (high - low)) * (bottom - 6);
  if (hasAxes) {
    context.fillStyle = "#2c3542";
    for (const y of [low, high]) context.fillRect(left, down(y), width, 1);
    context.fillStyle = "#8c98a8";
    context.textAlign = "right";
    for (const y of [low, high]) context.fillText(roundedWithin(y, high - low, 3), left - 5, down(y) + 4, left - 6);
    context.fillText(to, width - 1, height - 3);
    context.textAlign = "left";
    context.fillText(`frame ${from}`, left, height - 3);
    if (cursor >= from && cursor <= to) context.fillRect(across(cursor), 6, 1, bottom - 6);
  }
  context.lineWidth = 1.5;
  series.forEach((points, index) => {
    context.strokeStyle = context.fillStyle = COLOURS[index];
    context.beginPath();
    points.forEach(([x, y], n) => {
      if (Number.isFinite(y)) context[Number.isFinite(points[n - 1]?.[1]) ? "lineTo" : "moveTo"](across(x), down(y));
    });
    context.stroke();
    const [x, y] = points.at(-1) ?? [];
    if (Number.isFinite(y)) context.fillRect(across(x) - 2, down(y) - 2, 4, 4);
  });
}
