// Ties the sources to the stage, the player and the display's controls.
import { byId, rounded } from "./dom.js";
import { bindKeys } from "./keys.js";
import { Player } from "./player.js";
import { valuesAt } from "./sources.js";
import { Stage } from "./stage.js";
import { Painter, rangeOf } from "./tone.js";
import { Trace } from "./trace.js";

const READ_AHEAD = 3;

export class Viewer {
  sources = []; // The left one, and perhaps a right one.
  uncertainty = null;
  followsRange = false; // Until a range is typed, each new live snapshot sets it.
  #frames = [];
  #errors = null;
  #errorScale = null;
  #hover = null;
  #painters = [new Painter(), new Painter(), new Painter()];

  constructor() {
    this.player = new Player((number) => this.#show(number));
    this.trace = new Trace(this.player);
    this.stage = new Stage(byId("stage"), {
      onHover: (pixel) => this.#readOut((this.#hover = pixel)),
      onPick: (pixel) => {
        this.trace.pixel = this.stage.mark = pixel ?? this.trace.pixel;
        this.player.refresh();
      },
      onZoom: (zoom) => (byId("zoom").value = `${Math.round(100 * zoom)}%`),
    });
    for (const id of ["low", "high", "gamma", "overlay", "layout"]) byId(id).addEventListener("input", () => this.player.refresh());
    for (const id of ["low", "high"]) byId(id).addEventListener("input", () => (this.followsRange = false));
    byId("fit").onclick = () => this.stage.fit();
    byId("auto").onclick = () => {
      this.followsRange = true;
      if (this.#frames[0]) this.setRange(rangeOf(this.#frames[0].values));
    };
    bindKeys(this.player, this.stage);
  }

  setRange(ends) {
    [byId("low").value, byId("high").value] = ends.map((end) => rounded(end));
    this.player.refresh();
  }

  async #show(number) {
    if (!this.sources.length) return;
    const all = [...this.sources, ...(this.uncertainty ? [this.uncertainty] : [])];
    const frames = await Promise.all(all.map((source) => source.frame(number)));
    for (let ahead = 1; ahead <= READ_AHEAD * this.player.isPlaying; ahead++) {
      for (const source of all) source.frame((number + ahead) % this.player.length).catch(() => {});
    }
    this.#errors = this.uncertainty && frames.pop();
    this.#frames = frames;
    this.#draw(all);
    const [first, time] = [all[0].first_frame + (all[0].offset ?? 0), frames[0]?.timeMs];
    const position = `frame ${first + number} (${first}\u2013${first + this.player.length - 1})`;
    byId("position").value = Number.isFinite(time) ? `${position} \u00b7 ${rounded(time, 7)} ms` : position;
    this.#readOut(this.#hover);
    this.trace.update(this.sources).catch(() => {});
  }

  #draw(sources) {
    const [low, high, gamma] = ["low", "high", "gamma"].map((id) => Number(byId(id).value));
    const panes = this.#frames.map((frame, side) => ({
      label: frame ? sources[side].name : `${sources[side].name} has no such frame`,
      layers: frame ? [this.#painters[side].picture(frame, { low, high, gamma })] : [],
    }));
    if (this.#errors && byId("overlay").checked) {
      this.#errorScale ??= rangeOf(this.#errors.values)[1];
      byId("overlay-scale").value = `full orange at \u00b1${rounded(this.#errorScale, 2)}`;
      panes[0].layers.push(this.#painters[2].overlay(this.#errors, this.#errorScale));
    }
    byId("gamma-value").value = gamma.toFixed(2);
    this.stage.isWipe = byId("layout").value === "wipe";
    this.stage.show(panes, { width: sources[0].shape[2], height: sources[0].shape[1] });
  }

  #readOut(pixel) {
    if (!pixel) return void (byId("readout").value = "");
    const text = (frame, digits) => valuesAt(frame, pixel.x, pixel.y).map((each) => rounded(each, digits)).join(", ");
    const values = this.#frames.map((frame) => text(frame, 7) || "\u2013");
    if (this.#errors) values[0] += ` \u00b1 ${text(this.#errors, 2)}`;
    byId("readout").value = `x ${pixel.x}  y ${pixel.y}    ${values.join("  |  ")}`;
  }
}
