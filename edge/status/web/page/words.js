// Devices and events, as people read them.

import {make, withCode} from "../common/dom.js";
import {addressWith, go} from "../common/place.js";
import {clock, duration, sentence} from "../common/words.js";

// ageOf is the age of the device's last sample, some seconds after it was reported.
export function ageOf(device, later = 0) {
  if (device.ageseconds === undefined) return "never";
  const age = device.ageseconds + later;
  return age < 1 ? "now" : duration(age);
}

export const eventName = event => sentence(event.type.toLowerCase().replaceAll("_", " "));

const eventTones = {
  WEIGHT_MEASURED: "good", WEIGHT_CHANGED: "good", ALARM_RAISED: "bad", DATA_DROPPED: "bad",
  WEIGHING_MISSED: "warn", DEVICE_DISCONNECTED: "warn", INVALID_MESSAGE: "warn", READING_IGNORED: "warn",
};

export const eventTone = event => event.doubted ? "warn" : eventTones[event.type] ?? "";

export function deviceLink(id) {
  const link = make("a", "", id);
  link.href = addressWith({device: id});
  link.addEventListener("click", event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go({device: id});
  });
  return link;
}

// eventItem is a line of a log. Its heading starts with whatever else is given.
export function eventItem(event, ...heading) {
  const payload = event.encoding ? `Not text. In ${event.encoding}: ${event.payload}` : event.payload ?? "";
  return make("li", "",
    make("time", "quiet", clock(event.time)),
    make("div", "", ...heading, event.topic ? make("span", "quiet", event.topic) : make("b", eventTone(event), eventName(event))),
    make("p", event.topic ? "" : "quiet", ...withCode(event.text)),
    make("p", "", ...withCode(sentence(event.advice ?? ""))),
    make("code", "quiet", payload));
}
