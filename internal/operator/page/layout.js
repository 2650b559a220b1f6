// Where the map's tiles stand, and what they are called. Nothing here depends on faults or load.

import { el, span } from './dom.js';

// These are in pixels: a letter of a name, a tile with its gap, and the most that a map with names may take unasked.
const letter = 6.8, pitch = 19, tallest = 1100;
const mostInRing = 80;

// label shortens MF0;NAME:MODEL/U1 to NAME, and keeps the slot of a director's chip. The stem is what a switch may share with others.
function label(name) {
  const [, chassis, slot] = name.match(/^MF0;([^:]+):[^/]*(?:\/U1|\/(.+))?$/) ?? [];
  const text = slot ? `${chassis}/${slot}` : chassis ?? name;
  return { text, stem: slot ? `${chassis}/` : text.match(/^.*[-_ .](?=.)|^\D+(?=\d)/)?.[0] ?? '' };
}

// labelled tells switches of one name apart by the ends of their GUIDs.
export function labelled(rows) {
  const byName = Map.groupBy(rows.flat(), sw => sw.name);
  return rows.map(row => row.map(sw => ({ guid: sw.guid, ...byName.get(sw.name).length > 1 ? { text: `${sw.name} ${sw.guid.slice(-6)}`, stem: `${sw.name} ` } : label(sw.name) })));
}

const widthOf = texts => 10 + letter * Math.max(0, ...texts.map(text => text.length));
const textsOf = row => row.map(sw => sw.text);

// A ring suits a fabric in which every switch has hosts, such as a torus or a dragonfly.
function ring(row, tile) {
  const radius = Math.max(90, row.length * pitch / (2 * Math.PI)), length = widthOf(textsOf(row));
  return el('div', { className: 'ring', style: { height: `${2 * (radius + length) + 12}px` } }, row.map((sw, i) => {
    const turn = i / row.length - 0.25;
    return tile(sw, sw.text, { width: `${length}px`, transform: `translate(-50%, -50%) rotate(${turn}turn) translateX(${radius + length / 2}px) rotate(${turn > 0.25 ? 0.5 : 0}turn)` });
  }));
}

// In a line, names stand upright if they do not fit side by side.
function line(row, tile, width) {
  const upright = row.length * (widthOf(textsOf(row)) + 3) > width;
  return el('div', { className: `line ${upright ? 'upright' : ''}` }, row.map(sw => tile(sw, sw.text)));
}

const byText = new Intl.Collator('en', { numeric: true }).compare;

// groupsOf lets the tiles of a long row share the beginnings of their names, so that every name is whole.
function groupsOf(row) {
  const sorted = row.toSorted((a, b) => byText(a.text, b.text)), byStem = Map.groupBy(sorted, sw => sw.stem);
  return [...Map.groupBy(sorted, sw => byStem.get(sw.stem).length > 1 ? sw.stem : '')].map(([stem, members]) => {
    const texts = members.map(sw => sw.text.slice(stem.length));
    return { stem, members, texts, each: widthOf(texts) - 3 };
  });
}

function block(row, tile) {
  const groups = groupsOf(row), stemWidth = `${widthOf(groups.map(group => group.stem))}px`;
  return el('div', { className: 'block' }, groups.map(({ stem, members, texts, each }) => el('div', { className: 'group' },
    el('span', { className: 'stem', style: { width: stemWidth } }, stem), span('members', members.map((sw, i) => tile(sw, texts[i], { minWidth: `${each}px` }))))));
}

// namesFit says whether a map with names is small enough to be the first that is shown.
export const namesFit = (rows, width) =>
  rows.flatMap(groupsOf).reduce((sum, group) => sum + widthOf([group.stem]) + group.members.length * (group.each + 3), 0) * pitch / width < tallest;

// layOut returns the map's rows, the top one first, and whether the cables between them can be drawn.
export function layOut(rows, tile, width, named) {
  const longest = Math.max(0, ...rows.map(row => row.length));
  if (!named) return { wired: false, rows: rows.toReversed().map(row => el('div', { className: 'dots' }, row.map(sw => tile(sw, '')))) };
  if (rows.length === 1 && longest > 2 && longest <= mostInRing && width > 700) return { wired: true, rows: [ring(rows[0], tile)] };
  const wired = longest * pitch <= width;
  return { wired, rows: rows.toReversed().map(row => wired ? line(row, tile, width) : block(row, tile)) };
}
