// Starts the page, on finished files or on a watched folder.
import { byId, element, showRecord } from "./dom.js";
import { makeGauges } from "./gauges.js";
import { awaitEnd, json, repeat, request } from "./server.js";
import { Recording, Snapshot } from "./sources.js";
import { rangeOf, rangeOfAll } from "./tone.js";
import { Viewer } from "./viewer.js";

const RANGE_FRAMES = 8;
const STALLED_SECONDS = 5;

// Called again whenever a file has changed. The frame and the choice of inputs then stay.
async function showRecordings(viewer, inputs) {
  const isFirst = !viewer.sources.length;
  const all = inputs.map((about, index) => new Recording(about, index));
  const [pictures, overlays] = [true, false].map((wanted) => all.filter((each) => (each.uncertainty_of === null) === wanted));
  for (const each of overlays) all[each.uncertainty_of].uncertainty = each;
  const [first, end] = [Math.min(...pictures.map((each) => each.first_frame)), Math.max(...pictures.map((each) => each.end))];

  const ranges = await Promise.all(overlays.map(async (each) => rangeOfAll(await each.sample(RANGE_FRAMES))));
  viewer.errorScale = Math.max(...ranges.map(([, high]) => high), 0) || 1;
  // The whole first snapshot counts, so that a flash in it is not clipped.
  const firstRange = async (each) => rangeOfAll(await each.sample(RANGE_FRAMES, each.first_frame + RANGE_FRAMES));
  const range = await firstRange(pictures.find((each) => each.frames_per_image === 1));
  if (!viewer.isRangeTyped) viewer.setRange(range);
  // A measurement is a sum of frames, and would be all white in their range.
  for (const each of pictures.filter((each) => each.frames_per_image > 1)) each.gain = (await firstRange(each))[1] / range[1];

  ["left", "right"].forEach((id, side) => {
    const before = byId(id).value;
    byId(id).replaceChildren(...(side ? [new Option("none", "")] : []), ...pictures.map((each) => new Option(each.name, each.index)));
    byId(id).value = before;
    if (isFirst || byId(id).selectedIndex < 0) byId(id).value = pictures[side]?.index ?? "";
  });
  byId("comparing").hidden = pictures.length < 2;
  byId("title").textContent = document.title = pictures.map((each) => each.name).join(", ");
  const choose = () => {
    const [left] = (viewer.sources = ["left", "right"].map((id) => all[byId(id).value]).filter(Boolean));
    const [count, height, width] = left.shape;
    byId("overlaying").hidden = !viewer.sources.some((each) => each.uncertainty);
    const scale = left.pixel_size_um ? `, ${left.pixel_size_um} \u00b5m a pixel` : "";
    byId("status").textContent = `${count.toLocaleString("en")} frames of ${width} \u00d7 ${height}${scale}`;
    byId("no-times").textContent = left.why_no_times;
    showRecord(left.record);
    viewer.player.setFrames(first, end - first);
  };
  byId("left").onchange = byId("right").onchange = choose;
  if (isFirst) viewer.player.number = pictures[0].first_frame;
  choose();
}

function followRecordings(viewer) {
  let shown = null;
  repeat(async () => {
    const { version, inputs } = await json("api/about");
    if (version !== shown) await showRecordings(viewer, inputs);
    shown = version;
  }, 1000);
}

function ageText(seconds) {
  return seconds < 120 ? `${Math.floor(seconds)} s` : `${Math.floor(seconds / 60)} min`;
}

function showLive(viewer, folder) {
  const showGauges = makeGauges();
  byId("title").textContent = document.title = `Watching ${folder}`;
  byId("waiting").textContent = `Waiting for the first file in ${folder}`;
  viewer.player.toggle(true);
  let [shown, notices] = [null, ""];

  repeat(async () => {
    const state = await json("api/live");
    byId("waiting").hidden = Boolean(state.newest);
    const saved = state.saved === null ? "" : `, ${state.saved} saved`;
    const age = state.age_seconds === null ? "" : `, last file ${ageText(state.age_seconds)} ago`;
    byId("status").textContent = `${state.arrived} arrived${saved}${age}`;
    byId("status").classList.toggle("stalled", state.age_seconds > STALLED_SECONDS);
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
    const isNear = (id, end) => byId(id).value !== "" && Math.abs(Number(byId(id).value) - end) < 0.15 * (high - low);
    if (!viewer.isRangeTyped && !(isNear("low", low) && isNear("high", high))) viewer.setRange([low, high]);
    viewer.player.setFrames(0, about.shape[0]);
    showRecord(state.record);
    shown = about.number;
  }, 80);
}

awaitEnd();
const about = await json("api/about").catch(() => ({ live: false })); // Only a file of `view` can fail here.
if (about.live) showLive(new Viewer(), about.folder);
else followRecordings(new Viewer());
