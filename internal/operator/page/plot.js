// Plots of rates and counts over time, as SVG.

import { clock, el, span, svg } from './dom.js';

const height = 104, left = 44, right = 8, top = 16, bottom = 18;
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

// roundUp gives 1, 2 or 5 times a power of ten.
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 5, 10].find(step => step * power >= n) * power;
}

// plot takes series of {name, points}, whose points are {from, to, value} with times in ms. A point without
// a length is a stem, and where no point covers a time there is a gap. Marks are {time, label}.
export function plot({ title, series, marks, since, until, width }) {
  const peak = Math.max(0, ...series.flatMap(s => s.points.map(p => p.value))), most = roundUp(peak || 1);
  const x = time => Math.round(left + (width - left - right) * Math.min(1, Math.max(0, time - since) / (until - since)));
  const y = value => Math.round(height - bottom - (height - top - bottom) * value / most);
  const text = (atX, atY, anchor, content) => svg('text', { x: atX, y: atY, 'text-anchor': anchor }, content);
  const path = points => points.map(({ from, to, value }, i) => from === to ? `M${x(to)} ${y(0)}V${Math.min(y(value), y(0) - 3)}`
    : `${i > 0 && from - points[i - 1].to < (to - from) / 2 ? 'L' : 'M'}${x(from)} ${y(value)}H${Math.max(x(to), x(from) + 1)}`).join('');
  const apart = marks.filter((mark, i) => i === marks.length - 1 || x(marks[i + 1].time) - x(mark.time) > 56);
  return el('figure', null,
    el('figcaption', null, el('strong', null, title), span('quiet', `peak ${compact.format(peak)}`),
      series.length > 1 && series.map((s, i) => span('quiet', svg('svg', { width: 26, height: 8 }, svg('path', { class: `series-${i}`, d: 'M0 4H22' })), s.name))),
    svg('svg', { viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': `${title}, from ${clock(since)} to ${clock(until)}` },
      [0, most / 2, most].map(value => [svg('path', { class: 'grid', d: `M${left} ${y(value)}H${width - right}` }), text(left - 6, y(value) + 4, 'end', compact.format(value))]),
      [['start', since], ['middle', (since + until) / 2], ['end', until]].map(([anchor, time]) => text(x(time), height - 3, anchor, clock(time))),
      svg('path', { class: 'moment', d: marks.map(mark => `M${x(mark.time)} ${top - 4}V${y(0)}`).join('') }),
      apart.map(mark => text(x(mark.time), 9, x(mark.time) > width - 40 ? 'end' : 'middle', mark.label)),
      series.map((s, i) => svg('path', { class: `series-${i}`, d: path(s.points) }))));
}
