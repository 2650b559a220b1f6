// Polls the API, and says so when what the page shows is not current.

import { showEvents, showMailboxes, showSweeps } from './activity.js';
import { byId, clock, fill, get } from './dom.js';
import { refreshTrace } from './explore.js';
import { ageOf, setVerdict, showCables, showJobs, showStatus, verdictOf } from './health.js';
import { setMap } from './map.js';
import { openView, refreshView } from './views.js';

const period = 2000, faultsOfAKind = 25, cablesShown = 20;
// A daemon that hangs is noticed within the sum of these.
const pulsePeriod = 1000, pulseTimeout = 3000;

let status, updated;
const failures = {};

function judge() {
  const failure = Object.values(failures).find(Boolean);
  if (failure) setVerdict('error', 'Stale: no answer from weft');
  else if (status) setVerdict(...verdictOf(status));
  const warning = failure ? `${updated ? `This page is from ${clock(updated)}, and may be wrong by now` : 'Nothing has been loaded'}: ${failure.message}` : status && ageOf(status);
  fill('age', warning);
  byId('age').hidden = !warning;
  document.body.classList.toggle('stale', Boolean(failure));
}

// These two never wait behind other requests, as the API's answers may.
async function feelPulse() {
  const [alive] = await Promise.all(['healthz', 'readyz'].map(path => fetch(path, { cache: 'no-store', signal: AbortSignal.timeout(pulseTimeout) })
    .then(async response => ({ ok: response.ok, text: await response.text() }))));
  if (!alive.ok) throw new Error(alive.text.trim());
}

// The large answers are fetched only when something may have changed them.
let drawn;

async function refresh() {
  status = await get('status', { limit: faultsOfAKind });
  judge();
  if (document.hidden && drawn) return; // only its title can be seen
  showStatus(status);
  updated = Date.now();
  const [sweeps, mailboxes, events] = await Promise.all([get('sweeps'), get('mailboxes'), get('events', { last: 40 })]);
  showSweeps(sweeps);
  showMailboxes(mailboxes);
  showEvents(events);
  const version = [status.started, status.last_sweep?.number, status.polled, status.measured, events.at(-1)?.sequence].join();
  if (version === drawn || !status.fabric.adapters && !status.fabric.switches) return;
  setMap(await get('map'), await get('traffic', { limit: 0 }), Boolean(status.engine));
  showCables(await get('cables', { limit: cablesShown + 1 }), cablesShown, status.measured);
  showJobs(await get('jobs'));
  await Promise.all([drawn || !location.hash ? refreshView() : openView(), refreshTrace()]);
  drawn = version;
}

async function repeat(task, pause) {
  for (;;) {
    failures[task.name] = await task().then(() => null, error => error);
    judge();
    await new Promise(resolve => setTimeout(resolve, pause));
  }
}

repeat(feelPulse, pulsePeriod);
repeat(refresh, period);
