// What needs a person across the fleet: the verdict, the backend's problems, alarms, dead letters and holes.

import {byId, make, problemCard, setList, setProse, setText, setTone, withCode} from "../common/dom.js";
import {clock, count, plural, reasonOf} from "../common/words.js";
import {deviceName, link} from "./parts.js";

export function showVerdict(text, tone) {
  setText(byId("verdict"), text);
  setTone(byId("verdict"), tone);
  byId("verdict").hidden = false;
  document.title = `${text} · Weighbridge fleet`;
}

export function showOverview(overview) {
  showVerdict(...verdictOn(overview));
  setList(byId("problems"), overview.problems, problem => problem.text, problemCard);
  showAlarms(overview);
  showDeadLetters(overview.deadletters);
  showHoles(overview.verification);
}

function verdictOn({gateways, troubled, unknown, alarms, problems, deadletters, verification}) {
  const grave = [
    alarms && plural(alarms, "alarm"),
    troubled && `${plural(troubled, "gateway")} in trouble`,
    problems.length && plural(problems.length, "problem"),
  ].filter(Boolean);
  if (grave.length) return [grave.join(", "), "bad"];
  if (deadletters?.some(queue => queue.messages)) return ["Dead letters wait", "warn"];
  if (verification?.missing || verification?.reused) return ["The history has holes", "warn"];
  if (unknown) return [`Waiting for ${plural(unknown, "gateway")}`, "quiet"];
  return gateways ? ["All is well", "good"] : ["No gateway yet", "quiet"];
}

const item = (heading, text) => make("li", "", make("div", "", ...heading), make("p", "quiet", ...withCode(text)));

function showAlarms({time, alarms, standing}) {
  const alarmItem = alarm => make("li", "",
    make("div", "", link(deviceName(alarm), {view: "charts", find: `${deviceName(alarm)}/`}), " ", make("b", "bad", alarm.state)), make("p", "quiet"));
  const update = (node, alarm) => setText(node.lastChild, reasonOf(alarm, (new Date(time) - new Date(alarm.lastheard)) / 1000));
  setList(byId("alarms"), standing, alarm => deviceName(alarm) + alarm.state, alarmItem, update);
  const unnamed = alarms - standing.length;
  if (!alarms) setText(byId("alarms-note"), "None.");
  else setText(byId("alarms-note"), unnamed > 0 ? `And ${count(unnamed)} more. Open a gateway for its own.` : "");
}

function showDeadLetters(queues) {
  const waiting = (queues ?? []).filter(queue => queue.messages);
  setList(byId("dead"), waiting, JSON.stringify, ({queue, messages}) =>
    item([make("b", "warn", plural(messages, "message")), ` in ${queue}`], `\`weighbridge-backend dead list --queue ${queue}\``));
  if (!queues) setText(byId("dead-note"), "RabbitMQ cannot be asked.");
  else setText(byId("dead-note"), waiting.length ? "" : `None in ${queues.map(each => each.queue).join(", ")}.`);
}

function showHoles(verification) {
  if (!verification) return setText(byId("holes-note"), "Not checked yet.");
  const {time, missing, dropped, reused, gaps, reuses} = verification;
  setList(byId("holes"), [...reuses, ...gaps], JSON.stringify, holeItem);
  const found = [missing && `${count(missing)} missing`, dropped && `${count(dropped)} dropped`, reused && `${count(reused)} numbered twice`];
  const advice = missing || reused ? " `weighbridge-backend history verify` says what to do." : "";
  setProse(byId("holes-note"), `${found.filter(Boolean).join(", ") || "None"} in the last 30 days, as of ${clock(time)}.${advice}`);
}

function holeItem(hole) {
  const messages = plural(hole.last - hole.first + 1, "message");
  const where = `${hole.source.slice(1)}/${hole.device}, ${hole.exchange.replace("weighbridge.", "")}`;
  if (hole.time) return item([make("b", "bad", `${messages} numbered twice`)], `${where}, from ${clock(hole.time)}`);
  const heading = hole.reason ? make("b", "warn", `${messages} dropped: ${hole.reason}`) : make("b", "bad", `${messages} missing`);
  return item([heading], `${where}, before ${clock(hole.before)}`);
}
