// What a device has sent while it was open, as the lines that `weighbridge watch --json` prints.

import {download} from "../common/dom.js";

const maxCharacters = 16e6;

export class Recording {
  // The lines are kept as they came, since JSON.parse would turn 12.340 into 12.34.
  #lines = [];
  #characters = 0;

  get isEmpty() {
    return this.#lines.length === 0;
  }

  // add drops the oldest lines at the limit.
  add(line) {
    this.#lines.push(line);
    this.#characters += line.length;
    while (this.#characters > maxCharacters) this.#characters -= this.#lines.shift().length;
  }

  save(device) {
    download(`${device.replace(/[^\w.-]+/g, "_")}.jsonl`, this.#lines);
  }
}
