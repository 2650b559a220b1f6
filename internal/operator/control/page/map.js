// The map: one tile a switch, on a canvas, so that thousands cost no more than a few.

import { byId, count, el, fill, span } from './dom.js';

const canvas = byId('map'), tip = byId('tip'), pen = canvas.getContext('2d');
const colour = name => getComputedStyle(canvas).getPropertyValue(`--${name}`);
const margin = 6, tallest = 560;

let fabric = { rows: [] }, tiles = new Map(), marks = { chosen: null, neighbours: [], path: [] };

export function setMap(map) { fabric = map; draw(); }
export function mark(changes) { Object.assign(marks, changes); draw(); }

export function onChoose(choose) {
  canvas.onclick = event => { const tile = tileAt(event); if (tile) choose(tile.guid); };
}

// layOutRing suits a fabric in which every switch has hosts, such as a torus or a dragonfly.
function layOutRing(width, row) {
  const height = Math.min(tallest, 180 + 5 * row.length), w = Math.min(row.length > 12 ? 26 : 70, 2.2 * height / row.length), h = Math.min(26, w);
  tiles = new Map(row.map((sw, i) => {
    const angle = 2 * Math.PI * i / row.length, across = Math.min(width - w, 1.7 * height);
    return [sw.guid, { ...sw, w, h, x: margin + (width + across * Math.sin(angle)) / 2, y: margin + (height - (height - h) * Math.cos(angle)) / 2 }];
  }));
  return { height: height + 2 * margin, wrapped: false };
}

// layOut gives each row one line if its tiles can be seen that way, and else a block of lines.
function layOut(width) {
  const rows = fabric.rows.toReversed(), longest = Math.max(1, ...rows.map(row => row.length));
  if (rows.length === 1 && longest > 2 && longest <= 160) return layOutRing(width, rows[0]);
  const linesAt = pitch => rows.reduce((sum, row) => sum + Math.ceil(row.length / Math.floor(width / pitch)), 0);
  let pitch = Math.min(96, width / longest);
  const wrapped = pitch < 11;
  if (wrapped) for (pitch = 22; pitch > 6 && linesAt(pitch) * pitch > tallest;) pitch--;
  const w = wrapped ? pitch - 2 : pitch - Math.max(2, pitch / 8), h = wrapped ? w : Math.min(26, 1.6 * w);
  const gap = wrapped ? 26 : Math.max(24, Math.min(110, 260 / rows.length));
  let y = margin;
  tiles = new Map();
  for (const row of rows) {
    const perLine = wrapped ? Math.floor(width / pitch) : row.length, step = wrapped ? pitch : width / row.length;
    row.forEach((sw, i) => tiles.set(sw.guid, {
      ...sw, w, h, x: margin + (i % perLine + 0.5) * step, y: y + Math.floor(i / perLine) * pitch + h / 2,
    }));
    y += (Math.ceil(row.length / perLine) - 1) * pitch + h + gap;
  }
  return { height: Math.max(40, y - gap + margin), wrapped };
}

function wires(pairs, tone, width, alpha) {
  Object.assign(pen, { strokeStyle: colour(tone), lineWidth: width, globalAlpha: alpha });
  pen.beginPath();
  for (const [a, b] of pairs.map(pair => pair.map(guid => tiles.get(guid)))) {
    if (!a || !b) continue;
    const bow = a.y === b.y && fabric.rows.length > 1 ? -Math.min(60, 14 + Math.abs(a.x - b.x) / 6) : 0;
    pen.moveTo(a.x, a.y);
    pen.quadraticCurveTo((a.x + b.x) / 2, (a.y + b.y) / 2 + bow, b.x, b.y);
  }
  pen.stroke();
  pen.globalAlpha = 1;
}

function outline(tile, grow) {
  pen.beginPath();
  pen.roundRect(tile.x - tile.w / 2 - grow, tile.y - tile.h / 2 - grow, tile.w + 2 * grow, tile.h + 2 * grow, Math.min(4, tile.w / 5) + grow);
}

