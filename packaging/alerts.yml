# Prometheus alert rules for weft. Scrape the managers of one fabric as one job whose name begins
# with "weft", so that the rules can count its masters.
groups:
  - name: weft
    rules:
      - alert: WeftUnreachable
        expr: up{job=~"weft.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The subnet manager at {{ $labels.instance }} does not answer.
      - alert: WeftNoMaster
        expr: sum by (job) (weft_sm_state{state="master"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No weft of {{ $labels.job }} is master. Unless OpenSM is, nothing repairs the fabric.
      - alert: WeftTwoMasters
        expr: sum by (job) (weft_sm_state{state="master"}) > 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The fabric of {{ $labels.job }} is split, or its managers have different SM_Keys.
      - alert: WeftSubnetNotUp
        expr: weft_subnet_up == 0 and ignoring (state) weft_sm_state{state="master"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Part of the fabric is not configured. Run weft ctl status on {{ $labels.instance }}.
      - alert: WeftSweeperStuck
        expr: weft_sweeper_silence_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: The sweeper at {{ $labels.instance }} has stopped answering.
      - alert: WeftFault
        expr: sum without (severity) (weft_faults{severity!="notice"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} faults of kind {{ $labels.kind }} stand. Run weft ctl status on {{ $labels.instance }}."
      - alert: WeftCableFlaps
        expr: weft_cables_held > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} cables flap and are held out of routing."
      - alert: WeftSweepsPaused
        expr: weft_sweeps_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Sweeps have been off for an hour, so failures are not repaired.
      - alert: WeftSMPLoss
        expr: rate(weft_smp_retries_total[10m]) / sum without (attribute, method) (rate(weft_smp_requests_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of SMPs have to be sent again.
      - alert: WeftSADrops
        expr: sum without (reason) (rate(weft_sa_dropped_total[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The SA drops {{ $value | humanize }} requests a second.
      - alert: WeftMailboxSlow
        expr: histogram_quantile(0.99, rate(weft_mailbox_wait_seconds_bucket[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Messages wait over a second for {{ $labels.actor }}. Run weft ctl mailboxes on {{ $labels.instance }}.
      - alert: WeftActorRestarted
        expr: increase(weft_actor_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.actor }} actor panicked and was restarted. The log has its stack.
