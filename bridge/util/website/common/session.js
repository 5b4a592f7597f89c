// Who is looking: the sign-in form, and the name and button in the page's #visitor.

import {Refusal, forgetToken, hasToken, signIn, signOut} from "./api.js";
import {byId, make, setText} from "./dom.js";

const sessionEnded = "You were signed out. That happens when the server restarts, after 12 hours, and when your password changes.";

function element(tag, id, properties = {}) {
  return Object.assign(make(tag), {id}, properties);
}

const name = element("span", "signed-in", {className: "quiet"});
const account = element("button", "account", {type: "button", hidden: true});
const why = element("p", "login-why");
const user = element("input", "user", {autocomplete: "username", autocapitalize: "none", required: true});
const password = element("input", "password", {type: "password", autocomplete: "current-password", required: true});
const cancel = element("button", "login-cancel", {type: "button", textContent: "Cancel"});
const refusal = element("p", "refusal", {className: "bad", role: "alert"});
const form = make("form", "", make("h2", "plain", "Sign in"), why, make("label", "", "User", user), make("label", "", "Password", password),
  make("div", "bar", make("button", "primary", "Sign in"), cancel), refusal);
const dialog = element("dialog", "login", {className: "card"});

// visitor is as the server's /api/session gives it.
let visitor = {};
// changes counts sign-ins and sign-outs, so that an answer from before one is not taken for a lost session.
let changes = 0;
let toldOfEnd = false;

// askToSignIn brings the form to the front.
export function askToSignIn(reason = "") {
  dialog.close();
  setText(why, reason);
  setText(refusal, "");
  dialog.showModal();
}

// asVisitor makes a request whose answer has `visitor`, and shows who that is. It gives null if
// the visitor has to sign in first, and throws if the server does not answer.
export async function asVisitor(request) {
  const before = changes;
  const answer = await request().catch(error => {
    if (error instanceof Refusal && error.status === 401) return null;
    throw error;
  });
  if (before === changes) show(answer?.visitor ?? {});
  return answer;
}

function show(who) {
  visitor = who;
  const ended = hasToken() && !who.user;
  const isNews = ended && !toldOfEnd && who.cansignin;
  if (!dialog.open && (isNews || !who.canread)) askToSignIn(ended ? sessionEnded : "");
  toldOfEnd = ended;
  cancel.hidden = !who.canread;
  account.hidden = !who.canread || !who.cansignin;
  setText(account, who.user ? "Sign out" : "Sign in");
  setText(name, who.user ?? "");
}

// startSession calls changed after each sign-in and sign-out.
export function startSession(changed) {
  const done = () => {
    changes++;
    changed();
  };
  byId("visitor").append(name, account);
  dialog.append(form);
  document.body.append(dialog);
  cancel.addEventListener("click", () => {
    forgetToken();
    dialog.close();
  });
  account.addEventListener("click", () => {
    if (!visitor.user) return askToSignIn();
    signOut().finally(done);
  });
  form.addEventListener("submit", async event => {
    event.preventDefault();
    try {
      await signIn(user.value.trim(), password.value);
      dialog.close();
      done();
    } catch (error) {
      setText(refusal, error instanceof Refusal ? error.message : "The server does not answer.");
    }
    password.value = "";
  });
}
