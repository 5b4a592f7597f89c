// Asks the agent for its report, and hands it to the parts of the page.

import {call, poll} from "../common/api.js";
import {byId, setText} from "../common/dom.js";
import {onMove, restoreScroll} from "../common/place.js";
import {asVisitor, startSession} from "../common/session.js";
import {clock} from "../common/words.js";
import {allowCommands} from "./commands.js";
import {allowDetail} from "./detail.js";
import {deviceQuery, showDevices} from "./devices.js";
import {showOverview, showVerdict} from "./overview.js";

// last is the newest report, with the browser's time of its arrival.
let last = null;

const refresh = poll(1000, async () => {
  let report;
  try {
    report = await asVisitor(() => call("status", {query: deviceQuery()}));
  } catch {
    return showLost();
  }
  byId("lost").hidden = true;
  byId("main").classList.remove("stale");
  byId("main").hidden = !report;
  allowDetail(report !== null);
  allowCommands(report?.visitor ?? {});
  if (!report) return showVerdict("Sign in", "quiet");
  last = {report, at: Date.now()};
  showOverview(report);
  showDevices(report);
  restoreScroll();
});

function showLost() {
  showVerdict("No answer", "bad");
  setText(byId("lost-since"), last ? `The agent does not answer. What is below is from ${clock(last.at)}.` : "The agent does not answer.");
  byId("lost").hidden = false;
  byId("main").classList.add("stale");
  if (last) showDevices(last.report, (Date.now() - last.at) / 1000);
}

startSession(refresh);
onMove(refresh);
