// Weighings, to search and to export.

import {request} from "../common/api.js";
import {byId, download, make, setText} from "../common/dom.js";
import {onMove} from "../common/place.js";
import {plural} from "../common/words.js";
import {ask, deviceName, followForm, link, queryOf, showFailure, showRecords, stamp, withUnit} from "./parts.js";

const pageLength = 100;
const exportPatience = 10 * 60 * 1000;

const form = byId("weighings-form");

const columns = [
  {name: "Time", cell: weighing => stamp(weighing.time)},
  {name: "Net", kind: "number", cell: weighing => withUnit(weighing.net, weighing.unit)},
  {name: "Check", cell: ({check}) => check && make("span", `toned ${check === "in" ? "good" : "bad"}`, check)},
  {name: "Device", cell: deviceName},
  {name: "Order", cell: ({order, site}) => order && link(order, {view: "orders", order, site})},
  {name: "Labels", cell: ({labels = {}}) => Object.entries(labels).map(([name, value]) => `${name}: ${value}`).join(", ")},
  {name: "Doubts", cell: weighing => doubtsOf(weighing) && make("span", "toned warn", doubtsOf(weighing))},
];

function doubtsOf({doubts = [], timequality, orderunconfirmed}) {
  return [...doubts, timequality && `time ${timequality}`, orderunconfirmed && "order unconfirmed"].filter(Boolean).join(", ");
}

// current is the search on show: its query, its weighings so far, how many are wanted, and its next cursor.
let current = null;

export async function loadWeighings() {
  const query = queryOf(form);
  const page = await ask("weighings/search", query);
  return () => show({query, wanted: pageLength, ...page});
}

// show goes on searching until it has the weighings that are wanted, as one answer looks at only so many.
function show(search) {
  current = search;
  const searching = search.more && search.weighings.length < search.wanted;
  const listed = plural(search.weighings.length, "weighing");
  showRecords(byId("weighings"), columns, search.weighings);
  byId("more-weighings").hidden = searching || !search.more;
  if (searching) {
    setText(byId("weighings-listed"), `${listed} so far. Searching further back…`);
    extend(search).catch(showFailure);
  } else {
    setText(byId("weighings-listed"), search.more ? `The latest ${listed}` : listed);
  }
}

async function extend(search) {
  const page = await ask("weighings/search", {...search.query, cursor: search.next, limit: search.wanted - search.weighings.length});
  if (current === search) show({...search, ...page, weighings: [...search.weighings, ...page.weighings]});
}

async function exportFile() {
  const response = await request("weighings.csv", {query: {...queryOf(form), locale: navigator.language}, patience: exportPatience});
  download("weighings.csv", [await response.blob()]);
}

byId("more-weighings").addEventListener("click", () => show({...current, wanted: current.wanted + pageLength}));

byId("export").addEventListener("click", async ({target}) => {
  // The file is of what the form says, so the table must be too.
  form.requestSubmit();
  target.disabled = true;
  await exportFile().catch(showFailure);
  target.disabled = false;
});

onMove(() => {
  current = null;
});

followForm(form);
