// Polls the API, and shows health, faults, sweeps, mailboxes and events.

import { byId, clock, count, duration, el, fill, get, span, table } from './dom.js';
import { nodeLink, refreshExplorer } from './explore.js';
import { setMap } from './map.js';

const period = 2000, faultsOfAKind = 25, sweepsShown = 8, lightSweepsShown = 2;

const withCode = text => text.split('`').map((part, i) => i % 2 ? el('code', null, part) : part);

// Messages name a node as "name" (GUID). Here the name is a link, and the GUID is not shown.
function linked(message) {
  const parts = message.split(/"((?:[^"\\]|\\.)*)" \((0x[0-9a-f]{16})\)/);
  return parts.flatMap((part, i) => i % 3 === 0 ? withCode(part) : i % 3 === 1 && nodeLink({ guid: parts[i + 1] }, part || parts[i + 1]));
}

function setVerdict(tone, text) {
  Object.assign(byId('verdict'), { className: `pill ${tone}`, textContent: text });
  document.title = `${text} · weft`;
}

function showStatus(status) {
  const total = Object.values(status.fault_counts).reduce((a, b) => a + b, 0), faults = `${count(total)} fault${total === 1 ? '' : 's'}`;
  if (status.state !== 'master') setVerdict('notice', status.state[0].toUpperCase() + status.state.slice(1));
  else if (!status.up) setVerdict('error', 'Subnet not up');
  else if (total) setVerdict(status.faults[0].severity === 'notice' ? 'ok' : 'warning', `Subnet up, ${faults}`);
  else setVerdict('ok', 'Subnet up');
  fill('manager', [
    `${status.state} on ${status.device}`, `priority ${status.priority}`, status.master && `the master is ${status.master}`,
    status.engine && `routed by ${status.engine}`, status.phase && `sweeping: ${status.phase}`,
  ].filter(Boolean).join(' · '), !status.sweeping && span('error', ' · sweeps are off'));

  const { fabric } = status;
  fill('census', Object.entries({
    switches: fabric.switches, adapters: fabric.adapters, cables: fabric.cables, LIDs: fabric.lids,
    'ports Active': fabric.ports.Active, 'not yet Active': fabric.ports.Init + fabric.ports.Armed,
  }).map(([name, n]) => el('div', null, el('dt', null, name), el('dd', null, count(n)))));

  fill('isolation', `Isolation: ${status.isolation.message}.`);

  const line = (tone, kind, when, ...text) => el('li', null, el('strong', { className: tone }, kind.replaceAll('_', ' ')), span('quiet', when), span('whole', ...text));
  const place = port => [nodeLink(port, port.name), port.port ? ` port ${port.port}` : ''];
  const lines = [
    ...status.faults.map(fault => line(fault.severity, fault.kind, `since ${clock(fault.since)}`, linked(fault.message))),
    ...status.held.map(hold => line('warning', 'held', hold.until ? `until ${clock(hold.until)}` : '', place(hold), ` ${hold.reason}`)),
    ...status.drained.map(port => line('notice', 'drained', '', place(port))),
  ];
  fill('faults', lines.length ? lines : el('li', { className: 'quiet' }, 'None.'));
  fill('fault-counts', total > status.faults.length && `${status.faults.length} of ${count(total)}; weft ctl status --all lists them all`);
}

const palette = ['#3b78d8', '#e08a1e', '#2f9e6e', '#a05bc4', '#d1495b', '#26a5b8', '#8a8f3a', '#c9709f', '#7d8796', '#8c6239'];
const phaseColours = new Map();

function phaseColour(name) {
  if (!phaseColours.has(name)) phaseColours.set(name, palette[phaseColours.size % palette.length]);
  return phaseColours.get(name);
}

function showSweeps(sweeps) {
  const light = sweeps.filter(sweep => sweep.kind === 'light').slice(-lightSweepsShown);
  const shown = sweeps.filter(sweep => sweep.kind !== 'light' || light.includes(sweep)).slice(-sweepsShown);
  const names = [...new Set(shown.flatMap(sweep => sweep.phases.map(phase => phase.name)))];
  fill('phases', names.map(name => span('', el('span', { className: 'key', style: { background: phaseColour(name) } }), name)));
  const bar = sweep => el('div', { className: 'bar' },
    sweep.phases.map(phase => el('span', {
      title: `${phase.name}: ${duration(phase.seconds)}`, style: { width: `${100 * phase.seconds / sweep.seconds}%`, background: phaseColour(phase.name) },
    })));
  fill('sweeps', table(['Start', 'Kind and cause', 'Phases, from start to end', '>Took', '>SMPs', '>Blocks'], shown.toReversed().map(sweep => [
    clock(sweep.start), el('span', { title: sweep.cause }, sweep.kind, span('quiet', ' ', linked(sweep.cause))), bar(sweep),
    duration(sweep.seconds), count(sweep.smps), count(sweep.blocks_changed),
  ])));
}

function showMailboxes({ actors, busiest_switches: busiest, findings }) {
  fill('mailboxes',
    table(['Actor', '>Count', '>Depth', '>Messages', '>Mean wait', '>99% wait', '>Handling', '>Restarts'], actors.map(a => [
      a.actor, count(a.count), count(a.depth), count(a.messages), duration(a.wait_mean_seconds), duration(a.wait_p99_seconds),
      duration(a.handling_seconds), span(a.restarts ? 'error' : '', a.restarts),
    ])),
    busiest.length > 0 && el('p', { className: 'quiet' }, 'Busiest switches: ', busiest.flatMap((sw, i) => [i ? ', ' : '', nodeLink(sw, sw.name)])),
    findings.map(finding => el('p', null, el('strong', null, `Bottleneck: ${finding.bottleneck}. `), finding.explanation,
      finding.setting ? withCode(` Try \`weft ctl set ${finding.setting} ${finding.value}\`.`) : null)));
}

function showEvents(events) {
  fill('events', events.toReversed().map(event => el('li', null, span('', linked(event.message)), span('quiet', clock(event.time)))));
}

// The map is the one large answer, so it is fetched only when something may have changed it.
let drawn;

async function refresh() {
  const [status, sweeps, mailboxes, events] = await Promise.all([
    get('status', { limit: faultsOfAKind }), get('sweeps'), get('mailboxes'), get('events', { last: 40 })]);
  showStatus(status);
  showSweeps(sweeps);
  showMailboxes(mailboxes);
  showEvents(events);
  const version = [status.started, status.last_sweep?.number, events.at(-1)?.sequence].join();
  if (version === drawn || !status.fabric.adapters && !status.fabric.switches) return;
  setMap(await get('map'));
  await refreshExplorer();
  drawn = version;
}

for (;;) {
  try {
    if (!document.hidden || !drawn) await refresh();
    document.body.classList.remove('stale');
  } catch (error) {
    setVerdict('error', 'No answer from weft');
    fill('manager', error.message);
    document.body.classList.add('stale');
  }
  await new Promise(resolve => setTimeout(resolve, period));
}
