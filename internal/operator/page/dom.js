// Helpers that build the page. Strings only ever become text nodes, so a device cannot add markup.

export const byId = id => document.getElementById(id);

export function el(tag, properties, ...children) {
  const { style, ...rest } = properties ?? {};
  const element = Object.assign(document.createElement(tag), rest);
  Object.assign(element.style, style);
  element.append(...present(children));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const present = children => children.flat(Infinity).filter(child => child !== false && child != null);

// fill leaves an element alone if nothing in it would change, and else keeps the reader's place in it.
export function fill(id, ...children) {
  const target = byId(id), fresh = target.cloneNode(), all = (within, selector) => [...within.querySelectorAll(selector)];
  fresh.append(...present(children));
  all(fresh, 'details').forEach((details, i) => { details.open = all(target, 'details')[i]?.open; });
  if (fresh.isEqualNode(target)) return;
  const focused = document.activeElement, scrolled = all(target, '.scroll').map(box => box.scrollTop);
  const alike = () => all(target, focused.localName).filter(other => other.href === focused.href), nth = alike().indexOf(focused);
  target.replaceChildren(...fresh.childNodes);
  if (nth >= 0) (alike()[nth] ?? alike().at(-1))?.focus({ preventScroll: true });
  all(target, '.scroll').forEach((box, i) => box.scrollTo(0, scrolled[i] ?? 0));
}

export const span = (className, ...children) => el('span', { className }, ...children);
export const note = (...children) => el('p', { className: 'quiet' }, ...children);
export const listed = items => items.flatMap((item, i) => [i ? ', ' : '', item]);

// A heading that begins with > is that of a column of numbers.
export function table(headings, rows) {
  const cell = tag => (content, i) => el(tag, { className: headings[i].startsWith('>') ? 'number' : '' }, content);
  return el('div', { className: 'scroll' }, el('table', null,
    el('tr', null, headings.map(heading => heading.replace('>', '')).map(cell('th'))),
    rows.map(row => el('tr', null, row.map(cell('td'))))));
}

// A view is named in the address, so it can be passed on, and the browser's Back works.
export const addressOf = view => `#${new URLSearchParams(view)}`;
export const link = (view, ...label) => el('a', { className: 'link', href: addressOf(view) }, ...label);
export const nodeLink = ({ guid, name }) => link({ node: guid }, name);
export const portView = ({ guid, port }) => ({ port: `${guid}:${port}` });
export const portLink = port => port.port ? link(portView(port), `${port.name} port ${port.port}`) : nodeLink(port);

export const withCode = text => text.split('`').map((part, i) => i % 2 ? el('code', null, part) : part);

// Messages name a node as "name" (GUID), perhaps with a port. Here that is a link, and the GUID is not shown.
export function linked(message) {
  const parts = message.split(/"((?:[^"\\]|\\.)*)" \((0x[0-9a-f]{16})\)(?: port (\d+))?/);
  return parts.flatMap((part, i) => i % 4 === 0 ? withCode(part) : i % 4 === 1 && portLink({ name: part || parts[i + 1], guid: parts[i + 1], port: Number(parts[i + 2]) }));
}

export const count = n => n.toLocaleString('en');
export const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const percent = share => `${Math.round(100 * share)}%`;
export const words = kind => kind.replaceAll('_', ' ');

// clock leaves out the date only if it is today's.
export function clock(time) {
  const date = new Date(time), day = date.toLocaleDateString('sv');
  return `${day === new Date().toLocaleDateString('sv') ? '' : `${day} `}${date.toLocaleTimeString('en-GB')}`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's'], [1e-3, 'ms']].find(([least]) => seconds >= least) ?? [1e-6, 'µs'];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

// now is the daemon's time, to the second, since the browser's clock may be off.
let skew = 0;
export const now = () => Date.now() + skew;

export async function get(route, query = {}) {
  const response = await fetch(`api/v1/${route}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(30000) });
  skew = Date.parse(response.headers.get('Date')) + 1000 - Date.now() || 0;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// latest fills an element with what a promise gives, or its error, unless a newer one has come for it.
const awaited = {};
export async function latest(id, promise, show = content => content) {
  awaited[id] = promise;
  const content = await promise.then(answer => () => show(answer), error => () => el('p', { className: 'error' }, error.message));
  if (awaited[id] === promise) fill(id, content());
}
