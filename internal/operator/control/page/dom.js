// Helpers that build the page. Strings only ever become text nodes, so a device cannot add markup.

export const byId = id => document.getElementById(id);

export function el(tag, properties, ...children) {
  const { style, ...rest } = properties ?? {};
  const element = Object.assign(document.createElement(tag), rest);
  Object.assign(element.style, style);
  element.append(...present(children));
  return element;
}

const present = children => children.flat(Infinity).filter(child => child !== false && child != null);

// fill leaves an element alone if nothing in it would change, which keeps focus and selections.
export function fill(id, ...children) {
  const target = byId(id), fresh = target.cloneNode();
  fresh.append(...present(children));
  if (fresh.isEqualNode(target)) return;
  const scrolled = target.querySelector('.scroll')?.scrollTop ?? 0;
  target.replaceChildren(...fresh.childNodes);
  target.querySelector('.scroll')?.scrollTo(0, scrolled);
}

export const span = (className, ...children) => el('span', { className }, ...children);

// A heading that begins with > is that of a column of numbers.
export function table(headings, rows) {
  const cell = tag => (content, i) => el(tag, { className: headings[i].startsWith('>') ? 'number' : '' }, content);
  return el('div', { className: 'scroll' }, el('table', null,
    el('tr', null, headings.map(heading => heading.replace('>', '')).map(cell('th'))),
    rows.map(row => el('tr', null, row.map(cell('td'))))));
}

export const count = n => n.toLocaleString('en');
export const clock = time => new Date(time).toLocaleTimeString('en-GB');

export function duration(seconds) {
  const [scale, unit] = seconds >= 1 ? [1, 's'] : seconds >= 1e-3 ? [1e3, 'ms'] : [1e6, 'µs'];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

export async function get(route, query = {}) {
  const response = await fetch(`api/v1/${route}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(30000) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
