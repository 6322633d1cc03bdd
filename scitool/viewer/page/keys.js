// The keys of a video player.
import { byId } from "./dom.js";

const FOR_NUMBERS = /^([\d.,+-]|Arrow.*|Home|End)$/; // These stay with a number field until Enter leaves it.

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
    home: () => player.seek(player.first),
    end: () => player.seek(Infinity),
    "+": () => stage.zoomBy(2),
    "=": () => stage.zoomBy(2),
    "-": () => stage.zoomBy(0.5),
    f: () => stage.fit(),
    a: () => byId("auto").click(),
    u: () => byId("overlay").click(),
    w: toggleWipe,
  };
  for (let tenth = 0; tenth < 10; tenth++) actions[tenth] = () => player.seek(player.first + Math.floor((player.length * tenth) / 10));

  addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    const isInField = event.target.matches("input[type=number]");
    if (isInField && ["Enter", "Escape"].includes(event.key)) event.target.blur();
    const isTyping = isInField && FOR_NUMBERS.test(event.key);
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    document.activeElement.blur(); // Or a space would also press the button that was clicked last.
    action();
  });
}
