// Any channel as a chart, over a span that ends now or one that was dragged out.

import {byId, make, setText} from "../common/dom.js";
import {addressWith, go, placeOf} from "../common/place.js";
import {count} from "../common/words.js";
import {ask, deviceName, deviceOf, followForm, link, showRecords, stamp, withUnit, zone} from "./parts.js";
import {timePlot} from "./plots.js";

const minute = 60 * 1000;
const day = 24 * 60 * minute;
const spans = {"15 min": 15 * minute, "Hour": 60 * minute, "Day": day, "Week": 7 * day, "Month": 31 * day, "Year": 366 * day};

const columns = [
  {name: "Channel", cell: channelLink},
  {name: "Device", cell: deviceName},
  {name: "Latest", kind: "number", cell: channel => withUnit(channel.value, channel.unit)},
  {name: "At", cell: channel => stamp(channel.time)},
];

function channelLink(channel) {
  const anchor = link(channel.channel, {view: "charts", find: placeOf("find"), span: placeOf("span"), ...deviceOf(channel), channel: channel.channel});
  anchor.addEventListener("click", () => scrollTo(0, 0));
  return anchor;
}

// spanOf gives the span that the address asks for, in milliseconds since 1970. Only one that ends now has a name.
function spanOf() {
  const [from, to] = [placeOf("from"), placeOf("to")].map(Date.parse);
  if (from < to) return {from, to};
  const name = Object.hasOwn(spans, placeOf("span")) ? placeOf("span") : "Day";
  return {name, from: Date.now() - spans[name], to: Date.now()};
}

const isoSpan = ({from, to}) => ({from: new Date(from).toISOString(), to: new Date(to).toISOString()});

export async function loadCharts() {
  const chosen = Object.fromEntries(["site", "gateway", "device", "channel"].map(name => [name, placeOf(name)]));
  const span = spanOf();
  const [{channels, more}, curve] = await Promise.all([
    ask("channels", {find: placeOf("find")}),
    chosen.channel && ask("curve", {...chosen, ...isoSpan(span), zone}),
  ]);
  return () => {
    showRecords(byId("channels"), columns, channels);
    if (channels.length) setText(byId("channels-listed"), more ? `The first ${count(channels.length)}. Add a word to find others.` : "");
    else setText(byId("channels-listed"), "The history has no such channel.");
    byId("chart").hidden = !curve;
    if (curve) showCurve(chosen, span, curve);
  };
}

function choice(name, changes, isCurrent = false) {
  const anchor = make("a", "", name);
  anchor.href = addressWith(changes);
  if (isCurrent) anchor.ariaCurrent = "true";
  return anchor;
}

// movesFrom gives the spans that are one step away. A touch screen has no other way to them.
function movesFrom({from, to}) {
  const length = to - from;
  const around = wanted => ({from: from + (length - wanted) / 2, to: to - (length - wanted) / 2});
  return {
    "Earlier": {from: from - length / 2, to: to - length / 2},
    "Later": {from: from + length / 2, to: to + length / 2},
    "Zoom in": around(Math.max(length / 3, minute)),
    "Zoom out": around(length * 3),
  };
}

function showCurve(chosen, span, {step, points, zone: curveZone}) {
  setText(byId("chart-name"), `${deviceName(chosen)} ${chosen.channel}`);
  byId("spans").replaceChildren(...Object.keys(spans).map(name => choice(name, {span: name, from: "", to: ""}, name === span.name)));
  byId("moves").replaceChildren(...Object.entries(movesFrom(span)).map(([name, moved]) => choice(name, {span: "", ...isoSpan(moved)})));
  const zoom = dragged => go({span: "", ...isoSpan(dragged)});
  const units = [...new Set(points.map(point => point.unit))];
  byId("curves").replaceChildren(...units.flatMap(unit => {
    const own = points.filter(point => point.unit === unit);
    const level = timePlot(own, {span, unit, zoom, keys: ["max", "mean", "min"]});
    const amounts = ["consumption", "inflow", "outflow"].filter(key => own.some(point => key in point));
    return amounts.length ? [level, timePlot(own, {span, unit: `${unit} per ${step}`, zoom, keys: amounts})] : [level];
  }));
  const inZone = curveZone === zone ? "" : ` in ${curveZone}`;
  setText(byId("chart-note"), points.length ? `A point for each ${step}${inZone}. Drag the mouse across the chart to zoom in.` : "Nothing is stored for this span.");
}

followForm(byId("channels-form"));
