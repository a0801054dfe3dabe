// Updates a part of the page to match a newer copy of it. It changes as few nodes as possible, so that
// the scroll position, the focus, expanded sections and half-typed text are all kept.

// These elements hold the user's own state, so they are never updated.
const STATEFUL_ELEMENTS = "dialog, video, input, textarea, select";

/**
 * Returns the key by which a node is matched with its newer copy. State classes (`is-…`) are not part of it.
 * @param {Node} node
 */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.id} ${node.getAttribute("data-row") ?? ""} ${node.classList.item(0)?.replace(/^is-.*/, "") ?? ""}`;
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function copyAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 * @param {{ keepsRows: boolean }} options With `keepsRows`, rows are updated but not added, removed or moved.
 */
export function morph(shown, fresh, options) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches(STATEFUL_ELEMENTS)) return;
  copyAttributes(shown, fresh);

  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map();
  for (const child of Array.from(shown.childNodes).reverse()) {
    const sameKey = unmatched.get(keyOf(child)) ?? [];
    sameKey.push(child);
    unmatched.set(keyOf(child), sameKey);
  }
  const hasRows = (/** @type {Node} */ node) => node instanceof Element && node.matches("[data-row], :has([data-row])");
  const children = Array.from(fresh.childNodes, (child) => {
    const match = unmatched.get(keyOf(child))?.pop();
    if (match) morph(match, child, options);
    return match ?? child;
  });
  const removed = Array.from(unmatched.values()).flat();
  if (options.keepsRows && [...children, ...removed].some(hasRows)) return;

  for (const child of removed) child.remove();
  let next = shown.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
  }
}
