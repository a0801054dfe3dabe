// Makes a part of the page match a newer copy of it, changing as little as possible, so that
// scrolling, focus, open folds and half-typed text all stay.

const THE_READERS_OWN = "dialog, video, input, textarea, select";

/**
 * What tells a node from its siblings.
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
 * @param {{ keepsRows: boolean }} how With `keepsRows`, rows are updated, but none comes, goes or moves.
 */
export function morph(shown, fresh, how) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches(THE_READERS_OWN)) return;
  copyAttributes(shown, fresh);

  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of Array.from(shown.childNodes).reverse()) {
    const alike = spare.get(keyOf(child)) ?? [];
    alike.push(child);
    spare.set(keyOf(child), alike);
  }
  const hasRows = (/** @type {Node} */ node) => node instanceof Element && node.matches("[data-row], :has([data-row])");
  const wanted = Array.from(fresh.childNodes, (child) => {
    const match = spare.get(keyOf(child))?.pop();
    if (match) morph(match, child, how);
    return match ?? child;
  });
  const gone = Array.from(spare.values()).flat();
  if (how.keepsRows && [...wanted, ...gone].some(hasRows)) return;

  for (const child of gone) child.remove();
  let next = shown.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
  }
}
