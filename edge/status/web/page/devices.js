// The list of devices, and its search.

import {byId, make, setList, setProse, setText, setTone} from "../common/dom.js";
import {amend, onMove, placeOf} from "../common/place.js";
import {count, plural, rate, reasonOf, sentence} from "../common/words.js";
import {ageOf, deviceLink} from "./words.js";

const firstRows = 50;
// Rows keep their places for this many milliseconds after the pointer has moved over them.
const aimingTime = 3000;

const rows = byId("devices");
let aimedAt = -Infinity;

export const deviceQuery = () => ({find: placeOf("find"), devices: Number(placeOf("rows")) || firstRows});

// showDevices takes as staleFor the age in seconds of a report that is out of date.
export function showDevices({devices, found, input}, staleFor = 0) {
  const aiming = performance.now() - aimedAt < aimingTime;
  setList(rows, aiming ? inShownOrder(devices) : devices, device => device.id, newRow, (row, device) => fillRow(row, device, staleFor));
  setProse(byId("listed"), summary(devices.length, found, input.devices));
  byId("more").hidden = found <= devices.length;
}

function inShownOrder(devices) {
  const places = new Map([...rows.children].map((row, place) => [row.listKey, place]));
  const placeOfRow = device => places.get(device.id) ?? places.size;
  return [...devices].sort((a, b) => placeOfRow(a) - placeOfRow(b));
}

function summary(listed, found, known) {
  if (!known) return "No device has been heard yet. Publish to `devices/<id>/raw`, or add a scale to the config.";
  if (!found) return "No device matches.";
  return found > listed ? `${count(listed)} of ${count(found)}, those in trouble first` : plural(found, "device");
}

function newRow(device) {
  const link = deviceLink(device.id);
  const cells = ["state", "value number one-line", "number", "number", "errors number toned", "reason toned"].map(kind => make("td", kind));
  const row = make("tr", "", make("td", "name", link), ...cells);
  row.addEventListener("click", event => {
    if (event.target === link) return;
    link.focus({preventScroll: true});
    link.click();
  });
  return row;
}

function fillRow(row, device, staleFor) {
  const [, state, value, age, pace, errors, reason] = row.children;
  const live = device.connected && !staleFor;
  setText(state, staleFor ? "Not known" : sentence(device.state));
  setTone(state, staleFor ? "quiet" : device.level);
  setText(value, device.reading || "–");
  value.title = [device.reading, ...device.others ?? []].join(", ");
  value.classList.toggle("quiet", !live || device.level === "quiet");
  setText(age, ageOf(device, staleFor));
  setText(pace, live ? `${rate(device.rate)}/s` : "–");
  setText(errors, count(device.errors));
  setTone(errors, device.errors ? "warn" : "quiet");
  setProse(reason, device.level === "quiet" ? "" : reasonOf(device, staleFor));
  setTone(reason, device.level);
}

function showSearch() {
  if (byId("find").value !== placeOf("find")) byId("find").value = placeOf("find");
}

rows.addEventListener("pointermove", () => { aimedAt = performance.now(); });
byId("find").addEventListener("input", event => {
  aimedAt = -Infinity;
  amend({find: event.target.value, rows: ""});
});
byId("more").addEventListener("click", () => amend({rows: 4 * deviceQuery().devices}));
onMove(showSearch);
showSearch();
