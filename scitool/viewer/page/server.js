// Requests, and the banner that tells of a fault or of the server's end.
import { byId } from "./dom.js";

const STOPPED = "The scitool server has stopped, so this picture is no longer current.";
const alerts = new Map(); // By topic, so that each clears by itself.
let hasEnded = false;

export function setAlert(topic, text) {
  if (hasEnded) return;
  alerts.set(topic, text);
  byId("alert").textContent = [...new Set(alerts.values())].filter(Boolean).join(" ");
  byId("alert").hidden = !byId("alert").textContent;
}

// The server sends a message only when it ends normally.
export function awaitEnd() {
  const end = (text, look) => {
    if (hasEnded) return;
    alerts.clear();
    setAlert("end", text);
    document.body.classList.add(look);
    hasEnded = true;
  };
  const socket = new WebSocket(new URL("api/end", location.href.replace(/^http/, "ws")));
  socket.onmessage = (event) => end(`${event.data} ${STOPPED}`, "finished");
  socket.onclose = () => end(`${STOPPED} See the terminal for the cause. A new run prints a new address.`, "gone");
}

export async function request(url) {
  const response = await fetch(url);
  if (response.ok) return response;
  const fault = new Error(response.status === 409 ? (await response.json()).error : `${url}: ${response.statusText}`);
  throw Object.assign(fault, { isFromServer: true });
}

export const json = async (url) => (await request(url)).json();

// A lost connection is left to `awaitEnd`.
export const faultText = (error) => (error?.isFromServer ? error.message : "");

// Calls `work` until the server ends, with a pause after each call.
export async function repeat(work, pauseMs) {
  while (!hasEnded) {
    setAlert("polling", await work().then(() => "", faultText));
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
