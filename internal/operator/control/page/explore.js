// Search, trace, and the ports of the chosen node.

import { byId, count, el, fill, get, span, table } from './dom.js';
import { mark, onChoose } from './map.js';

let chosen = null, traced = null;

export const nodeLink = ({ guid }, ...label) => el('button', { className: 'link', value: guid, type: 'button' }, ...label);
const portLink = port => nodeLink(port, `${port.name} port ${port.port}`);

// latest shows an answer or its error under an element, unless a newer question has been asked.
const asked = {};
async function latest(id, question, show) {
  asked[id] = question;
  const content = await question.then(answer => () => show(answer), error => () => el('p', { className: 'error' }, error.message));
  if (asked[id] === question) fill(id, content());
}

const showNode = () => chosen && latest('node', get('node', { node: chosen }), node => {
  const isSwitch = node.type === 'switch';
  mark({ chosen: node.switch, neighbours: isSwitch ? node.ports.flatMap(port => port.peer?.guid ?? []) : [] });
  const useAs = id => el('button', { className: 'link', name: id, value: node.port_guid, type: 'button' }, `trace ${id} here`);
  return [
    el('h3', null, node.name),
    el('div', { className: 'quiet' }, `${node.type === 'ca' ? 'adapter' : node.type} · ${node.guid} · LID ${node.lid} · `, useAs('from'), ' · ', useAs('to')),
    table(['>Port', 'State', 'Leads to', '>LIDs', '>Errors'], node.ports.map(port => [
      port.port, span(port.problem ? 'warning' : port.peer ? '' : 'quiet', `${port.state} ${port.rate ?? ''}`),
      [port.peer && portLink(port.peer), port.problem && el('div', { className: 'warning' }, port.problem)],
      isSwitch && port.peer ? count(port.lids) : '', port.errors ? count(port.errors) : '',
    ])),
  ];
});

const showTrace = () => traced && latest('path', get('trace', traced), trace => {
  mark({ path: [trace.from.guid, ...trace.hops.map(hop => hop.in.guid)] });
  return [
    trace.problem ? el('p', { className: 'error' }, `No path: ${trace.problem}`)
      : el('p', { className: 'ok' }, `LID ${trace.slid} to ${trace.dlid}: SL ${trace.sl}, ${trace.gbps} Gb/s, MTU ${trace.mtu}, P_Key ${trace.pkey}`),
    table(['Leaves', 'Enters', 'Rate'], trace.hops.map(hop => [
      portLink(hop.out), portLink(hop.in), [hop.rate, hop.problem && el('div', { className: 'warning' }, hop.problem)],
    ])),
  ];
});

export const refreshExplorer = () => Promise.all([showNode(), showTrace()]);

async function choose(guid) {
  chosen = guid;
  fill('matches');
  await showNode();
  byId('node').scrollIntoView({ block: 'nearest' });
}

onChoose(choose);
document.addEventListener('click', ({ target }) => {
  const link = target.closest('.link');
  if (link?.name) byId(link.name).value = link.value;
  else if (link) choose(link.value);
});

let typing;
byId('search').oninput = ({ target: { value: text } }) => {
  clearTimeout(typing);
  typing = setTimeout(() => latest('matches', text.trim() ? get('search', { text }) : Promise.resolve(null), matches =>
    matches?.length === 0 ? el('li', { className: 'quiet' }, 'Nothing matches.')
      : matches?.map(match => el('li', null, nodeLink(match, match.name), span('quiet', `LID ${match.lid}`)))), 150);
};

byId('trace').onsubmit = event => {
  event.preventDefault();
  traced = { from: byId('from').value, to: byId('to').value };
  mark({ path: [] });
  showTrace();
};
