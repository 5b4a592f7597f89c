// The latest orders, or one order with its statistics and its histogram.

import {byId, make, setText} from "../common/dom.js";
import {count} from "../common/words.js";
import {ask, deviceName, deviceOf, followForm, link, queryOf, showRecords, stamp, withUnit} from "./parts.js";
import {histogram} from "./plots.js";

const form = byId("orders-form");

const limitsOf = ({limits, unit}) => limits && withUnit(`${limits.under ?? "…"} to ${limits.over ?? "…"}`, unit);

const termColumns = [
  {name: "Started", cell: run => stamp(run.started)},
  {name: "Target", kind: "number", cell: run => withUnit(run.target, run.unit)},
  {name: "Limits", cell: limitsOf},
];

const listColumns = [
  {name: "Order", cell: ({order, site}) => link(order, {view: "orders", order, site})},
  {name: "Device", cell: deviceName},
  ...termColumns,
];

const reported = (name, cell) => ({name, kind: "number", cell: ({report}) => report && cell(report)});
const countOf = number => number === undefined ? "" : count(number);

const runColumns = [
  {name: "Device", cell: run => link(deviceName(run), {view: "orders", order: run.order, ...deviceOf(run)})},
  ...termColumns,
  {name: "Completed", cell: run => stamp(run.completed) || "not yet"},
  reported("Count", report => count(report.count)),
  reported("Missed", report => countOf(report.missed)),
  reported("Give-away", report => withUnit(report.giveaway, report.unit)),
  reported("Below T1", report => countOf(report.belowt1)),
  reported("Below T2", report => countOf(report.belowt2)),
];

export async function loadOrders() {
  const {order, ...filter} = queryOf(form);
  if (order) {
    const answer = await ask("order", {order, ...filter});
    return () => showOrder(answer, filter);
  }
  const answer = await ask("orders", filter);
  return () => showList(answer);
}

function showList({runs, more}) {
  byId("order").replaceChildren();
  showRecords(byId("runs"), listColumns, runs);
  if (runs.length) setText(byId("runs-listed"), more ? `The latest ${count(runs.length)} starts` : "");
  else setText(byId("runs-listed"), "No order was started.");
}

function showOrder({order, runs, units}, filter) {
  const weighings = link("Its weighings", {...filter, zone: "", view: "weighings", order});
  byId("order").replaceChildren(make("div", "bar", make("h2", "plain", `Order ${order}`), weighings), ...units.flatMap(distribution));
  showRecords(byId("runs"), runColumns, runs, "As its gateways report it");
  setText(byId("runs-listed"), units.length ? "" : "The history has no weighing of this order.");
}

function distribution(weights) {
  const {unit, bins} = weights;
  // A mean is worth one more place than the scale shows.
  const places = (weights.min.split(".")[1]?.length ?? 0) + 1;
  const sumOf = key => bins.reduce((sum, bin) => sum + bin[key], 0);
  const isChecked = weights.terms?.limits || sumOf("under") || sumOf("over");
  const figures = {
    "Weighings": count(weights.count),
    "Total": withUnit(weights.total, unit),
    "Mean": withUnit(weights.mean?.toFixed(places), unit),
    "Standard deviation": withUnit(weights.stddev?.toFixed(places), unit),
    "Lightest": withUnit(weights.min, unit),
    "Heaviest": withUnit(weights.max, unit),
    "Under": isChecked && count(sumOf("under")),
    "Over": isChecked && count(sumOf("over")),
  };
  const figure = ([name, text]) => make("div", "", make("dt", "", name), make("dd", "", text));
  const mixed = make("p", "quiet", "Its runs have different targets or limits, so none is drawn. Choose a device or a span.");
  return [make("dl", "figures", ...Object.entries(figures).filter(([, text]) => text).map(figure)), histogram(weights), ...weights.mixedterms ? [mixed] : []];
}

followForm(form);
