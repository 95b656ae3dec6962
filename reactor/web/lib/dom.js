// Builds elements and updates them in place. Strings only ever become text nodes.

const SVG_TAGS = new Set(["svg", "path", "circle"]);
const SET_LAST = ["value", "checked"];
const given = new WeakMap();
const unfilled = new Map();

/** `h("a.chip", {href}, "text")`. A `key` names an element across redraws; `vars` are CSS variables. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const child of nodes(children)) element.append(child);
  assign(element, props);
  return element;
}

/** For large content that never changes: `build` is called only when `key` is new in its place. */
export function once(selector, key, build) {
  const element = h(selector, { key: `${document.documentElement.lang} ${key}` });
  unfilled.set(element, build);
  return element;
}

/** Makes `parent` hold `children`, while focus, selection, scrolling and open details stay as they are. */
export function draw(parent, ...children) {
  patch(parent, children);
  for (const [element, build] of unfilled) if (element.isConnected) patch(element, [build()]);
  unfilled.clear();
}

function patch(parent, children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.childNodes]) {
    if (keyOf(old) === undefined) continue;
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let cursor = parent.firstChild;
  for (const node of wanted) {
    const old = keyOf(node) === undefined ? cursor : keyed.get(keyOf(node));
    if (old?.nodeName === node.nodeName && keyOf(old) === keyOf(node)) {
      if (old === cursor) cursor = cursor.nextSibling;
      else parent.insertBefore(old, cursor);
      update(old, node);
    } else if (cursor && keyOf(cursor) === undefined && keyOf(node) === undefined) {
      cursor.replaceWith(node);
      cursor = node.nextSibling;
    } else {
      parent.insertBefore(node, cursor);
    }
  }
  while (cursor) {
    const gone = cursor;
    cursor = cursor.nextSibling;
    gone.remove();
  }
}

const keyOf = (node) => given.get(node)?.key;

// What is left out still takes a place, so that its coming and going does not shift its siblings.
function nodes(children) {
  return children.flat(Infinity).map((child) => {
    if (child instanceof Node) return child;
    return document.createTextNode(child === false || child == null ? "" : child);
  });
}

function update(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  if (!unfilled.has(node)) patch(old, [...node.childNodes]);
  assign(old, given.get(node));
}

function assign(element, props) {
  const before = given.get(element) ?? {};
  given.set(element, props);
  for (const name of new Set([...Object.keys(before), ...Object.keys(props)])) {
    const value = props[name];
    if (value === before[name] || name === "key" || SET_LAST.includes(name)) continue;
    if (name.startsWith("on")) element[name] = value ?? null;
    else if (name === "vars") setVariables(element, value ?? {});
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  const typing = element.matches("input:focus:not([type=checkbox], [type=radio]), textarea:focus");
  for (const name of SET_LAST) {
    if (name in props && !typing && element[name] !== props[name]) element[name] = props[name];
  }
}

function setVariables(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, value);
}
