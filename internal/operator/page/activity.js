// What the manager has been doing: sweeps, mailboxes and events.

import { clock, count, duration, el, fill, linked, listed, nodeLink, note, span, table, withCode } from './dom.js';

const sweepsShown = 8;

// Only the last few of these kinds are shown, or they would push out all others.
const frequent = ['light', 'vports'], frequentShown = 2;

// A phase is named in its part of the bar if it has this share of the sweep.
const roomForName = 0.22;

export function showSweeps(sweeps) {
  const last = frequent.flatMap(kind => sweeps.filter(sweep => sweep.kind === kind).slice(-frequentShown));
  const shown = sweeps.filter(sweep => !frequent.includes(sweep.kind) || last.includes(sweep)).slice(-sweepsShown);
  const took = phase => `${phase.name}: ${duration(phase.seconds)}`;
  const bar = sweep => el('div', { className: 'bar', role: 'img', ariaLabel: sweep.phases.map(took).join(', ') }, sweep.phases.map(phase =>
    el('span', { title: took(phase), style: { width: `${100 * phase.seconds / sweep.seconds}%` } }, phase.seconds > roomForName * sweep.seconds && phase.name)));
  fill('sweeps', table(['Start', 'Kind and cause', 'Phases, from start to end', '>Took', '>SMPs', '>Blocks'], shown.toReversed().map(sweep => [
    clock(sweep.start), el('span', { title: sweep.cause }, sweep.kind, span('quiet', ' ', linked(sweep.cause))), bar(sweep),
    duration(sweep.seconds), count(sweep.smps), count(sweep.blocks_changed),
  ])));
}

export function showMailboxes({ actors, busiest_switches: busiest, findings }) {
  fill('mailboxes',
    table(['Actor', '>Count', '>Depth', '>Messages', '>Mean wait', '>99% wait', '>Handling', '>Restarts'], actors.map(a => [
      a.actor, count(a.count), count(a.depth), count(a.messages), duration(a.wait_mean_seconds), duration(a.wait_p99_seconds),
      duration(a.handling_seconds), span(a.restarts ? 'error' : '', a.restarts),
    ])),
    busiest.length > 0 && note('Busiest switches: ', listed(busiest.map(nodeLink))),
    findings.map(finding => el('p', null, el('strong', null, `Bottleneck: ${finding.bottleneck}. `), finding.explanation,
      finding.setting ? withCode(` Try \`weft ctl set ${finding.setting} ${finding.value}\`.`) : null)));
}

export function showEvents(events) {
  fill('events', events.toReversed().map(event => el('li', null, span('', linked(event.message)), span('quiet', clock(event.time)))));
}
