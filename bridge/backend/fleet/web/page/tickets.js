// Truck tickets: two weighings with the same label, and the load between them.

import {byId, make, setText} from "../common/dom.js";
import {count, plural} from "../common/words.js";
import {ask, followForm, link, localTime, queryOf, showRecords, stamp, withUnit} from "./parts.js";

const form = byId("tickets-form");

const weighingCell = (weighing, unit) =>
  weighing && make("span", "", withUnit(weighing.weight, unit), make("span", "quiet", ` at ${stamp(weighing.time)}, ${weighing.device}`));

const columnsFor = labelName => [
  {name: "Truck", cell: ({label, site}) => link(label, {view: "weighings", site, label: `${labelName}:${label}`})},
  {name: "Site", cell: ticket => ticket.site},
  {name: "Net", kind: "number", cell: ticket => withUnit(ticket.net, ticket.unit)},
  {name: "Goods", cell: ticket => ticket.direction},
  {name: "First", kind: "own-line", cell: ticket => weighingCell(ticket.first, ticket.unit)},
  {name: "Second", kind: "own-line", cell: ticket => weighingCell(ticket.second, ticket.unit)},
  {name: "Doubt", cell: ticket => ticket.doubtful && make("span", "toned warn", "a weighing is missing")},
];

export async function loadTickets() {
  const query = {...queryOf(form), limit: 200};
  query.label ||= "plate";
  if (!query.from) {
    const day = new Date(query.to || Date.now());
    day.setDate(day.getDate() - 1);
    query.from = `${localTime(day).slice(0, 10)}T00:00`;
    form.elements.from.value = query.from;
  }
  const {tickets, ticketcount, unpaired, unpairedcount} = await ask("tickets", query);
  return () => {
    showRecords(byId("tickets"), columnsFor(query.label), tickets);
    showRecords(byId("unpaired"), columnsFor(query.label), unpaired, "Weighed once: still in the yard, or left unweighed");
    const none = `No weighing in this span has the label “${query.label}”.`;
    setText(byId("tickets-listed"), ticketcount || unpairedcount ? `${listed(tickets, ticketcount, "ticket")} since ${stamp(query.from).slice(0, -3)}` : none);
    setText(byId("unpaired-listed"), unpairedcount ? listed(unpaired, unpairedcount, "weighing") : "");
  };
}

const listed = (shown, total, noun) => (shown.length < total ? `The latest ${count(shown.length)} of ` : "") + plural(total, noun);

followForm(form);
