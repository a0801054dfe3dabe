// Typed helpers for finding elements and for calling the server.

/**
 * Returns the first element that matches `selector`. Throws if there is none, or if it has another type.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
export function queryOne(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
export function queryAll(selector) {
  return Array.from(document.querySelectorAll(selector));
}

/**
 * Returns the event's target or its nearest ancestor that matches `selector`.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export function closest(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/**
 * Sends `body` as JSON. If the server refuses it, the promise rejects with the server's error message.
 * @param {string} url
 * @param {object} body
 */
export async function post(url, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  const result = await response.json();
  if (!result.ok) throw new Error(result.error);
}
