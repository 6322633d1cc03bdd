// One pixel over all frames. A long result fills in block by block, from the frame that is shown.
import { AXIS_WIDTH, drawChart } from "./chart.js";
import { byId } from "./dom.js";

const BLOCK = 256;
const MOST_BINS = 1024; // Past this many frames, each bin is drawn from its least to its greatest value.

export class Trace {
  pixel = null; // On the sensor.
  #shown = null;

  constructor(player) {
    this.player = player;
    byId("trace").onclick = (event) => {
      const share = (event.offsetX - AXIS_WIDTH) / (event.target.clientWidth - AXIS_WIDTH - 3);
      player.seek(player.first + Math.round(share * (player.length - 1)));
    };
  }

  async update(sources) {
    if (!this.pixel) return;
    if (this.#shown?.pixel === this.pixel && this.#shown.sources === sources) return this.#draw();
    const [{ first, length, number }, pixel] = [this.player, this.pixel];
    const perBin = Math.ceil(length / MOST_BINS);
    const bins = sources.map(() => Array(Math.ceil(length / perBin)).fill(null));
    const shown = (this.#shown = { pixel, sources, first, length, perBin, bins });
    const blocks = Math.ceil(length / BLOCK);
    for (let done = 0; done < blocks; done++) {
      const start = ((Math.floor((number - first) / BLOCK) + done) % blocks) * BLOCK;
      const traces = await Promise.all(sources.map((each) => each.trace(pixel, first + start, Math.min(BLOCK, length - start))));
      if (shown !== this.#shown) return;
      traces.forEach((values, side) => values.forEach((value, n) => widen(bins[side], Math.floor((start + n) / perBin), value)));
      const colours = sources[0].shape[3] ? ", the mean of its colours" : "";
      const progress = done + 1 < blocks ? ` (${Math.floor((100 * (done + 1)) / blocks)}% read)` : "";
      byId("trace-about").textContent = `x ${pixel.x - sources[0].origin[0]}, y ${pixel.y - sources[0].origin[1]}${colours}${progress}`;
      byId("trace").hidden = false;
      this.#draw();
    }
  }

  #draw() {
    const { first, length, perBin, bins } = this.#shown;
    const series = bins.map((each) => each.flatMap((ends, n) => (ends ?? [null]).map((value) => [first + n * perBin, value])));
    drawChart(byId("trace"), series, { from: first, to: first + length - 1, hasAxes: true, cursor: this.player.number });
  }
}

function widen(bins, index, value) {
  if (!Number.isFinite(value)) return;
  const [least, most] = bins[index] ?? [value, value];
  bins[index] = [Math.min(least, value), Math.max(most, value)];
}
