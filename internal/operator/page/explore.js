// Search and trace.

import { byId, clock, el, get, latest, nodeLink, portLink, span, table } from './dom.js';
import { mark } from './map.js';

export const lastSeen = match => [`gone since ${clock(match.missing_since)}; last at `, portLink(match.last_at)];

let traced = null;

export const refreshTrace = () => traced && latest('path', get('trace', traced), trace => {
  const faulty = trace.hops.filter(hop => hop.problem).length;
  mark({ path: [trace.from.guid, ...trace.hops.map(hop => hop.in.guid)], pathTone: trace.problem ? 'error' : faulty ? 'warning' : 'ok' });
  return [
    trace.problem ? el('p', { className: 'error' }, `No path: ${trace.problem}`)
      : el('p', { className: faulty ? 'warning' : 'ok' }, faulty > 0 && `A fault on ${faulty} of ${trace.hops.length} hops. `,
        `LID ${trace.slid} to ${trace.dlid}: SL ${trace.sl}, ${trace.gbps} Gb/s, MTU ${trace.mtu}, P_Key ${trace.pkey}`),
    table(['Leaves', 'Enters', 'Rate'], [
      ...trace.hops.map(hop => [[portLink(hop.out), hop.problem && el('div', { className: 'warning' }, hop.problem)], portLink(hop.in), hop.rate]),
      ...trace.stop ? [[[span('error', 'Stops at '), nodeLink(trace.stop)], '', '']] : [],
    ]),
  ];
});

byId('trace').onsubmit = event => {
  event.preventDefault();
  traced = { from: byId('from').value, to: byId('to').value };
  mark({ path: [] });
  refreshTrace();
};

export const traceButtons = guid => ['from', 'to'].map(end => [' · ', el('button', { className: 'link', name: end, value: guid }, `trace ${end} here`)]);

document.addEventListener('click', ({ target }) => {
  if (target.matches('button.link')) Object.assign(byId(target.name), { value: target.value }).focus();
});

function search() {
  const text = byId('search').value.trim();
  return latest('matches', text ? get('search', { text }) : Promise.resolve(null), matches =>
    matches?.length === 0 ? el('li', { className: 'quiet' }, 'Nothing matches.')
      : matches?.map(match => el('li', null, nodeLink(match), match.last_at ? span('whole warning', lastSeen(match)) : span('quiet', match.vport && `virtual port ${match.vport.index}, `, `LID ${match.lid}`))));
}

let typing;
byId('search').oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 150);
};
byId('search').onkeydown = async ({ key }) => {
  if (key !== 'Enter') return;
  clearTimeout(typing);
  await search();
  byId('matches').querySelector('a')?.click();
};
