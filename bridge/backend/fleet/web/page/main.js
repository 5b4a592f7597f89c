// Keeps the overview fresh, and shows the view that the address names.

import {call, poll} from "../common/api.js";
import {byId, setText} from "../common/dom.js";
import {onMove, placeOf, restoreScroll} from "../common/place.js";
import {asVisitor, startSession} from "../common/session.js";
import {clock} from "../common/words.js";
import {loadCharts} from "./charts.js";
import {showGateways} from "./gateways.js";
import {loadOrders} from "./orders.js";
import {showOverview, showVerdict} from "./overview.js";
import {fillForms, link, showFailure, zone} from "./parts.js";
import {loadTickets} from "./tickets.js";
import {loadWeighings} from "./weighings.js";

// A view's load fetches what the address asks for, and gives the function that shows it.
// The gateways need none, as they are kept fresh with the overview.
const views = {
  gateways: {title: "Gateways", load: async () => () => {}},
  weighings: {title: "Weighings", load: loadWeighings},
  orders: {title: "Orders", load: loadOrders},
  tickets: {title: "Tickets", load: loadTickets},
  charts: {title: "Charts", load: loadCharts},
};

const currentView = () => Object.hasOwn(views, placeOf("view")) ? placeOf("view") : "gateways";

// lastAnswer is the browser's time of the newest overview.
let lastAnswer = null;
// moves counts the calls of showView, so that a slow answer cannot replace a later one.
let moves = 0;

const refresh = poll(3000, async () => {
  let overview;
  try {
    overview = await asVisitor(() => call("overview"));
    if (overview && currentView() === "gateways") showGateways(await call("gateways"));
  } catch {
    return showLost();
  }
  const wasHidden = byId("main").hidden;
  byId("lost").hidden = true;
  byId("main").classList.remove("stale");
  byId("main").hidden = !overview;
  if (!overview) return showVerdict("Sign in", "quiet");
  lastAnswer = Date.now();
  showOverview(overview);
  if (wasHidden) await showView();
});

function showLost() {
  showVerdict("No answer", "bad");
  setText(byId("lost-since"), `The server does not answer.${lastAnswer ? ` What is below is from ${clock(lastAnswer)}.` : ""}`);
  byId("lost").hidden = false;
  byId("main").classList.add("stale");
}

async function showView() {
  const move = ++moves;
  const name = currentView();
  const section = byId(`view-${name}`);
  byId("views").replaceChildren(...Object.keys(views).map(tab));
  for (const other of document.querySelectorAll(".view")) other.hidden = other !== section;
  fillForms(section);
  section.ariaBusy = "true";
  const show = await views[name].load().catch(error => () => failView(section, error));
  if (move !== moves) return;
  section.ariaBusy = "false";
  byId("failure").hidden = true;
  show();
  restoreScroll();
}

function tab(name) {
  const anchor = link(views[name].title, {view: name});
  if (name === currentView()) anchor.ariaCurrent = "page";
  return anchor;
}

// failView takes the old results away, which would pass for those of the new question.
function failView(section, error) {
  for (const result of section.querySelectorAll(".records, p.foot, .foot p, #order, #curves")) result.replaceChildren();
  for (const button of section.querySelectorAll(".foot button")) button.hidden = true;
  showFailure(error);
}

setText(byId("zone"), zone);
startSession(refresh);
onMove(() => {
  if (!byId("main").hidden) showView();
  refresh();
});
