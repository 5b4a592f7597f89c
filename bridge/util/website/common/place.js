// Where the user is: the values in the address's fragment, and how far down the page. Both
// outlast a reload, and the browser's Back button undoes each `go`.

const scrollKey = "weighbridge-scroll";

const fragment = () => new URLSearchParams(location.hash.slice(1));

export const placeOf = name => fragment().get(name) ?? "";

// addressWith gives the present address with some values changed. An empty one is left out.
export function addressWith(changes) {
  const values = fragment();
  for (const [name, value] of Object.entries(changes)) {
    if (value) values.set(name, value);
    else values.delete(name);
  }
  return values.size ? `#${values}` : location.pathname;
}

// onMove calls listener after go, amend and leave, and when the user moves through the history.
export const onMove = listener => addEventListener("popstate", listener);

export function go(changes) {
  history.pushState({entered: true}, "", addressWith(changes));
  dispatchEvent(new Event("popstate"));
}

// amend is go with no new step in the history.
export function amend(changes) {
  history.replaceState(history.state, "", addressWith(changes));
  dispatchEvent(new Event("popstate"));
}

// leave undoes go. For someone who came by a link there is nothing to go back to, so it makes the changes.
export function leave(changes) {
  if (history.state?.entered) history.back();
  else amend(changes);
}

// restoreScroll is to be called whenever the page has its content. It acts once after each reload.
export function restoreScroll() {
  const top = sessionStorage.getItem(scrollKey);
  sessionStorage.removeItem(scrollKey);
  if (top !== null) scrollTo(0, Number(top));
}

history.scrollRestoration = "manual";
addEventListener("pagehide", () => sessionStorage.setItem(scrollKey, scrollY));
