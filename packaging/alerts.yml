# Prometheus alert rules for weft. Scrape the managers of one fabric as one job whose name begins
# with "weft", so that the rules can count its masters. Scrape /metrics/ports as a job with another name.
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
        # A manager that is dead has no series but "up", and one that is no longer a target not even that.
        expr: (count by (job) (up{job=~"weft.*"}) unless on (job) weft_sm_state{state="master"} == 1) or absent(up{job=~"weft.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No weft{{ with $labels.job }} of {{ . }}{{ end }} is master. Unless OpenSM is, nothing repairs the fabric.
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
        expr: sum without (kind, severity) (weft_faults{kind="flapping"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} cables flap. Run weft ctl cables on {{ $labels.instance }}."
      - alert: WeftCablesHeld
        expr: weft_cables_held > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} cables are held out of routing. Run weft ctl cables on {{ $labels.instance }}."
      - alert: WeftSwitchMissing
        expr: weft_nodes_missing{type="switch"} > 0 and ignoring (state, type) weft_sm_state{state="master"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} switches are gone or cut off. Run weft ctl missing on {{ $labels.instance }}."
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
  - name: weft-ports
    rules:
      - alert: WeftCountersStale
        expr: time() - infiniband_exporter_last_execution{collector="weft"} > 1800
        labels: {severity: warning}
        annotations:
          summary: The port counters have not been polled for half an hour. Run weft ctl perfmgr on {{ $labels.instance }}.
      - alert: WeftPortsUnanswered
        expr: infiniband_exporter_collect_timeouts{collector="weft"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ports do not answer for their counters."
      - alert: WeftPortDiscards
        expr: (rate(infiniband_switch_port_transmit_discards_total[15m]) > 1) * on (instance, guid, port) group_left (switch, uplink) infiniband_switch_uplink_info
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.switch }} port {{ $labels.port }} discards {{ $value | humanize }} packets a second on their way to {{ $labels.uplink }}."
