// The view that the address names: a switch, a host, a link's history or a job.

import { addressOf, byId, clock, count, counted, el, get, latest, link, linked, listed, nodeLink, note, now, percent, portLink, portView, span, table, words } from './dom.js';
import { lastSeen, traceButtons } from './explore.js';
import { mark } from './map.js';
import { plot } from './plot.js';

const periods = { '1h': 1, '6h': 6, '1d': 24, '7d': 168 };
const heading = text => el('h3', null, text);
const problem = text => text && el('div', { className: 'warning' }, text);
const linkState = l => `${l.state} ${l.rate ?? ''}`;

const entryTable = entries => table(['Time', 'Seen at', 'Kind', 'What'], entries.toReversed().map(entry =>
  [span('unbroken', clock(entry.time)), portLink(entry), span('unbroken', words(entry.kind)), linked(entry.message.replace(/(?<!") \(0x[0-9a-f]{16}\)/g, ''))]));

// Each view gives its title, what the map is to mark, and its body.

async function nodeView(guid) {
  const [match] = await get('search', { text: guid });
  if (!match) throw new Error(`No node ${guid} is known.`);
  // Only the master judges hosts.
  const host = match.type === 'ca' && await hostView(match.guid).catch(() => null);
  return host || (match.last_at ? goneView(match) : portsView(await get('node', { node: match.guid })));
}

async function goneView(match) {
  const history = await get('history', { node: match.guid, limit: 50 });
  return {
    title: match.name, marks: { chosen: [match.switch], neighbours: history.links.flatMap(l => l.peer?.guid ?? []) },
    body: [el('p', { className: 'warning' }, 'It is ', lastSeen(match)), history.entries.length > 0 && entryTable(history.entries)],
  };
}

function portsView(node) {
  const isSwitch = node.type === 'switch';
  return {
    title: node.name, marks: { chosen: [node.switch], neighbours: isSwitch ? node.ports.flatMap(port => port.peer?.guid ?? []) : [] },
    body: [
      note(`${node.type === 'ca' ? 'adapter' : node.type} · ${node.guid} · LID ${node.lid}`, traceButtons(node.port_guid)),
      table(['Port', 'State', 'Leads to', '>LIDs', '>Errors'], node.ports.map(port => [
        link(portView({ ...node, port: port.port }), `port ${port.port}`), span(port.problem ? 'warning' : port.peer ? '' : 'quiet', linkState(port)),
        [port.peer && [nodeLink(port.peer), ` port ${port.peer.port}`], problem(port.problem)],
        isSwitch && port.peer ? count(port.lids) : '', port.measured ? count(port.errors) : span('quiet', port.peer && 'Not measured'),
      ])),
    ],
  };
}

const vportsOf = ({ virtual, ...port }) => virtual && [
  heading(['Virtual ports of ', portLink(port)]),
  virtual.refusal ? el('p', { className: 'error' }, 'They are left alone: ', linked(virtual.refusal)) : problem(virtual.trouble),
  virtual.vports.length > 0 && table(['>Index', 'Port GUID', 'State', 'P_Keys', 'Tenants', 'Description'], virtual.vports.map(v => [
    v.index, [v.guid, v.lid > 0 && el('div', { className: 'quiet' }, `LID ${v.lid}${v.shares_lid ? ', shared' : ''}`, traceButtons(v.guid)),
      v.barred && el('div', { className: 'error' }, 'No keys and no LID, since ', linked(v.barred))],
    span(v.state === 'Active' ? 'unbroken' : 'unbroken warning', v.state), v.pkeys.join(', '), v.tenants.join(', ') || span('quiet', 'none'), v.description,
  ])),
];

async function hostView(name) {
  const host = await get('host', { name });
  return {
    title: `Host ${host.name}`, marks: { chosen: host.ports.flatMap(port => port.peer?.guid ?? []) },
    body: [
      host.fit ? el('p', { className: 'ok' }, 'Fit to run jobs.') : host.unfit.map(reason => el('p', { className: 'error' }, 'Unfit: ', linked(reason))),
      table(['Adapter', 'State', 'Leaf', 'Tenants', 'Fit'], host.ports.map(port => [
        [portLink(port), port.lid > 0 && el('div', { className: 'quiet' }, `LID ${port.lid}`, traceButtons(port.port_guid))],
        [linkState(port), port.fit && problem(port.problem)], port.peer && [nodeLink(port.peer), ` port ${port.peer.port}`],
        port.tenants.join(', ') || span('quiet', port.port_guid && 'none'), port.fit ? 'yes' : el('strong', { className: 'error' }, 'no'),
      ])),
      host.ports.map(vportsOf),
      el('p', null, 'Jobs: ', host.jobs.length ? listed(host.jobs.map(job => link({ job }, job))) : 'none'),
      !host.measured && note('Errors: Not measured.'),
      heading('Trouble in the last day'), host.trouble.length ? entryTable(host.trouble) : note('None on record.'),
    ],
  };
}

export const shares = job => job.predicted ? [job.predicted.ring, job.predicted.alltoall].map(s => percent(s.share)) : ['', ''];

async function jobView(name) {
  const job = await get('job', { name }), [ring, allToAll] = shares(job);
  const limit = [job.predicted.ring, job.predicted.alltoall].find(share => share.from);
  return {
    title: `Job ${job.name}`, marks: { chosen: job.switches },
    body: [
      note(`${job.hosts} · ${counted(job.adapters, 'adapter')}, ${job.absent} absent · ${counted(job.links, 'cable')} · added ${clock(job.added)} by ${job.by}`),
      el('p', null, `Predicted share of its adapters' rate: ${ring} in a ring, ${allToAll} all-to-all`, limit && ['; limited at ', portLink(limit.from)], '.'),
      heading('Bad links on its routes'),
      job.bad.length ? table(['From', 'To', 'State', 'Problem'], job.bad.map(l => [portLink(l), l.peer && portLink(l.peer), linkState(l), problem(l.problem)])) : note('None known.'),
      heading('Congested links on its routes'),
      job.congested.length ? table(['From', 'To', '>Load', 'Evidence'], job.congested.map(l => [portLink(l), portLink(l.peer), percent(l.load), problem(l.congestion)]))
        : note(job.measured ? 'None in the last poll.' : 'Not measured.'),
      job.truncated && note('There are more than these.'),
    ],
  };
}

const gbps = bytes => 8e-9 * bytes;

function plots({ traffic, entries }, hours) {
  const spans = value => traffic.map(s => ({ from: Date.parse(s.time) - 1000 * s.seconds, to: Date.parse(s.time), value: value(s) }));
  const rises = entries.filter(entry => entry.counters).map(entry =>
    ({ from: Date.parse(entry.time), to: Date.parse(entry.time), value: Object.values(entry.counters).reduce((a, b) => a + b) }));
  const marks = entries.filter(entry => !entry.counters && !entry.kind.startsWith('fault')).map(entry => ({ time: Date.parse(entry.time), label: entry.kind }));
  const until = now(), first = Math.min(...[spans(() => 0)[0]?.from, rises[0]?.to, marks[0]?.time].map(time => time ?? until - 1000));
  const frame = { marks, until, since: Math.max(until - 3600e3 * hours, first), width: Math.max(320, byId('view-body').clientWidth) };
  const rate = (title, field) => traffic.some(s => s[field]) ? plot({ ...frame, title, series: [{ points: spans(s => s[field]) }] }) : note(`${title}: 0 throughout.`);
  return [
    plot({ ...frame, title: 'Gb/s', series: [
      { name: 'sent', points: spans(s => gbps(s.xmit_bytes_per_second)) }, { name: 'received', points: spans(s => gbps(s.rcv_bytes_per_second)) }] }),
    rises.length > 0 && plot({ ...frame, title: 'Errors in a poll, at either end', series: [{ points: rises }] }),
    rate('XmitWait a second', 'xmit_wait_per_second'), rate('Blocks corrected by FEC a second', 'fec_corrected_blocks_per_second'),
    el('details', null, el('summary', null, 'The samples as a table'), table(['Until', '>Sent, Gb/s', '>Received, Gb/s', '>XmitWait/s', '>FEC corrected/s'],
      traffic.toReversed().map(s => [clock(s.time), gbps(s.xmit_bytes_per_second).toFixed(2), gbps(s.rcv_bytes_per_second).toFixed(2),
        count(Math.round(s.xmit_wait_per_second)), count(Math.round(s.fec_corrected_blocks_per_second))]))),
  ];
}

async function linkView(port, address) {
  const since = Object.hasOwn(periods, address.get('since')) ? address.get('since') : '1d';
  const history = await get('history', { node: port, since, limit: 500 }), [l] = history.links;
  if (history.links.length !== 1) throw new Error(`${port} is not one port.`);
  const choice = period => el('a', { className: 'link', href: addressOf({ port, since: period }), ariaCurrent: period === since ? 'true' : null }, period);
  return {
    title: `${l.name} port ${l.port}`, marks: { chosen: [l.guid, l.peer?.guid] },
    body: [
      el('p', null, `${linkState(l)}, from `, nodeLink(l), l.peer && [l.rate ? ' to ' : ' and last to ', portLink(l.peer)]), problem(l.problem),
      el('p', { className: 'choice' }, 'The last', Object.keys(periods).map(choice)),
      history.traffic.length ? plots(history, periods[since]) : note('Traffic and errors: Not measured.'),
      heading('What happened'), history.entries.length ? entryTable(history.entries) : note('Nothing on record for that time.'),
      history.truncated && note('Only the latest are shown and plotted; weft ctl history has more.'),
    ],
  };
}

const views = { node: nodeView, host: hostView, port: linkView, job: jobView };

export function refreshView() {
  const address = new URLSearchParams(location.hash.slice(1)), kind = Object.keys(views).find(name => address.has(name));
  byId('view').hidden = !kind;
  const view = kind ? views[kind](address.get(kind), address) : Promise.resolve({});
  return latest('view-body', view, ({ title, marks, body }) => {
    mark({ chosen: [], neighbours: [], ...marks });
    return [el('h2', null, title), body];
  });
}

// The keyboard follows a link to its view, and Escape takes it back.
let opener;
export async function openView() {
  const view = byId('view'), from = document.activeElement;
  if (!view.contains(from)) opener = from;
  await refreshView();
  if (view.hidden) return opener?.focus();
  if (!view.contains(document.activeElement)) view.focus({ preventScroll: true });
  view.scrollIntoView({ block: 'nearest' });
}
addEventListener('hashchange', openView);

const close = () => { if (location.hash) location.hash = 'overview'; };
byId('close').onclick = close;
addEventListener('keydown', event => {
  if (event.target.matches?.('input:is([type=search], :not([type]))') || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === 'Escape') close();
  if (event.key !== '/') return;
  event.preventDefault();
  byId('search').select();
  byId('search').focus();
});
