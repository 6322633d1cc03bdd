// Ties the sources to the stage, the player and the display's controls.
import { byId, rounded, roundedWithin } from "./dom.js";
import { bindKeys } from "./keys.js";
import { Player } from "./player.js";
import { faultText, setAlert } from "./server.js";
import { valuesAt } from "./sources.js";
import { Stage } from "./stage.js";
import { Painter, rangeOf } from "./tone.js";
import { Trace } from "./trace.js";

const READ_AHEAD = 3;

export class Viewer {
  sources = []; // The left one, and perhaps a right one. Each may have an `uncertainty`, which is a source too.
  errorScale = 1; // The uncertainty that is shown in full orange.
  isRangeTyped = false; // Until it is, a new live snapshot or a replaced file sets the range.
  #frames = [];
  #errors = [];
  #hover = null;
  #painters = Array.from({ length: 4 }, () => new Painter());

  constructor() {
    this.player = new Player((number) => this.#show(number));
    this.trace = new Trace(this.player);
    this.stage = new Stage(byId("stage"), {
      onHover: (pixel) => this.#readOut((this.#hover = pixel)),
      onPick: (pixel) => {
        if (pixel) this.trace.pixel = this.#onSensor(pixel);
        this.player.refresh();
      },
      onZoom: (zoom) => (byId("zoom").value = `${Math.round(100 * zoom)}%`),
    });
    for (const id of ["low", "high", "gamma", "overlay", "layout"]) byId(id).addEventListener("input", () => this.player.refresh());
    for (const id of ["low", "high"]) byId(id).addEventListener("input", () => (this.isRangeTyped = true));
    byId("fit").onclick = () => this.stage.fit();
    byId("auto").onclick = () => {
      this.isRangeTyped = false;
      if (this.#frames[0]) this.setRange(rangeOf(this.#frames[0].values).map((end) => end / (this.sources[0].gain || 1)));
    };
    bindKeys(this.player, this.stage);
  }

  setRange(ends) {
    [byId("low").value, byId("high").value] = ends.map((end) => roundedWithin(end, ends[1] - ends[0], 4));
    this.player.refresh();
  }

  #onSensor({ x, y }) {
    const [left, top] = this.sources[0].origin;
    return { x: x + left, y: y + top };
  }

  async #show(number) {
    const { sources, player } = this;
    if (!sources.length) return;
    const all = [...sources, ...sources.map((each) => each.uncertainty)];
    const answers = await Promise.allSettled(all.map((source) => source?.frame(number)));
    for (let ahead = 1; ahead <= READ_AHEAD * player.isPlaying; ahead++) {
      for (const source of all) source?.frame(player.after(number, ahead)).catch(() => {});
    }
    const frames = answers.map((each) => each.value ?? null);
    [this.#frames, this.#errors] = [frames.slice(0, sources.length), frames.slice(sources.length)];
    const faults = answers.map((each, n) => faultText(each.reason) || unknownValuesIn(frames[n], all[n]));
    setAlert("frame", faults.filter(Boolean).join(" "));
    this.#draw(sources);
    // A measurement's own time is that of its whole exposure.
    const time = this.#frames.find((frame, side) => Number.isFinite(frame?.timeMs) && !(sources[side].frames_per_image > 1))?.timeMs;
    const position = `frame ${number} (${player.first}\u2013${player.first + player.length - 1})`;
    byId("position").value = Number.isFinite(time) ? `${position} \u00b7 ${rounded(time, 7)} ms` : position;
    this.#readOut(this.#hover);
    this.trace.update(sources).catch(() => {});
  }

  #draw(sources) {
    const [low, high, gamma] = ["low", "high", "gamma"].map((id) => Number(byId(id).value));
    const [{ origin, shape }, { pixel }] = [sources[0], this.trace];
    const panes = this.#frames.map((frame, side) => {
      const gain = sources[side].gain > 0 ? sources[side].gain : 1;
      const layers = frame ? [this.#painters[side].picture(frame, { low: low * gain, high: high * gain, gamma })] : [];
      const errors = frame && byId("overlay").checked && this.#errors[side];
      if (errors) layers.push(this.#painters[2 + side].overlay(errors, this.errorScale));
      const label = frame ? sources[side].name : `${sources[side].name} has no such frame`;
      return { label, layers, offset: sources[side].origin.map((each, axis) => each - origin[axis]) };
    });
    byId("overlay-scale").value = `full orange at \u00b1${rounded(this.errorScale, 2)}`;
    byId("gamma-value").value = gamma.toFixed(2);
    this.stage.isWipe = byId("layout").value === "wipe";
    this.stage.mark = pixel && { x: pixel.x - origin[0], y: pixel.y - origin[1] };
    this.stage.show(panes, { width: shape[2], height: shape[1] });
  }

  #readOut(pixel) {
    if (!pixel) return void (byId("readout").value = "");
    const text = (frame, digits) => valuesAt(frame, this.#onSensor(pixel)).map((each) => rounded(each, digits)).join(", ");
    const values = this.#frames.map((frame, side) => {
      const error = text(this.#errors[side], 2);
      return (text(frame, 7) || "\u2013") + (error && ` \u00b1 ${error}`);
    });
    byId("readout").value = `x ${pixel.x}  y ${pixel.y}    ${values.join("  |  ")}`;
  }
}

function unknownValuesIn(frame, source) {
  if (!frame) return "";
  if (frame.unknown === undefined) {
    frame.unknown = 0;
    for (let n = 0; n < frame.values.length; n++) if (!Number.isFinite(frame.values[n])) frame.unknown++;
  }
  return frame.unknown ? `This frame of ${source.name} has NaN or infinite values: ${frame.unknown} of ${frame.values.length}.` : "";
}
