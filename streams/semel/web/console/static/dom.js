// Build elements, and bring a page up to date in place so that focus, selection and typing survive.
// Text only ever becomes text nodes: nothing here parses markup.

const SVG = new Set(["svg", "g", "rect", "title"]);
const PROPERTIES = ["onclick", "onchange", "oninput", "onsubmit", "checked", "indeterminate"];
const KEY = Symbol(); // not a plain property, because a form has one for each of its fields

/** `h("p.note", {title}, "text", child)`. Children and attributes that are false or null are left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const [attribute, value] of Object.entries(attributes)) {
    if (attribute === "key") node[KEY] = value;
    else if (PROPERTIES.includes(attribute)) node[attribute] = value;
    else if (present(value)) node.setAttribute(attribute, value === true ? "" : value);
  }
  node.append(...nodes(children));
  return node;
}

/** An element is kept if it has the same tag and `key` as a new one. */
export function patch(parent, ...children) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const pairs = nodes(children).map((fresh) => [spare.get(identity(fresh))?.shift(), fresh]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const [old, fresh] of pairs) {
    if (old) update(old, fresh);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? fresh, next);
  }
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of PROPERTIES) if (old[name] !== fresh[name]) old[name] = fresh[name];
  patch(old, [...fresh.childNodes]);
}

const present = (value) => value !== false && value !== null && value !== undefined;
const identity = (node) => `${node.nodeName} ${node[KEY] ?? ""} ${node.classList?.[0] ?? ""}`;
const nodes = (children) =>
  children.flat(Infinity).filter(present).map((child) => (child instanceof Node ? child : new Text(child)));
