// The keys of a video player.
import { byId } from "./dom.js";

export function bindKeys(player, stage) {
  const toggleWipe = () => {
    byId("layout").selectedIndex ^= 1;
    player.refresh();
  };
  const actions = {
    " ": () => player.toggle(),
    k: () => player.toggle(),
    arrowleft: () => player.step(-1),
    ",": () => player.step(-1),
    arrowright: () => player.step(1),
    ".": () => player.step(1),
    j: () => player.seek(player.number - 10),
    l: () => player.seek(player.number + 10),
    home: () => player.seek(0),
    end: () => player.seek(player.length - 1),
    "+": () => stage.zoomBy(2),
    "=": () => stage.zoomBy(2),
    "-": () => stage.zoomBy(0.5),
    f: () => stage.fit(),
    a: () => byId("auto").click(),
    u: () => byId("overlay").click(),
    w: toggleWipe,
  };
  for (let tenth = 0; tenth < 10; tenth++) actions[tenth] = () => player.seek(Math.floor((player.length * tenth) / 10));

  addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    const isTyping = event.target.matches("input[type=number], #gamma");
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    document.activeElement.blur(); // Or a space would also press the button that was clicked last.
    action();
  });
}
