// The list of gateways. Each line opens to tell all that its gateway last reported.

import {byId, make, problemCard, setList, setProse, setText, setTone, withCode} from "../common/dom.js";
import {amend, placeOf} from "../common/place.js";
import {clock, count, duration, plural, reasonOf, sentence, size} from "../common/words.js";
import {link} from "./parts.js";

const pageLength = 100;

const states = {
  silent: ["Silent", "bad"], alarm: ["Alarm", "bad"], problem: ["Problem", "bad"], backlog: ["Backlog", "warn"],
  devices: ["Devices", "warn"], config: ["Config", "warn"], unknown: ["Unknown", "quiet"], ok: ["OK", "good"],
};

const configs = {local: ["Own file", "quiet"], intended: ["As pushed", "good"], pending: ["Push waits", "warn"], refused: ["Push refused", "bad"]};

const nameOf = ({site, gateway}) => `${site}/${gateway}`;

let list = {gateways: []};
let shown = pageLength;

export function showGateways(fresh = list) {
  list = fresh;
  const words = placeOf("find").toLowerCase().split(/\s+/);
  const found = list.gateways.filter(gateway => {
    const text = [nameOf(gateway), gateway.state, gateway.health?.version, configs[gateway.config][0]].join(" ").toLowerCase();
    return words.every(word => text.includes(word));
  });
  if (document.activeElement !== byId("find-gateway")) byId("find-gateway").value = placeOf("find");
  setList(byId("gateways"), found.slice(0, shown), nameOf, makeLine, updateLine);
  byId("more-gateways").hidden = found.length <= shown;
  const listed = Math.min(found.length, shown);
  const part = listed < list.gateways.length ? `${count(listed)} of ` : "";
  setText(byId("gateways-listed"), list.gateways.length ? part + plural(list.gateways.length, "gateway") : "None has reported yet. Each does so every 30 s.");
}

function makeLine(gateway) {
  const cell = (name, kind = "") => {
    const node = make("span", kind);
    node.dataset.name = name;
    return node;
  };
  const line = make("details", "",
    make("summary", "gateway-line", make("span", "name", nameOf(gateway)), make("span", "state toned"),
      cell("Heard"), cell("Version"), cell("Backlog", "number"), cell("Devices", "number"), cell("Config", "toned"), make("span", "reason quiet")),
    make("div", "about stack"));
  line.addEventListener("toggle", () => showGateways());
  return line;
}

function updateLine(line, gateway) {
  const [, state, heard, version, backlog, devices, config, reason] = line.firstChild.children;
  const {health} = gateway;
  line.classList.toggle("outdated", ["silent", "unknown"].includes(gateway.state));
  for (const [node, [text, tone]] of [[state, states[gateway.state]], [config, configs[gateway.config]]]) {
    setText(node, text);
    setTone(node, tone);
  }
  setText(heard, health ? `${duration(Math.max(new Date(list.time) - new Date(gateway.lastheard), 0) / 1000)} ago` : "never");
  setText(version, health?.version ?? "");
  setText(backlog, health ? count(health.backlog) : "");
  setText(devices, health ? `${count(health.connected)} of ${count(health.devices)}` : "");
  setProse(reason, gateway.state === "alarm" || gateway.state === "devices" ? gateway.reason : sentence(gateway.reason ?? ""));
  // It is rebuilt only for a new report, so that its text can be selected.
  if (line.open && line.reported !== String(gateway.lastheard)) {
    line.reported = String(gateway.lastheard);
    line.lastChild.replaceChildren(...health ? report(gateway) : [], links(gateway));
  }
}

function report({health, lastheard}) {
  const {standing = [], trouble = []} = health;
  // A device whose state is an alarm is among the alarms already, unless an older agent sent none.
  const devices = trouble.filter(device => !standing.some(alarm => alarm.device === device.device && alarm.state === device.state));
  const unnamed = [
    standing.length && health.alarms > standing.length && plural(health.alarms - standing.length, "more alarm"),
    health.troubled > trouble.length && `${plural(health.troubled - trouble.length, "more device")} in trouble`,
  ].filter(Boolean);
  const facts = [
    `As reported at ${clock(lastheard)}`,
    health.alarms && plural(health.alarms, "alarm"),
    health.troubled && `${plural(health.troubled, "device")} in trouble`,
    `up ${duration(health.uptimeseconds)}`,
    `buffer ${size(health.bufferbytes)} of ${size(health.bufferlimit)}`,
    health.config?.digest && `pushed settings ${health.config.name} (${health.config.digest})`,
  ];
  return [
    make("p", "quiet", facts.filter(Boolean).join(" · ")),
    ...health.problems.map(problemCard),
    make("ol", "log plain", ...[...standing, ...devices].map(troubleItem)),
    ...unnamed.length ? [make("p", "quiet", `And ${unnamed.join(" and ")}. The gateway's own page has them.`)] : [],
  ];
}

const troubleItem = trouble =>
  make("li", "", make("b", "", trouble.device), `: ${trouble.state}. `, make("span", "quiet", ...withCode(reasonOf(trouble))));

function links({site, gateway}) {
  return make("div", "bar",
    link("Weighings", {view: "weighings", site, gateway}),
    link("Orders", {view: "orders", site, gateway}),
    link("Charts", {view: "charts", find: `${site}/${gateway}/`}));
}

byId("find-gateway").addEventListener("input", event => {
  amend({find: event.target.value});
  showGateways();
});
byId("more-gateways").addEventListener("click", () => {
  shown += pageLength;
  showGateways();
});
