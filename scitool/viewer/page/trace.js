// One pixel over time, in a window of frames around the one that is shown.
import { AXIS_WIDTH, drawChart } from "./chart.js";
import { byId } from "./dom.js";

const WINDOW = 256;

export class Trace {
  pixel = null;
  #loaded = null;
  #key = "";

  constructor(player) {
    this.player = player;
    byId("trace").onclick = (event) => {
      const share = (event.offsetX - AXIS_WIDTH) / (event.target.clientWidth - AXIS_WIDTH - 3);
      if (this.#loaded) player.seek(this.#loaded.start + Math.round(share * (this.#loaded.count - 1)));
    };
  }

  async update(sources) {
    if (!this.pixel) return;
    const { x, y } = this.pixel;
    const start = this.player.number - (this.player.number % WINDOW);
    const count = Math.min(WINDOW, this.player.length - start);
    const key = JSON.stringify([x, y, start, sources.map((each) => [each.index, each.name])]);
    if (key !== this.#key) {
      this.#key = key;
      const traces = await Promise.all(sources.map((each) => each.trace(x, y, start, count)));
      if (key !== this.#key) return;
      this.#loaded = { start, count, traces, first: start + sources[0].first_frame + (sources[0].offset ?? 0) };
      byId("trace-about").textContent = `x ${x}, y ${y}${sources[0].shape[3] ? ", the mean of its colours" : ""}`;
      byId("trace").hidden = false;
    }
    if (this.#loaded) this.#draw(this.#loaded);
  }

  #draw({ start, count, traces, first }) {
    const series = traces.map((values) => values.map((value, n) => [first + n, value]));
    const cursor = this.player.number - start + first;
    drawChart(byId("trace"), series, { from: first, to: first + count - 1, hasAxes: true, cursor });
  }
}
