// The picture area: one pane or two, or a wipe, under one zoom and pan.
import { surfaceOf } from "./dom.js";

const GRAB = 8; // Screen pixels, for the wipe's handle and for telling a click from a drag.

export class Stage {
  panes = []; // Each { label, layers, offset }: a layer is a canvas, and the offset is from the first pane's corner.
  isWipe = false;
  mark = null;
  #size = null;
  #view = null; // { x, y } of the picture in a pane's middle, and the zoom. Null fits the window.
  #wipe = 0.5;

  constructor(canvas, { onHover, onPick, onZoom }) {
    Object.assign(this, { canvas, onZoom });
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-Math.sign(event.deltaY) / 3), event);
    });
    canvas.addEventListener("pointerleave", () => onHover(null));
    let drag = null;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { event, view: this.#current(), wipes: this.#isOnWipe(event), hasMoved: false };
    });
    canvas.addEventListener("pointermove", (event) => {
      canvas.style.cursor = this.#isOnWipe(event) ? "ew-resize" : "";
      if (drag && this.#size) this.#dragTo(event, drag);
      onHover(this.#pixelAt(event));
    });
    canvas.addEventListener("pointerup", (event) => {
      if (drag && !drag.hasMoved && !drag.wipes) onPick(this.#pixelAt(event));
      drag = null;
    });
  }

  show(panes, size) {
    [this.panes, this.#size] = [panes, size];
    this.draw();
  }

  fit() {
    this.#view = null;
    this.draw();
  }

  zoomBy(factor, event = null) {
    if (!this.#size) return;
    const { x, y, zoom } = this.#current();
    const [fixed, next] = [event ? this.#pointAt(event) : { x, y }, Math.min(Math.max(zoom * factor, 0.02), 128)];
    this.#view = { x: fixed.x + ((x - fixed.x) * zoom) / next, y: fixed.y + ((y - fixed.y) * zoom) / next, zoom: next };
    this.draw();
  }

  #paneWidth() {
    return this.canvas.clientWidth / (this.isWipe ? 1 : this.panes.length || 1);
  }

  #current() {
    if (this.#view || !this.#size) return this.#view;
    const { width, height } = this.#size;
    const most = Math.min((this.#paneWidth() - 8) / width, (this.canvas.clientHeight - 8) / height) * devicePixelRatio;
    // At a whole number of screen pixels each, all pixels are equal squares.
    return { x: width / 2, y: height / 2, zoom: (most > 2 ? Math.floor(most) : most) / devicePixelRatio };
  }

  #pointAt({ offsetX, offsetY }) {
    const [{ x, y, zoom }, width] = [this.#current(), this.#paneWidth()];
    return { x: x + ((offsetX % width) - width / 2) / zoom, y: y + (offsetY - this.canvas.clientHeight / 2) / zoom };
  }

  #pixelAt(event) {
    if (!this.#size) return null;
    const [x, y] = Object.values(this.#pointAt(event)).map(Math.floor);
    const covers = ({ layers: [picture], offset: [left, top] }) => {
      const { width, height } = picture ?? this.#size;
      return x >= left && y >= top && x < left + width && y < top + height;
    };
    return this.panes.some(covers) ? { x, y } : null;
  }

  #isOnWipe(event) {
    return this.isWipe && this.panes.length > 1 && Math.abs(event.offsetX - this.#wipe * this.canvas.clientWidth) < GRAB;
  }

  #dragTo(event, drag) {
    const [across, down] = [event.clientX - drag.event.clientX, event.clientY - drag.event.clientY];
    drag.hasMoved ||= Math.hypot(across, down) > GRAB / 2;
    if (drag.wipes) this.#wipe = Math.min(Math.max(event.offsetX / this.canvas.clientWidth, 0.01), 0.99);
    else if (drag.hasMoved) this.#view = { ...drag.view, x: drag.view.x - across / drag.view.zoom, y: drag.view.y - down / drag.view.zoom };
    this.draw();
  }

  draw() {
    const { context, width, height } = surfaceOf(this.canvas);
    if (!this.#size) return;
    const [{ x, y, zoom }, paneWidth] = [this.#current(), this.#paneWidth()];
    const border = this.panes.length > 1 ? width * (this.isWipe ? this.#wipe : 0.5) : width;
    context.imageSmoothingEnabled = zoom < 1;
    this.panes.forEach(({ label, layers, offset }, side) => {
      const left = Math.round((this.isWipe ? 0 : side * paneWidth) + paneWidth / 2 - x * zoom);
      const top = Math.round(height / 2 - y * zoom);
      context.save();
      context.beginPath();
      context.rect(side ? border : 0, 0, side ? width : border, height);
      context.clip();
      for (const layer of layers) context.drawImage(layer, left + offset[0] * zoom, top + offset[1] * zoom, layer.width * zoom, layer.height * zoom);
      context.strokeStyle = "#4cc2ff";
      if (this.mark) context.strokeRect(left + this.mark.x * zoom - 3, top + this.mark.y * zoom - 3, zoom + 6, zoom + 6);
      context.fillStyle = "#000c";
      context.fillRect((side ? border : 0) + 10, 10, context.measureText(label).width + 16, 22);
      context.fillStyle = ["#4cc2ff", "#ffb454"][side];
      context.fillText(label, (side ? border : 0) + 18, 25);
      context.restore();
    });
    context.fillStyle = this.isWipe ? "#fff" : "#2c3542";
    if (border < width) context.fillRect(border - 1, 0, 2, height);
    if (border < width && this.isWipe) context.fillRect(border - 4, height / 2 - 18, 8, 36);
    this.onZoom(zoom);
  }
}
