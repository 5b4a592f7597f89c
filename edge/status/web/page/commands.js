// An operator's buttons for the open device, and what came of each command.

import {Refusal, call} from "../common/api.js";
import {byId, setProse, setText, setTone} from "../common/dom.js";
import {askToSignIn} from "../common/session.js";
import {sentence} from "../common/words.js";

// Buttons that have just appeared stay off for this many milliseconds: a click that comes sooner
// was aimed at what was there before.
const reactionTime = 800;

const statusWords = {done: "done", rejected: "refused", expired: "too late, so it was not sent", unknown: "sent, but not confirmed"};

const controls = byId("controls");
// outcomes has each device's last command: {text, tone, pending}.
const outcomes = new Map();
let device = "";
let runningOrder = "";
let settled = false;
let settling;

export function allowCommands(visitor) {
  if (visitor.canoperate && controls.hidden) holdBack();
  controls.hidden = !visitor.canoperate;
  byId("no-controls").hidden = visitor.canoperate;
  byId("sign-in").hidden = !visitor.cansignin || Boolean(visitor.user);
  setProse(byId("why-not"), whyNot(visitor));
}

function whyNot(visitor) {
  if (visitor.user) return `${visitor.user} may only look, so there are no commands.`;
  if (visitor.cansignin) return "Tare, zero and orders need an operator.";
  return "Tare, zero and orders need an operator: set `http.password_file` in the config.";
}

// commandDevice has the buttons act on another device.
export function commandDevice(id) {
  device = id;
  runningOrder = "";
  byId("order").value = "";
  holdBack();
}

export function showOrder(order) {
  runningOrder = order;
  show();
}

function holdBack() {
  settled = false;
  clearTimeout(settling);
  settling = setTimeout(() => {
    settled = true;
    show();
  }, reactionTime);
  show();
}

function show() {
  const outcome = outcomes.get(device) ?? {text: ""};
  controls.disabled = !settled || Boolean(outcome.pending);
  byId("complete-order").disabled = !runningOrder;
  setText(byId("complete-order"), runningOrder ? `Complete ${runningOrder}` : "Complete");
  setProse(byId("outcome"), outcome.text);
  setTone(byId("outcome"), outcome.tone);
}

function tell(id, outcome) {
  outcomes.set(id, outcome);
  show();
}

async function send(...words) {
  const target = device;
  const name = sentence([words[0].replace("-", " "), ...words.slice(1)].join(" "));
  tell(target, {text: `${name}: waiting for the device…`, tone: "quiet", pending: true});
  try {
    const result = await call("commands", {method: "POST", body: {device: target, words}, patience: 60000});
    tell(target, {text: `${name}: ${describe(result)}`, tone: result.status === "done" ? "good" : "bad"});
  } catch (error) {
    const why = error instanceof Refusal ? error.message : "no answer. It may have run: see the recent events.";
    tell(target, {text: `${name}: ${why}`, tone: "bad"});
  }
}

function describe({status, reason, details}) {
  return [statusWords[status], reason, details].filter(Boolean).map((part, i) => i ? sentence(part) : part).join(". ");
}

function completeOrder() {
  const typed = byId("order").value.trim();
  if (typed && typed !== runningOrder) {
    tell(device, {text: `Not sent: the running order is ${runningOrder}, not ${typed}. Clear the field to complete it.`, tone: "bad"});
    return;
  }
  send("complete-order", runningOrder);
}

controls.addEventListener("click", event => {
  if (event.target.dataset.word) send(event.target.dataset.word);
  else if (event.target.id === "complete-order") completeOrder();
});
byId("commands").addEventListener("submit", event => {
  event.preventDefault();
  send("start-order", byId("order").value.trim());
  byId("order").value = "";
});
byId("sign-in").addEventListener("click", () => askToSignIn());
