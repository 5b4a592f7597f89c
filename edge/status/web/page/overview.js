// The whole gateway: problems and alarms, the path from the devices to RabbitMQ, and the latest events.

import {byId, make, problemCard, setList, setText, setTone} from "../common/dom.js";
import {count, duration, plural, rate, reasonOf, sentence, size} from "../common/words.js";
import {deviceLink, eventItem} from "./words.js";

const maxAlarmCards = 3;

const say = (id, text) => setText(byId(id), text);

export function showVerdict(text, tone) {
  say("verdict", text);
  setTone(byId("verdict"), tone);
  byId("verdict").hidden = false;
  document.title = `${text} · ${byId("name").textContent}`;
}

export function showOverview(report) {
  say("name", `${report.site} / ${report.gateway}`);
  say("about", `${report.site} / ${report.gateway} · Weighbridge ${report.version} · up ${duration(report.uptimeseconds)}`);
  showVerdict(...verdictOn(report));
  showAlarms(report);
  setList(byId("problems"), report.problems, problem => problem.text + problem.nextstep, problemCard);
  showInput(report);
  showBuffer(report);
  showUplink(report);
  setList(byId("events"), report.events, JSON.stringify, namedEventItem);
  setList(byId("invalid"), report.invalid, JSON.stringify, namedEventItem);
}

function verdictOn({problems, alarms, troubled}) {
  const grave = [alarms && plural(alarms, "alarm"), problems.length && plural(problems.length, "problem")].filter(Boolean);
  if (grave.length) return [grave.join(", "), "bad"];
  if (troubled) return [`${plural(troubled, "device")} in trouble`, "warn"];
  return ["All is well", "good"];
}

function showAlarms({alarms, standing}) {
  const keyOf = alarm => alarm.device + alarm.state;
  const partsOf = alarm => [make("strong", "", deviceLink(alarm.device), `: ${alarm.state}`), make("p")];
  const update = (node, alarm) => setText(node.lastChild, reasonOf(alarm));
  setList(byId("alarms"), standing.slice(0, maxAlarmCards), keyOf, alarm => make("div", "card problem", ...partsOf(alarm)), update);
  setList(byId("other-alarms"), standing.slice(maxAlarmCards), keyOf, alarm => make("li", "", ...partsOf(alarm)), update);
  byId("more-alarms").hidden = alarms <= maxAlarmCards;
  say("alarms-counted", `And ${plural(alarms - maxAlarmCards, "more alarm")}`);
  say("alarms-unnamed", alarms > standing.length ? `And ${count(alarms - standing.length)} more, which are among the devices below.` : "");
}

function showInput({connected, troubled, input, trend}) {
  say("connected", count(connected));
  say("connected-of", `of ${count(input.devices)} connected`);
  say("ways-in", `${rate(trend.samples)} samples/s${troubled ? ` · ${count(troubled)} in trouble` : ""}`);
  setTone(byId("stage-devices"), inputTone(input.devices, connected, troubled));
  say("rate-in", rate(trend.stored));
}

function inputTone(devices, connected, troubled) {
  if (!devices) return "";
  if (!connected) return "bad";
  return troubled ? "warn" : "good";
}

function showBuffer({buffer, trend}) {
  const share = buffer.capacity > 0 ? Math.min(buffer.messagebytes / buffer.capacity, 1) : 1;
  const behind = trend.oldestseconds >= 5;
  let forecast = behind ? "holding steady" : "keeping up";
  if (trend.fullseconds !== undefined) forecast = `full in ${duration(trend.fullseconds)}`;
  if (trend.drainedseconds !== undefined) forecast = `drained in ${duration(trend.drainedseconds)}`;
  say("backlog", count(buffer.count));
  say("backlog-age", behind ? `waiting, oldest ${duration(trend.oldestseconds)}` : "waiting");
  say("forecast", `${size(buffer.messagebytes)} of ${size(buffer.capacity)} · ${forecast}`);
  byId("used").style.width = `${share * 100}%`;
  if (share > 0.9 || buffer.problems?.length) setTone(byId("stage-buffer"), "bad");
  else setTone(byId("stage-buffer"), behind ? "warn" : "good");
}

function showUplink({uplink, trend, time}) {
  const up = uplink.state === "up";
  const quiet = (new Date(time) - new Date(uplink.lastconfirm)) / 1000;
  say("uplink", sentence(uplink.state));
  if (up) say("uplink-note", "to RabbitMQ");
  else say("uplink-note", quiet >= 0 ? `last confirm ${duration(quiet)} ago` : "");
  say("uplink-url", uplink.url.replace(/\/\/.*@/, "//"));
  say("rate-out", rate(trend.confirmed));
  if (up) setTone(byId("stage-uplink"), uplink.problems?.length ? "warn" : "good");
  else setTone(byId("stage-uplink"), "bad");
}

function namedEventItem(event) {
  return eventItem(event, event.device === "_gateway" ? "Gateway" : deviceLink(event.device), " ");
}
