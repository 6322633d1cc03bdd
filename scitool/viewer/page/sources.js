// Where frames come from. A frame is { values, width, height, channels, timeMs }.
import { json, request } from "./server.js";

const CACHED_FRAMES = 24;

const frameOf = (values, [, height, width, channels = 1], timeMs) => ({ values, width, height, channels, timeMs });

export function valuesAt(frame, x, y) {
  if (!frame || x < 0 || y < 0 || x >= frame.width || y >= frame.height) return [];
  const start = (y * frame.width + x) * frame.channels;
  return [...frame.values.subarray(start, start + frame.channels)];
}

export class Recording {
  #cache = new Map();

  // Frames are counted as in the first input, which starts `offset` frames into this one.
  constructor(about, index, offset) {
    Object.assign(this, about, { index, offset, length: about.shape[0] });
  }

  async frame(shown) {
    const number = shown + this.offset;
    if (number < 0 || number >= this.length) return null;
    if (!this.#cache.has(number)) {
      this.#cache.set(number, this.#fetch(number));
      this.#cache.get(number).catch(() => this.#cache.delete(number));
      if (this.#cache.size > CACHED_FRAMES) this.#cache.delete(this.#cache.keys().next().value);
    }
    return this.#cache.get(number);
  }

  async #fetch(number) {
    const response = await request(`api/frame/${this.index}/${number}`);
    const time = response.headers.get("X-Time-Ms");
    return frameOf(new Float32Array(await response.arrayBuffer()), this.shape, time && Number(time));
  }

  async trace(x, y, start, count) {
    const first = Math.max(start + this.offset, 0);
    const missing = first - start - this.offset;
    if (x >= this.shape[2] || y >= this.shape[1] || first >= this.length || missing >= count) return [];
    const values = await json(`api/trace/${this.index}?x=${x}&y=${y}&start=${first}&count=${count - missing}`);
    return [...Array(missing).fill(null), ...values];
  }
}

export class Snapshot {
  first_frame = 0;

  constructor(about, values) {
    Object.assign(this, about, { name: `snapshot ${about.number}, ${about.file}`, values, length: about.shape[0] });
  }

  #frame(number) {
    const size = this.values.length / this.length;
    return frameOf(this.values.subarray(number * size, (number + 1) * size), this.shape, this.times_ms?.[number] ?? null);
  }

  async frame(number) {
    return this.#frame(number);
  }

  async trace(x, y) {
    const mean = (values) => values.reduce((sum, each) => sum + each, 0) / values.length;
    return Array.from({ length: this.length }, (_, number) => mean(valuesAt(this.#frame(number), x, y)));
  }
}
