// Where frames come from. A frame is { values, width, height, channels, timeMs, origin }.
import { json, request } from "./server.js";

const CACHED_FRAMES = 24;

const frameOf = (values, [, height, width, channels = 1], timeMs, origin) => ({ values, width, height, channels, timeMs, origin });

// The pixel is given on the sensor, of which the frame may be a part.
export function valuesAt(frame, pixel) {
  const [x, y] = frame ? [pixel.x - frame.origin[0], pixel.y - frame.origin[1]] : [];
  if (!frame || x < 0 || y < 0 || x >= frame.width || y >= frame.height) return [];
  const start = (y * frame.width + x) * frame.channels;
  return [...frame.values.subarray(start, start + frame.channels)];
}

export class Recording {
  #cache = new Map();

  // Frames are counted from the start of the capture, whichever part of it this input holds.
  constructor(about, index) {
    Object.assign(this, about, { index, length: about.shape[0] });
    this.end = this.first_frame + this.length * this.frames_per_image;
  }

  #imageOf(frame) {
    return Math.floor((frame - this.first_frame) / this.frames_per_image);
  }

  // Up to `count` evenly spread frames.
  async sample(count, end = this.end) {
    const length = Math.min(end, this.end) - this.first_frame;
    const numbers = new Set(Array.from({ length: count }, (_, n) => this.first_frame + Math.floor((n * length) / count)));
    return Promise.all([...numbers].map((number) => this.frame(number)));
  }

  async frame(shown) {
    const number = this.#imageOf(shown);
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
    return frameOf(new Float32Array(await response.arrayBuffer()), this.shape, time && Number(time), this.origin);
  }

  async trace(pixel, start, count) {
    const [x, y] = [pixel.x - this.origin[0], pixel.y - this.origin[1]];
    const [first, last] = [Math.max(this.#imageOf(start), 0), Math.min(this.#imageOf(start + count - 1), this.length - 1)];
    if (x < 0 || y < 0 || x >= this.shape[2] || y >= this.shape[1] || first > last) return [];
    const values = await json(`api/trace/${this.index}?x=${x}&y=${y}&start=${first}&count=${last - first + 1}`);
    return Array.from({ length: count }, (_, n) => values[this.#imageOf(start + n) - first] ?? null);
  }
}

export class Snapshot {
  origin = [0, 0];

  constructor(about, values) {
    Object.assign(this, about, { name: `snapshot ${about.number}, ${about.file}`, values, length: about.shape[0] });
  }

  #frame(number) {
    const size = this.values.length / this.length;
    return frameOf(this.values.subarray(number * size, (number + 1) * size), this.shape, this.times_ms?.[number] ?? null, this.origin);
  }

  async frame(number) {
    return this.#frame(number);
  }

  async trace(pixel, start, count) {
    const mean = (values) => values.reduce((sum, each) => sum + each, 0) / values.length;
    return Array.from({ length: count }, (_, n) => mean(valuesAt(this.#frame(start + n), pixel)));
  }
}
