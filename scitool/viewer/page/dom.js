// Names and records only ever enter the page as text.
export const byId = (id) => document.getElementById(id);

export function element(tag, text = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

export const rounded = (value, digits = 4) => String(Number(value.toPrecision(digits)));

// With enough digits to tell apart values that are `span` apart, however far from zero they lie.
export function roundedWithin(value, span, digits) {
  const more = Math.ceil(Math.log10(Math.abs(value) / span));
  return rounded(value, digits + (more > 0 ? Math.min(more, 12) : 0));
}

// A canvas's context at the screen's own resolution, with its size in CSS pixels.
export function surfaceOf(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [columns, rows] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== columns || canvas.height !== rows) [canvas.width, canvas.height] = [columns, rows];
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = "12px system-ui, sans-serif";
  return { context, width, height };
}

export function showRecord(record) {
  const rows = (value, name) =>
    value?.constructor === Object
      ? Object.entries(value).flatMap(([key, each]) => rows(each, name ? `${name}.${key}` : key))
      : value === null || value === "" || value.length === 0 ? [] : [element("dt", name), element("dd", value)];
  const found = rows(record, "");
  byId("record").replaceChildren(...(found.length ? found : [element("dd", "This file has no record.")]));
}
