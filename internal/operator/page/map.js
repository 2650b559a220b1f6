// The map: a link for each switch, over a drawing of the cables.

import { addressOf, byId, clock, count, counted, el, fill, listed, nodeLink, percent, span, svg } from './dom.js';
import { labelled, layOut, namesFit } from './layout.js';

const map = byId('map'), names = byId('names'), highestListed = 3;
const signs = { gone: '✕', error: '‼', warning: '!', notice: 'i', congested: '≈' };

// A measure's value is undefined for a switch that has not been measured.
const measures = {
  load: { value: sw => sw.load, text: count, unit: 'routes on its busiest cable', fromMedian: true },
  traffic: { value: sw => sw.traffic?.load, text: percent, unit: 'of the rate on its busiest cable', most: 1 },
  errors: { value: sw => sw.traffic && (sw.errors ?? 0), text: count, unit: 'errors counted', scale: Math.log1p },
};

let fabric = { rows: [] }, switches = new Map(), tiles = new Map(), shape, wired, namesChosen, current;
const marks = { chosen: [], neighbours: [], path: [], pathTone: 'ok' };

export function setMap(answer, traffic, routed) {
  const polled = new Map(traffic.switches.map(sw => [sw.guid, sw]));
  fabric = answer;
  switches = new Map(answer.rows.flat().map(sw => [sw.guid, { ...sw, load: routed && !sw.missing_since ? sw.load : undefined, traffic: polled.get(sw.guid) }]));
  draw();
}

export function mark(changes) { Object.assign(marks, changes); highlight(); }

// arrange makes the tiles anew only if some would move, so the keyboard keeps its place.
function arrange() {
  const width = map.clientWidth - 30, rows = labelled(fabric.rows);
  names.checked = namesChosen ?? namesFit(rows, width);
  const wanted = JSON.stringify([map.offsetWidth, names.checked, rows]), hadFocus = map.contains(document.activeElement);
  if (wanted === shape) return;
  shape = wanted;
  tiles = new Map();
  const tile = ({ guid }, text, style) => tiles.set(guid, el('a', { href: addressOf({ node: guid }), tabIndex: -1, guid, style }, text)).get(guid);
  const layout = layOut(rows, tile, width, names.checked);
  wired = layout.wired;
  byId('tiles').replaceChildren(...layout.rows);
  map.className = wired ? 'wired' : '';
  map.dataset.switches = tiles.size;
  makeCurrent(tiles.get(current?.guid) ?? map.querySelector('a'));
  if (hadFocus) current?.focus();
}

const signOf = sw => sw.missing_since ? 'gone' : sw.severity ?? (sw.traffic?.congested ? 'congested' : '');

function describe(sw) {
  if (sw.missing_since) return `gone since ${clock(sw.missing_since)}`;
  const figures = Object.entries(measures).map(([name, m]) => m.value(sw) === undefined ? `${name} not measured` : `${m.text(m.value(sw))} ${m.unit}`);
  return [sw.severity, sw.traffic?.congested && counted(sw.traffic.congested, 'congested port'), ...figures].filter(Boolean).join('; ');
}

function draw() {
  arrange();
  const m = measures[document.querySelector('[name=colour]:checked').value], scale = m.scale ?? (n => n);
  const ranked = [...switches.values()].filter(sw => m.value(sw) !== undefined).sort((a, b) => m.value(b) - m.value(a));
  // An evenly loaded fabric stays pale, so that hot spots and faults stand out.
  const [highest, median] = [ranked[0], ranked[ranked.length >> 1]].map(sw => sw ? m.value(sw) : 0);
  const least = m.fromMedian ? median : 0, most = m.most ?? Math.max(highest, Math.round(1.3 * least));
  for (const [guid, tile] of tiles) {
    const sw = switches.get(guid), value = m.value(sw), sign = signOf(sw);
    tile.className = `tile ${sign} ${value === undefined ? 'unmeasured' : ''}`;
    tile.ariaLabel = `${sw.name}: ${describe(sw)}`;
    if (sign) tile.dataset.sign = signs[sign];
    else delete tile.dataset.sign;
    tile.style.setProperty('--share', percent(scale(Math.max(0, (value ?? 0) - least)) / (scale(most - least) || 1)));
  }
  const top = ranked.slice(0, highestListed).filter(sw => m.value(sw) > least);
  fill('legend',
    ranked.length ? span('', least > 0 && 'up to ', m.text(least), span('ramp'), `${m.text(most)} ${m.unit}`) : el('strong', null, 'Not measured.'),
    Object.entries(signs).map(([name, sign]) => span('', span(`sign ${name}`, sign), name)),
    span('whole', fabric.rows.length > 1 && 'Hosts hang off the bottom row. ',
      top.length > 0 && ['Highest: ', listed(top.map(sw => [nodeLink(sw), ` ${m.text(m.value(sw))}`]))]));
  highlight();
}

