// Requests, and saying when the server has gone.
import { byId } from "./dom.js";

const GONE = "The scitool server has stopped, so this picture is no longer current. Start it again, and reload.";
let isGone = false;

function alertOf(text) {
  byId("alert").textContent = text;
  byId("alert").hidden = !text;
}

export async function request(url) {
  let response;
  try {
    response = await fetch(url);
  } catch (error) {
    isGone = true;
    document.body.classList.add("gone");
    alertOf(GONE);
    throw error;
  }
  if (isGone) location.reload(); // A new server may have other inputs.
  if (!response.ok) {
    alertOf(response.status === 409 ? (await response.json()).error : `${url}: ${response.statusText}`);
    throw new Error(response.statusText);
  }
  return response;
}

export const json = async (url) => (await request(url)).json();

// Calls `work` for ever, with a pause after each call.
export async function repeat(work, pauseMs) {
  for (;;) {
    await work().catch(() => {}); // `request` has shown it.
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
