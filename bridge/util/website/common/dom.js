// Text reaches the page only as text nodes, so a device's words can never become markup.

export const byId = id => document.getElementById(id);

// visible spells out control and format characters, which could hide text or turn it round.
export const visible = text => String(text).replace(/[\p{Cc}\p{Cf}]/gu, char => `\\u${char.codePointAt(0).toString(16).padStart(4, "0")}`);

export function make(tag, className = "", ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.map(child => child instanceof Node ? child : visible(child)));
  return node;
}

// withCode gives the children for a text in which `backticks` mark what to type.
export const withCode = text => text.split(/`([^`]+)`/).map((part, i) => i % 2 ? make("code", "", part) : visible(part));

// problemCard has the problem's first sentence as its heading.
export function problemCard({text, nextstep}) {
  const [heading, ...rest] = text.split(/(?<=\.) (?=[A-Z])/);
  return make("div", "card problem",
    make("strong", "", ...withCode(heading)), make("p", "", ...withCode(rest.join(" "))), make("p", "next", ...withCode(nextstep)));
}

// setText leaves unchanged text alone, so that it can stay selected.
export function setText(node, text) {
  if (node.textContent !== visible(text)) node.textContent = visible(text);
}

// setProse is setText for a text that may hold `backticks`.
export function setProse(node, text) {
  if (node.prose !== text) node.replaceChildren(...withCode(text));
  node.prose = text;
}

export function setTone(node, tone) {
  for (const each of ["good", "warn", "bad", "quiet"]) node.classList.toggle(each, each === tone);
}

// setList gives a parent one child for each item. Children are kept by key, and with them focus and selection.
export function setList(parent, items, keyOf, create, update = () => {}) {
  const old = new Map([...parent.children].map(child => [child.listKey, child]));
  const children = items.map(item => {
    const key = keyOf(item);
    const child = old.get(key) ?? create(item);
    old.delete(key);
    child.listKey = key;
    update(child, item);
    return child;
  });
  const kept = new Set(children);
  for (const child of [...parent.children]) {
    if (!kept.has(child)) child.remove();
  }
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

// download has the browser save the parts as one file.
export function download(name, parts) {
  const link = make("a");
  link.href = URL.createObjectURL(new Blob(parts, {type: "application/octet-stream"}));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
