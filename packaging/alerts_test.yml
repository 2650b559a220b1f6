rule_files: [alerts.yml]
tests:
  - name: a master with a broken fabric alerts, and its standby does not
    interval: 1m
    input_series:
      - {series: 'up{job="weft",instance="a"}', values: 1x10}
      - {series: 'weft_subnet_up{job="weft",instance="a"}', values: 0x10}
      - {series: 'weft_sm_state{job="weft",instance="a",state="master"}', values: 1x10}
      - {series: 'weft_subnet_up{job="weft",instance="b"}', values: 0x10}
      - {series: 'weft_sm_state{job="weft",instance="b",state="master"}', values: 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: WeftSubnetNotUp
        exp_alerts:
          - exp_labels: {job: weft, instance: a, severity: critical}
            exp_annotations: {summary: Part of the fabric is not configured. Run weft ctl status on a.}
      - {eval_time: 5m, alertname: WeftNoMaster}
      - {eval_time: 5m, alertname: WeftTwoMasters}
  - name: one kind of fault at two severities is one alert, and a notice is none
    interval: 1m
    input_series:
      - {series: 'weft_faults{instance="a",kind="unresponsive",severity="error"}', values: 1x10}
      - {series: 'weft_faults{instance="a",kind="unresponsive",severity="warning"}', values: 2x10}
      - {series: 'weft_faults{instance="a",kind="host_link_down",severity="notice"}', values: 9x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: WeftFault
        exp_alerts:
          - exp_labels: {instance: a, kind: unresponsive, severity: warning}
            exp_annotations: {summary: 3 faults of kind unresponsive stand. Run weft ctl status on a.}
  - name: all managers are dead
    interval: 1m
    input_series:
      - {series: 'up{job="weft",instance="a"}', values: 1x4 0x10}
      - {series: 'weft_sm_state{job="weft",instance="a",state="master"}', values: 1x4 stale}
      - {series: 'up{job="weft",instance="b"}', values: 1x4 0x10}
      - {series: 'weft_sm_state{job="weft",instance="b",state="master"}', values: 0x4 stale}
      - {series: 'up{job="weft-other",instance="c"}', values: 1x14}
      - {series: 'weft_sm_state{job="weft-other",instance="c",state="master"}', values: 1x14}
    alert_rule_test:
      - {eval_time: 4m, alertname: WeftNoMaster}
      - eval_time: 8m
        alertname: WeftNoMaster
        exp_alerts:
          - exp_labels: {job: weft, severity: critical}
            exp_annotations: {summary: "No weft of weft is master. Unless OpenSM is, nothing repairs the fabric."}
  - name: no manager is a target any longer
    interval: 1m
    input_series:
      - {series: 'up{job="node",instance="a"}', values: 1x10}
    alert_rule_test:
      - eval_time: 3m
        alertname: WeftNoMaster
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No weft is master. Unless OpenSM is, nothing repairs the fabric."}
