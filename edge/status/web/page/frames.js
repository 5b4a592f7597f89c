// A device's newest raw frames, beside what they were read as.

import {make, setList, withCode} from "../common/dom.js";
import {clock, plural} from "../common/words.js";

const maxEntries = 30;

export class Frames {
  // entries start with the newest. Each is a frame, or {number, skipped} for a run that was not fetched.
  #entries = [];

  add(frames) {
    for (const frame of frames) {
      const skipped = frame.number - (this.#entries[0]?.number ?? frame.number) - 1;
      if (skipped > 0) this.#entries.unshift({number: frame.number - 1, skipped});
      this.#entries.unshift(frame);
    }
    this.#entries = this.#entries.slice(0, maxEntries);
  }

  draw(list) {
    setList(list, this.#entries, entry => `${entry.time} ${entry.number}`, item);
  }
}

function item({skipped, raw, time, meaning}) {
  if (skipped) return make("li", "skipped quiet", `${plural(skipped, "frame")} not shown`);
  const tone = meaning.startsWith("invalid") ? "bad toned" : "quiet";
  return make("li", "", make("code", "", raw), make("span", tone, `${clock(time)} → `, ...withCode(meaning)));
}
