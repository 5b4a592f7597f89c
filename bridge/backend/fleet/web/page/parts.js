// What the views share: links, forms that mirror the address, questions to the history, and tables.

import {Refusal, callText} from "../common/api.js";
import {byId, make, setProse, setText} from "../common/dom.js";
import {go, onMove, placeOf} from "../common/place.js";
import {sentence} from "../common/words.js";

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

// link leads to a place that has only the given values.
export function link(text, place) {
  const anchor = make("a", "", text);
  anchor.href = `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
  return anchor;
}

export const deviceOf = ({site, gateway, device}) => ({site, gateway, device});

export const deviceName = ({site, gateway, device}) => `${site}/${gateway}/${device}`;

const fieldsOf = form => [...form.elements].filter(field => field.name);

// followForm puts a form's fields in the address when it is sent.
export function followForm(form) {
  form.addEventListener("submit", event => {
    event.preventDefault();
    go(Object.fromEntries(fieldsOf(form).map(field => [field.name, field.value.trim()])));
  });
}

export function fillForms(section) {
  for (const field of [...section.querySelectorAll("form")].flatMap(fieldsOf)) field.value = placeOf(field.name);
  for (const search of section.querySelectorAll(".search")) {
    const given = fieldsOf(search.querySelector("form")).filter(field => field.value).map(field => field.value);
    setText(search.firstElementChild, given.length ? `Search: ${given.join(", ")}` : "Search");
  }
}

// A form would fill a phone's screen, so there it is folded away until it is wanted.
const isPhone = matchMedia("(max-width: 680px)");

function foldForms() {
  for (const search of document.querySelectorAll(".search")) search.open = !isPhone.matches;
}

isPhone.addEventListener("change", foldForms);
onMove(foldForms);
foldForms();

// queryOf gives what the address has for a form's fields.
export const queryOf = form => ({zone, ...Object.fromEntries(fieldsOf(form).map(field => [field.name, placeOf(field.name)]))});

const weights = new Set(["net", "gross", "tare", "weight", "total", "min", "max", "value", "target", "from", "to", "t1", "t2", "giveaway"]);
// These are weights among an order's limits, and counts in a histogram's bins.
const limits = new Set(["under", "over"]);

// ask gives the history's answer. Weights come as text, as a number would lose the zeros of 12.300.
export async function ask(path, query) {
  function keepDigits(key, value, context) {
    const isWeight = weights.has(key) || (limits.has(key) && !("count" in this));
    return typeof value === "number" && isWeight ? context?.source ?? String(value) : value;
  }
  return JSON.parse(await callText(path, {query, patience: 20000}), keepDigits);
}

export function showFailure(error) {
  setProse(byId("failure"), error instanceof Refusal ? sentence(error.message) : "The server does not answer.");
  byId("failure").hidden = false;
}

export const withUnit = (value, unit) => value === undefined ? "" : `${value} ${unit ?? ""}`.trim();

// localTime is as a datetime-local field takes it, with seconds.
export const localTime = time => new Date(time).toLocaleString("sv").replace(" ", "T");

export const stamp = time => time ? localTime(time).replace("T", " ") : "";

// A column is {name, cell, kind}: its heading, the function that gives a record's text or node, and a class.
// showRecords leaves out the columns in which no record has anything.
export function showRecords(table, allColumns, records, caption = "") {
  const columns = allColumns.filter(column => records.some(record => column.cell(record)));
  const cell = (column, record) => {
    const content = column.cell(record);
    const node = make("td", column.kind, ...content ? [content] : []);
    node.dataset.name = column.name;
    return node;
  };
  table.replaceChildren();
  if (!records.length) return;
  if (caption) table.append(make("caption", "", caption));
  table.append(
    make("thead", "", make("tr", "", ...columns.map(column => make("th", column.kind, column.name)))),
    make("tbody", "", ...records.map(record => make("tr", "", ...columns.map(column => cell(column, record))))));
}