const centre = tile => (({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 }))(tile.getBoundingClientRect());

function highlight() {
  const marked = new Set([...marks.chosen, ...marks.path]), origin = byId('tiles').getBoundingClientRect();
  for (const [guid, tile] of tiles) tile.classList.toggle('marked', marked.has(guid));
  const hub = map.querySelector('.ring') && centre(map.querySelector('.ring'));
  // A cable leaves a tile by the edge that faces its far end.
  const anchor = (tile, far) => {
    const at = centre(tile);
    if (!hub) return { x: at.x, y: at.y + (wired ? (centre(far).y > at.y + 1 ? 0.5 : -0.5) * tile.offsetHeight : 0) };
    const inwards = tile.offsetWidth / 2 / Math.hypot(at.x - hub.x, at.y - hub.y);
    return { x: at.x + (hub.x - at.x) * inwards, y: at.y + (hub.y - at.y) * inwards };
  };
  const xy = ({ x, y }) => `${Math.round(x - origin.x)} ${Math.round(y - origin.y)}`;
  const wires = (name, pairs, opacity = 1) => svg('path', { class: name, opacity, d: pairs.map(pair => pair.map(guid => tiles.get(guid))).filter(([a, b]) => a && b).map(([from, to]) => {
    const a = anchor(from, to), b = anchor(to, from), bow = !hub && a.y === b.y ? Math.min(40, 14 + Math.abs(a.x - b.x) / 6) : 0;
    return `M${xy(a)}Q${xy({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 - bow })} ${xy(b)}`;
  }).join('') });
  // Lines would hide the names in a block.
  const links = wired ? fabric.links ?? [] : [], drawn = wired || !names.checked;
  fill('wires', drawn && [
    wires('cable', links, Math.max(0.15, Math.min(0.7, 6 / Math.sqrt(links.length)))),
    wires('near', marks.neighbours.map(guid => [marks.chosen[0], guid]), wired ? 0.7 : 0.3),
    wires('faulty', fabric.faulty ?? []),
    wires(`path ${marks.pathTone}`, marks.path.slice(1).map((guid, i) => [marks.path[i], guid])),
  ]);
}

// The map is one stop for Tab, and the arrow keys move within it.
function makeCurrent(tile) {
  if (current) current.tabIndex = -1;
  current = tile;
  if (current) current.tabIndex = 0;
}

function nearest(down) {
  const from = centre(current), cost = at => down * (at.y - from.y) < 4 ? Infinity : 100 * Math.abs(at.y - from.y) + Math.abs(at.x - from.x);
  return [...tiles.values()].map(tile => [cost(centre(tile)), tile]).reduce((a, b) => b[0] < a[0] ? b : a, [Infinity])[1];
}

map.onkeydown = event => {
  const all = [...map.querySelectorAll('a')], at = all.indexOf(event.target), move = {
    ArrowLeft: () => all[at - 1], ArrowRight: () => all[at + 1], ArrowUp: () => nearest(-1), ArrowDown: () => nearest(1), Home: () => all[0], End: () => all.at(-1),
  }[event.key];
  if (!move || at < 0 || event.altKey) return;
  event.preventDefault();
  move()?.focus();
};

function point({ type, target: { guid } }) {
  if (!guid) return;
  if (type === 'focusin') makeCurrent(tiles.get(guid));
  fill('tip', el('strong', null, switches.get(guid).name), ` ${describe(switches.get(guid))}`);
}

for (const type of ['focusin', 'mouseover']) map.addEventListener(type, point);
for (const radio of document.getElementsByName('colour')) radio.onchange = draw;
names.onchange = () => { namesChosen = names.checked; draw(); };
addEventListener('resize', draw);
