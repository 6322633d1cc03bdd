// Play, pause, step and scrub. `show(number)` draws a frame, and is never called twice at once.
import { byId } from "./dom.js";

export class Player {
  number = 0;
  first = 0;
  length = 1;
  isPlaying = false;
  #isShowing = false;
  #isStale = false;
  #due = 0;

  constructor(show) {
    this.show = show;
    byId("play").onclick = () => this.toggle();
    byId("back").onclick = () => this.step(-1);
    byId("forward").onclick = () => this.step(1);
    byId("scrub").oninput = (event) => this.seek(Number(event.target.value));
    const tick = (now) => {
      this.#advance(now);
      requestAnimationFrame(tick);
    };
    requestAnimationFrame(tick);
  }

  setFrames(first, length) {
    Object.assign(this, { first, length });
    Object.assign(byId("scrub"), { min: first, max: first + length - 1 });
    this.seek(this.number);
  }

  // Playing wraps round from the last frame to the first.
  after(number, frames) {
    return this.first + ((number - this.first + frames) % this.length);
  }

  toggle(isPlaying = !this.isPlaying) {
    this.isPlaying = isPlaying;
    byId("play").textContent = isPlaying ? "Pause" : "Play";
  }

  step(frames) {
    this.toggle(false);
    this.seek(this.number + frames);
  }

  seek(number) {
    this.number = Math.min(Math.max(number, this.first), this.first + this.length - 1);
    byId("scrub").value = this.number;
    this.refresh();
  }

  async refresh() {
    this.#isStale = true;
    if (this.#isShowing) return;
    this.#isShowing = true;
    while (this.#isStale) {
      this.#isStale = false;
      await this.show(this.number).catch(() => this.toggle(false));
    }
    this.#isShowing = false;
  }

  // A slow disk slows playback down. No frame is dropped.
  #advance(now) {
    if (!this.isPlaying || this.#isShowing || now < this.#due - 2) return;
    const interval = 1000 / Math.max(Number(byId("fps").value) || 10, 0.5);
    this.#due = Math.max(this.#due + interval, now);
    this.seek(this.after(this.number, 1));
  }
}
