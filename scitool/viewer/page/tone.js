// Values to pixels.
const STEPS = 4096;

// From zero to a white that a few hot pixels cannot set. A signed scene, or one on a high pedestal, has its own black.
export function rangeOf(values) {
  const stride = Math.ceil(values.length / 50000) | 1;
  const spread = Float32Array.from({ length: Math.ceil(values.length / stride) }, (_, n) => values[n * stride]);
  const sample = spread.filter(Number.isFinite).sort();
  if (!sample.length) return [0, 1];
  const [darkest, dark, bright] = [0.001, 0.05, 0.999].map((share) => sample[Math.floor(share * (sample.length - 1))]);
  const high = bright > dark ? bright : sample.at(-1);
  const low = dark < -0.25 * high ? dark : darkest > 0.75 * high && darkest < high ? darkest : 0;
  return [low, high > low ? high : low + 1];
}

// One range for several frames. A blank frame counts by its one value.
export function rangeOfAll(frames) {
  const ranges = frames.map((frame) => rangeOf(frame.values));
  const ends = frames.map((frame, n) => (frame.values.every((each) => each === ranges[n][1]) ? [ranges[n][1], ranges[n][1]] : ranges[n]));
  const [low, high] = [Math.min(...ends.map(([each]) => each)), Math.max(...ends.map(([, each]) => each))];
  return low < high ? [low > 0.75 * high ? low : Math.min(low, 0), high] : (ranges[0] ?? [0, 1]);
}

export class Painter {
  #canvas = document.createElement("canvas");
  #image;

  #pixels({ width, height }) {
    if (this.#image?.width !== width || this.#image?.height !== height) {
      Object.assign(this.#canvas, { width, height });
      this.#image = new ImageData(width, height);
    }
    return new Uint32Array(this.#image.data.buffer);
  }

  #finished() {
    this.#canvas.getContext("2d").putImageData(this.#image, 0, 0);
    return this.#canvas;
  }

  picture(frame, { low, high, gamma }) {
    const shades = Uint8Array.from({ length: STEPS }, (_, n) => 255 * (n / (STEPS - 1)) ** (1 / gamma) + 0.5);
    const [pixels, values, scale] = [this.#pixels(frame), frame.values, (STEPS - 1) / (high - low)];
    const shade = (at) => shades[Math.min(Math.max((values[at] - low) * scale + 0.5, 0), STEPS - 1) | 0];
    if (frame.channels === 1) {
      for (let n = 0; n < pixels.length; n++) pixels[n] = 0xff000000 | (shade(n) * 0x010101);
    } else {
      for (let n = 0; n < pixels.length; n++) {
        pixels[n] = 0xff000000 | shade(3 * n) | (shade(3 * n + 1) << 8) | (shade(3 * n + 2) << 16);
      }
    }
    return this.#finished();
  }

  // Orange, and the more opaque the nearer a value is to `high`.
  overlay(frame, high) {
    const [pixels, middle] = [this.#pixels(frame), frame.channels >> 1];
    for (let n = 0; n < pixels.length; n++) {
      pixels[n] = (Math.min((220 * frame.values[n * frame.channels + middle]) / high, 220) << 24) | 0x1a6aff;
    }
    return this.#finished();
  }
}
