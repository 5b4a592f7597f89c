// Requests to the server, and the user's token.

const tokenKey = "weighbridge-authorization";

export class Refusal extends Error {
  constructor(status, text) {
    super(text.trim());
    this.status = status;
  }
}

// request gives the server's response. It throws a Refusal if the server says no.
export async function request(path, {method = "GET", query = {}, body, patience = 8000} = {}) {
  const headers = {};
  if (hasToken()) headers.Authorization = localStorage.getItem(tokenKey);
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`,
    {method, headers, body: body && JSON.stringify(body), signal: AbortSignal.timeout(patience)});
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}

export const callText = async (path, options) => (await request(path, options)).text();

export const call = async (path, options) => JSON.parse(await callText(path, options));

export const hasToken = () => localStorage.getItem(tokenKey) !== null;

export const forgetToken = () => localStorage.removeItem(tokenKey);

export async function signIn(user, password) {
  const session = await call("session", {method: "POST", body: {user, password}});
  localStorage.setItem(tokenKey, session.authorization);
}

export function signOut() {
  const ending = callText("session", {method: "DELETE"});
  forgetToken();
  return ending;
}

// poll runs step again and again, one at a time, and only while the page can be seen.
// The function that it returns has the next one run at once.
export function poll(interval, step) {
  let wake = () => {};
  let hurried = false;
  const hurry = () => {
    hurried = true;
    wake();
  };
  const pause = () => new Promise(resolve => {
    wake = resolve;
    setTimeout(resolve, interval);
  });
  document.addEventListener("visibilitychange", hurry);
  queueMicrotask(async () => {
    for (;;) {
      hurried = false;
      if (!document.hidden) await step().catch(console.error);
      if (!hurried) await pause();
    }
  });
  return hurry;
}
