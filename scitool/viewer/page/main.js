// Starts the page, on finished files or on a watched folder.
import { byId, element, showRecord } from "./dom.js";
import { makeGauges } from "./gauges.js";
import { json, repeat, request } from "./server.js";
import { Recording, Snapshot } from "./sources.js";
import { rangeOf } from "./tone.js";
import { Viewer } from "./viewer.js";

const RANGE_FRAMES = 8;

async function showRecordings(viewer, inputs) {
  const leader = inputs.find((each) => !each.is_uncertainty);
  const all = inputs.map((about, index) => new Recording(about, index, leader.first_frame - about.first_frame));
  const pictures = all.filter((each) => !each.is_uncertainty);
  const options = () => pictures.map((each) => new Option(each.name, each.index));
  byId("left").append(...options());
  byId("right").append(new Option("none", ""), ...options());
  byId("right").value = pictures[1]?.index ?? "";
  byId("comparing").hidden = pictures.length < 2;
  byId("title").textContent = document.title = pictures.map((each) => each.name).join(", ");

  const choose = () => {
    const [left] = (viewer.sources = ["left", "right"].map((id) => all[byId(id).value]).filter(Boolean));
    const [count, height, width] = left.shape;
    viewer.uncertainty = all.find((each) => each.is_uncertainty && each.record.created === left.record.created);
    byId("overlaying").hidden = !viewer.uncertainty;
    const scale = left.pixel_size_um ? `, ${left.pixel_size_um} \u00b5m a pixel` : "";
    byId("status").textContent = `${count.toLocaleString("en")} frames of ${width} \u00d7 ${height}${scale}`;
    showRecord(left.record);
    viewer.player.setLength(leader.shape[0]);
  };
  byId("left").onchange = byId("right").onchange = choose;
  repeat(() => request("icon.svg"), 1000);
  viewer.setRange(rangeOf((await pictures[0].frame(0)).values));
  choose();
  // A flash in a later frame of the first snapshot should not be clipped.
  const frames = await Promise.all(Array.from({ length: RANGE_FRAMES }, (_, number) => pictures[0].frame(number)));
  const ranges = frames.filter(Boolean).map((frame) => rangeOf(frame.values));
  viewer.setRange([Math.min(...ranges.map(([low]) => low)), Math.max(...ranges.map(([, high]) => high))]);
}

function showLive(viewer, folder) {
  const showGauges = makeGauges();
  byId("title").textContent = document.title = `Watching ${folder}`;
  byId("waiting").textContent = `Waiting for the first file in ${folder}`;
  viewer.followsRange = true;
  viewer.player.toggle(true);
  let [shown, notices] = [null, ""];

  repeat(async () => {
    const state = await json("api/live");
    byId("waiting").hidden = Boolean(state.newest);
    byId("status").textContent = `${state.arrived} arrived${state.saved === null ? "" : `, ${state.saved} saved`}`;
    showGauges(state.readings);
    if (notices !== (notices = state.notices.join())) {
      byId("notices").replaceChildren(...state.notices.map((text) => element("p", text)));
      byId("notices").hidden = !notices;
    }
    // Pausing holds the snapshot, so that it can be stepped through.
    if (!state.newest || state.newest.number === shown || (shown !== null && !viewer.player.isPlaying)) return;
    const response = await request("api/live/frames");
    const about = JSON.parse(response.headers.get("X-Snapshot"));
    const values = new Float32Array(await response.arrayBuffer());
    viewer.sources = [new Snapshot(about, values)];
    const [low, high] = rangeOf(values);
    if (viewer.followsRange && !(Math.abs(high / Number(byId("high").value) - 1) < 0.15)) viewer.setRange([low, high]);
    viewer.player.setLength(about.shape[0]);
    showRecord(state.record);
    shown = about.number;
  }, 80);
}

const about = await json("api/about");
if (about.live) showLive(new Viewer(), about.folder);
else showRecordings(new Viewer(), about.inputs);
