// The verdict, the faults, the cables to replace and the jobs.

import { byId, clock, count, counted, duration, el, fill, link, linked, now, portLink, span, table, words } from './dom.js';
import { shares } from './views.js';

// A few hosts are always off. From this share on, that is a warning.
const manyHostsDown = 0.05;

export function setVerdict(tone, text) {
  byId('verdict').className = `pill ${tone}`;
  fill('verdict', text);
  document.title = `${text} · weft`;
}

const totalFaults = status => Object.values(status.fault_counts).reduce((a, b) => a + b, 0);

export function verdictOf(status) {
  if (status.state !== 'master') return ['notice', status.state[0].toUpperCase() + words(status.state.slice(1))];
  const { adapters, missing_hosts: hosts, missing_switches: switches } = status.fabric;
  const others = totalFaults(status) - (status.fault_counts.host_link_down ?? 0) - switches;
  const grave = status.faults.some(fault => fault.severity !== 'notice') || hosts > 0 && hosts >= manyHostsDown * (adapters + hosts);
  return [!status.up ? 'error' : grave ? 'warning' : 'ok', [
    status.up ? 'Subnet up' : 'Subnet not up', switches && `${counted(switches, 'switch', 'switches')} gone`,
    hosts && `${counted(hosts, 'host port')} down`, others > 0 && counted(others, 'fault'),
  ].filter(Boolean).join(', ')];
}

// ageOf says how old the view of a manager is that does not follow the fabric.
export function ageOf(status) {
  if (status.state === 'master') return '';
  const master = status.master_name ? `${status.master_name} (port ${status.master})` : `port ${status.master}`;
  return [
    status.seen ? `This is the fabric as it was at ${clock(status.seen)}, ${duration(Math.max(1, Math.round((now() - Date.parse(status.seen)) / 1000)))} ago.` : 'This manager has not seen the fabric.',
    status.master ? `The master is at ${master}; its page is current.` : 'No master is known.',
  ].join(' ');
}

const line = (tone, kind, when, ...text) => el('li', null, el('strong', { className: tone }, kind), span('quiet', when), span('whole', ...text));
const orNone = (lines, text) => lines.length ? lines : el('li', { className: 'quiet' }, text);

export function showStatus(status) {
  fill('manager', [
    `${status.state} on ${status.device}`, `priority ${status.priority}`, status.engine && `routed by ${status.engine}`, status.phase && `sweeping: ${status.phase}`,
  ].filter(Boolean).join(' · '), !status.sweeping && span('error', ' · sweeps are off'));

  const { fabric } = status, total = totalFaults(status);
  fill('census', Object.entries({
    switches: fabric.switches, adapters: fabric.adapters, cables: fabric.cables, LIDs: fabric.lids,
    'ports Active': fabric.ports.Active, 'not yet Active': fabric.ports.Init + fabric.ports.Armed,
  }).map(([name, n]) => el('div', null, el('dt', null, name), el('dd', null, count(n)))));

  fill('isolation', `Isolation: ${status.isolation.message}.`);
  fill('faults', orNone([
    ...status.faults.map(fault => line(fault.severity, words(fault.kind), `${fault.severity} since ${clock(fault.since)}`, linked(fault.message))),
    ...status.held.map(hold => line('warning', 'held', hold.until ? `until ${clock(hold.until)}` : '', portLink(hold), ` ${hold.reason}`)),
    ...status.disabled.map(port => line('notice', 'disabled', `since ${clock(port.since)}`, portLink(port), ` by ${port.by}`, port.reason && `: ${port.reason}`)),
    ...status.drained.map(port => line('notice', 'drained', '', portLink(port))),
  ], 'None.'));
  fill('fault-counts', total > status.faults.length && `${status.faults.length} of ${count(total)}; weft ctl status --all lists them all`);
}

export function showCables(cables, limit, measured) {
  fill('cables', orNone(cables.slice(0, limit).map(({ ends, state, score, evidence, spared }, i) => el('li', null,
    span('', `${i + 1}. `, portLink(ends[0]), ' to ', portLink(ends[1])),
    span('quiet', el('strong', { className: { in_use: 'error', recovered: 'notice' }[state] ?? 'warning' }, words(state)), `, score ${score}`),
    evidence.map(e => span('whole quiet', `${e.name} port ${e.port} ${e.message}; `, e.standing ? `since ${clock(e.since)}` : `last at ${clock(e.last)}`)),
    spared && span('whole quiet', 'It is not held out, since ', linked(spared), '.'))), 'Nothing is known against any cable.'));
  fill('cable-notes', [cables.length > limit && `the worst ${limit}; weft ctl cables lists them all`, !measured && 'Errors: Not measured'].filter(Boolean).join(' · '));
}

export function showJobs(jobs) {
  byId('jobs').parentNode.hidden = jobs.length === 0;
  fill('jobs', table(['Job', '>Servers', '>Ring', '>All-to-all'], jobs.map(job =>
    [[link({ job: job.name }, job.name), job.absent > 0 && span('warning', ` ${counted(job.absent, 'adapter')} absent`)], count(job.servers), ...shares(job)])));
}