function ring(tile, tone, grow) {
  outline(tile, grow);
  for (const [style, lineWidth] of [['card', 5], [tone, 2.5]]) Object.assign(pen, { strokeStyle: colour(style), lineWidth }).stroke();
}

function drawTiles(share) {
  const [low, high, text, card] = ['low', 'high', 'text', 'card'].map(colour);
  Object.assign(pen, { font: '11px system-ui, sans-serif', textAlign: 'center', textBaseline: 'middle' });
  for (const tile of tiles.values()) {
    outline(tile, 0);
    for (const [style, alpha] of [[low, 1], [high, share(tile)]]) {
      Object.assign(pen, { fillStyle: style, globalAlpha: alpha }).fill();
    }
    Object.assign(pen, { fillStyle: share(tile) > 0.5 ? card : text, globalAlpha: 1 });
    if (tile.w < 44) continue;
    const room = Math.floor(tile.w / 6.2);
    pen.fillText(tile.name.length > room ? `…${tile.name.slice(1 - room)}` : tile.name, tile.x, tile.y, tile.w - 4);
  }
}

function draw() {
  const width = canvas.clientWidth, { height, wrapped } = layOut(width - 2 * margin), byErrors = byId('by-errors').checked;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  pen.scale(devicePixelRatio, devicePixelRatio);

  const links = wrapped ? [] : fabric.links ?? [];
  wires(links, 'wire', 1, Math.max(0.12, Math.min(0.7, 6 / Math.sqrt(links.length))));
  const value = tile => byErrors ? tile.errors ?? 0 : tile.load, scale = byErrors ? Math.log1p : n => n;
  // An evenly loaded fabric stays pale, so that hot spots and faults stand out.
  const values = [...tiles.values()].map(value), highest = Math.max(0, ...values);
  const least = byErrors ? 0 : Math.min(highest, ...values), most = Math.max(highest, Math.round(1.3 * least));
  const highlight = () => {
    wires(fabric.faulty ?? [], 'warning', 2, 0.9);
    wires(marks.neighbours.map(guid => [marks.chosen, guid]), 'text', 1, wrapped ? 0.3 : 0.6);
    wires(marks.path.slice(1).map((guid, i) => [marks.path[i], guid]), 'ok', 3, 1);
  };
  if (!wrapped) highlight();
  drawTiles(tile => scale(value(tile) - least) / (scale(most - least) || 1));
  if (wrapped) highlight();
  for (const tile of tiles.values()) if (tile.severity) ring(tile, tile.severity, 2);
  for (const guid of marks.path) if (tiles.has(guid)) ring(tiles.get(guid), 'ok', 4);
  if (tiles.has(marks.chosen)) ring(tiles.get(marks.chosen), 'text', 4);

  fill('legend',
    span('', count(least), span('key ramp'), count(most), byErrors ? ' errors counted' : ' routes on its busiest cable'),
    ['error', 'warning', 'notice'].map(tone => span('', span(`key ring ${tone}`), tone)),
    fabric.rows.length > 1 && span('', 'Hosts hang off the bottom row.'));
  canvas.dataset.switches = tiles.size;
}

function tileAt({ offsetX, offsetY }) {
  return [...tiles.values()].find(tile => Math.abs(tile.x - offsetX) <= tile.w / 2 + 1 && Math.abs(tile.y - offsetY) <= tile.h / 2 + 1);
}

canvas.onmousemove = event => {
  const tile = tileAt(event);
  tip.hidden = !tile;
  canvas.style.cursor = tile ? 'pointer' : '';
  if (!tile) return;
  fill('tip', el('strong', null, tile.name), el('div', null, `${count(tile.load)} routes on its busiest cable, ${count(tile.errors ?? 0)} errors`));
  tip.style.left = `${Math.max(0, Math.min(tile.x - 20, canvas.clientWidth - 300))}px`;
  tip.style.top = `${tile.y + tile.h / 2 + 8}px`;
};
canvas.onmouseleave = () => { tip.hidden = true; };
for (const radio of document.getElementsByName('colour')) radio.onchange = draw;
matchMedia('(prefers-color-scheme: dark)').onchange = draw;
addEventListener('resize', draw);
