// One device, close up. It opens over the page, which so keeps its place.

import {Refusal, callText, poll} from "../common/api.js";
import {byId, make, problemCard, setList, setProse, setText, setTone} from "../common/dom.js";
import {amend, leave, onMove, placeOf} from "../common/place.js";
import {clock, plural, rate, reasonOf, sentence} from "../common/words.js";
import {commandDevice, showOrder} from "./commands.js";
import {Frames} from "./frames.js";
import {Plot} from "./plot.js";
import {Recording} from "./recording.js";
import {ageOf, eventItem} from "./words.js";

const weighingTypes = ["WEIGHT_MEASURED", "WEIGHT_CHANGED", "WEIGHING_MISSED"];
const maxWeighings = 20;

const dialog = byId("detail");
let allowed = false;
// view is replaced when the device or channel changes, so that a late answer for the old one is ignored.
let view = null;

// allowDetail says whether the visitor may look.
export function allowDetail(mayLook) {
  if (allowed === mayLook) return;
  allowed = mayLook;
  followPlace();
}

function followPlace() {
  const device = allowed ? placeOf("device") : "";
  const channel = placeOf("channel");
  if (!device) {
    view = null;
    dialog.close();
  } else if (device !== view?.device || channel !== view.channel) {
    open(device, channel);
  }
}

function open(device, channel) {
  if (!dialog.open) dialog.showModal();
  if (device !== view?.device) commandDevice(device);
  view = {device, channel, after: 0, paused: false, weighings: [], frames: new Frames(), recording: new Recording(), plot: new Plot(byId("plot"))};
  for (const id of ["detail-reading", "detail-problems", "detail-facts", "plot-title", "weigher", "weighings", "frames"]) byId(id).replaceChildren();
  setText(byId("detail-name"), device);
  setText(byId("pause"), "Pause");
  showState("Asking…", "quiet", "");
  look();
}

const look = poll(500, async () => {
  const asked = view;
  if (!asked) return;
  let line;
  try {
    line = await callText("watch", {query: {device: asked.device, channel: asked.channel, after: asked.after}});
  } catch (error) {
    if (asked === view) showFailure(error);
    return;
  }
  if (asked !== view) return;
  const trace = JSON.parse(line);
  keep(trace, line);
  showDevice(trace.device);
  showChannel(trace);
  if (!view.paused) showCurve(trace);
});

function keep(trace, line) {
  view.after = trace.next;
  view.answeredAt = Date.now();
  view.plot.add(trace);
  view.frames.add(trace.frames);
  if (trace.times.length) view.recording.add(line);
  const weighings = trace.events.filter(event => weighingTypes.includes(event.type));
  view.weighings = [...weighings.reverse(), ...view.weighings].slice(0, maxWeighings);
}

function showState(state, tone, reason) {
  setText(byId("detail-state"), state);
  setTone(byId("detail-state"), tone);
  setProse(byId("detail-reason"), reason);
  setTone(byId("detail-reason"), tone);
}

function showFailure(error) {
  const since = view.answeredAt ? ` What is here is from ${clock(view.answeredAt)}.` : "";
  if (error instanceof Refusal) showState("Not live", "quiet", sentence(error.message));
  else showState("No answer", "bad", `The agent does not answer.${since}`);
  byId("detail-reading").classList.add("quiet");
}

function showDevice(device) {
  const isCurrent = device.connected && device.level !== "quiet";
  showState(sentence(device.state), device.level, reasonOf(device));
  setText(byId("detail-reading"), device.reading || "No value yet");
  byId("detail-reading").classList.toggle("quiet", !isCurrent);
  showOrder(device.order ?? "");
  setList(byId("detail-problems"), device.problems ?? [], problem => problem.text, problemCard);
  const facts = [
    ...device.others ?? [],
    device.order && `order ${device.order}`,
    isCurrent ? `${rate(device.rate)} samples/s` : `last sample: ${ageOf(device)}`,
    device.errors && plural(device.errors, "error"),
    device.link && `${device.link.protocol} on ${device.link.port}`,
    device.link?.serial && `serial number ${device.link.serial}`,
  ];
  setList(byId("detail-facts"), facts.filter(Boolean), fact => fact, fact => make("bdi", "", fact));
}

function showChannel({device, channel, unit}) {
  const channels = Object.keys(device.values ?? {});
  setText(byId("plot-title"), unit ? `${channel}, in ${unit}` : channel);
  setList(byId("channel"), channels, name => name, name => Object.assign(make("option", "", name), {value: name}));
  if (document.activeElement !== byId("channel")) byId("channel").value = channel;
  byId("channel").hidden = channels.length < 2;
  byId("download").disabled = view.recording.isEmpty;
}

function showCurve({weigher}) {
  view.plot.draw();
  view.frames.draw(byId("frames"));
  setProse(byId("weigher"), weigher ? `${weigher.text} A green bar marks the rest that it chose.` : "");
  setList(byId("weighings"), view.weighings, JSON.stringify, event => eventItem(event));
}

onMove(followPlace);
// The second click of a double click on a device's name lands somewhere in here, and must not act.
dialog.addEventListener("click", event => {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}, {capture: true});
// The address follows when the user closes the dialog.
dialog.addEventListener("close", () => {
  if (view && !dialog.open) leave({device: "", channel: ""});
});
byId("close").addEventListener("click", () => dialog.close());
byId("channel").addEventListener("change", event => amend({channel: event.target.value}));
byId("download").addEventListener("click", () => view.recording.save(view.device));
byId("pause").addEventListener("click", () => {
  view.paused = !view.paused;
  setText(byId("pause"), view.paused ? "Resume" : "Pause");
});
