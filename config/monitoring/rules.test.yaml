# Run by `promtool test rules`: each alert is silent at first, and then fires for the right series.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'machinewright_leader{pod="a"}', values: 1 0x20 }
      - { series: 'machinewright_leader{pod="b"}', values: 0x21 }
    alert_rule_test:
      - { alertname: MachinewrightNoLeader, eval_time: 3m }
      - alertname: MachinewrightNoLeader
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: "critical" }
            exp_annotations: { summary: "No replica runs the controllers, so no Machine is made, healed or deleted" }
  - interval: 1m
    input_series:
      - { series: 'machinewright_cloud_requests_total{service="compute",result="transient"}', values: 0+3x30 }
      - { series: 'machinewright_cloud_requests_total{service="compute",result="success"}', values: 0+1x30 }
      - { series: 'machinewright_cloud_requests_total{service="network",result="transient"}', values: 0+1x30 }
      - { series: 'machinewright_cloud_requests_total{service="network",result="success"}', values: 0+3x30 }
    alert_rule_test:
      - { alertname: MachinewrightCloudFailing, eval_time: 10m }
      - alertname: MachinewrightCloudFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { service: "compute", severity: "warning" }
            exp_annotations: { summary: "Most requests to the service compute fail" }
  - interval: 1m
    input_series:
      - { series: 'machinewright_machines_waiting{reason="WaitingForQuota"}', values: 2x60 }
      - { series: 'machinewright_machines_waiting{reason="Booting"}', values: 2x60 }
    alert_rule_test:
      - { alertname: MachinewrightMachinesWaiting, eval_time: 20m }
      - alertname: MachinewrightMachinesWaiting
        eval_time: 35m
        exp_alerts:
          - exp_labels: { reason: "WaitingForQuota", severity: "warning" }
            exp_annotations: { summary: "Machines have been waiting for half an hour: WaitingForQuota" }
  - interval: 1m
    input_series:
      - { series: 'mapi_machine_created_timestamp_seconds{name="a",namespace="n",phase="Provisioned"}', values: 1x90 }
      - { series: 'mapi_machine_created_timestamp_seconds{name="b",namespace="n",phase="Running"}', values: 1x90 }
    alert_rule_test:
      - { alertname: MachineWithNoRunningPhase, eval_time: 50m }
      - alertname: MachineWithNoRunningPhase
        eval_time: 65m
        exp_alerts:
          - exp_labels: { name: "a", namespace: "n", severity: "warning" }
            exp_annotations: { summary: "Machine a has not been Running for an hour" }
  - interval: 1m
    input_series:
      - { series: 'mapi_machine_created_timestamp_seconds{name="a",namespace="n",phase="Deleting"}', values: 1x400 }
      - { series: 'mapi_machine_created_timestamp_seconds{name="b",namespace="n",phase="Running"}', values: 1x400 }
    alert_rule_test:
      - { alertname: MachineNotYetDeleted, eval_time: 350m }
      - alertname: MachineNotYetDeleted
        eval_time: 365m
        exp_alerts:
          - exp_labels: { name: "a", namespace: "n", severity: "warning" }
            exp_annotations: { summary: "Machine a has been Deleting for six hours" }
  - interval: 1m
    input_series:
      - { series: 'mapi_machinehealthcheck_short_circuit{name="a",namespace="n"}', values: 1x60 }
      - { series: 'mapi_machinehealthcheck_short_circuit{name="b",namespace="n"}', values: 0x60 }
    alert_rule_test:
      - { alertname: MachineHealthCheckUnterminatedShortCircuit, eval_time: 20m }
      - alertname: MachineHealthCheckUnterminatedShortCircuit
        eval_time: 35m
        exp_alerts:
          - exp_labels: { name: "a", namespace: "n", severity: "warning" }
            exp_annotations: { summary: "Health check a replaces nothing, since too many Machines are unhealthy" }
  - interval: 1m
    input_series:
      - { series: 'machinewright_orphans{kind="port"}', values: 0 1x200 }
    alert_rule_test:
      - { alertname: MachinewrightOrphans, eval_time: 110m }
      - alertname: MachinewrightOrphans
        eval_time: 130m
        exp_alerts:
          - exp_labels: { severity: "info" }
            exp_annotations: { summary: "Cloud resources have lost their Machine" }
  - interval: 1m
    input_series:
      - { series: 'machinewright_machines_waiting{reason="LossUnconfirmed"}', values: 3x60 }
    alert_rule_test:
      - { alertname: MachinewrightLossUnconfirmed, eval_time: 8m }
      - alertname: MachinewrightLossUnconfirmed
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: "warning" }
            exp_annotations: { summary: "The cloud says that servers are gone, but that is not confirmed, so they are not replaced" }
      - { alertname: MachinewrightMachinesWaiting, eval_time: 35m }
  # The operator of check a keeps crashing, and is seen once in five minutes. Check b holds for one timeout.
  - interval: 1m
    input_series:
      - series: 'machinewright_healthcheck_held{name="a",namespace="n",reason="TimeoutRestarted"}'
        values: 1 stale _x3 1 stale _x3 1 stale _x3 1 stale _x3 1 stale _x3
      - { series: 'machinewright_healthcheck_held{name="b",namespace="n",reason="TimeoutRestarted"}', values: 1x10 0x20 }
    alert_rule_test:
      - { alertname: MachinewrightRemediationHeld, eval_time: 18m }
      - alertname: MachinewrightRemediationHeld
        eval_time: 22m
        exp_alerts:
          - exp_labels: { name: "a", namespace: "n", severity: "warning" }
            exp_annotations: { summary: "Health check a holds remediation back because of an outage" }
  - interval: 1m
    input_series:
      - { series: 'machinewright_machineset_held{name="a",namespace="n",reason="BackingOff"}', values: 1x60 }
      - { series: 'machinewright_machineset_held{name="b",namespace="n",reason="TooManyPending"}', values: 1x60 }
      - { series: 'machinewright_machineset_held{name="c",namespace="n",reason="Stalled"}', values: 1x60 }
      - { series: 'machinewright_machineset_held{name="c",namespace="n",reason="BackingOff"}', values: 0x60 }
    alert_rule_test:
      - { alertname: MachinewrightCreatesFailing, eval_time: 10m }
      - alertname: MachinewrightCreatesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { name: "a", namespace: "n", severity: "warning" }
            exp_annotations: { summary: "The creates of set a lead to no Node, so its circuit breaker is open" }
      - { alertname: MachinewrightTooManyPending, eval_time: 20m }
      - alertname: MachinewrightTooManyPending
        eval_time: 35m
        exp_alerts:
          - exp_labels: { name: "b", namespace: "n", severity: "warning" }
            exp_annotations: { summary: "Set b does not grow, since too many of its Machines have no server" }
      - { alertname: MachinewrightRolloutStalled, eval_time: 20m }
      - alertname: MachinewrightRolloutStalled
        eval_time: 35m
        exp_alerts:
          - exp_labels: { name: "c", namespace: "n", severity: "warning" }
            exp_annotations: { summary: "The rolling replacement of set c has stalled" }
  # Pods that no flavor fits are their owners' business. A limit that holds for five minutes is none.
  - interval: 1m
    input_series:
      - { series: 'machinewright_nodepool_held{name="a",namespace="n",reason="NotReady"}', values: 1x60 }
      - { series: 'machinewright_nodepool_held{name="a",namespace="n",reason="Stalled"}', values: 0x60 }
      - { series: 'machinewright_pending_pods{outcome="QuotaExceeded"}', values: 3x60 }
      - { series: 'machinewright_pending_pods{outcome="NothingFits"}', values: 3x60 }
      - { series: 'machinewright_pending_pods{outcome="LimitReached"}', values: 3x5 0x55 }
    alert_rule_test:
      - { alertname: MachinewrightNodePoolHeld, eval_time: 10m }
      - alertname: MachinewrightNodePoolHeld
        eval_time: 20m
        exp_alerts:
          - exp_labels: { name: "a", namespace: "n", reason: "NotReady", severity: "warning" }
            exp_annotations: { summary: "NodePool a needs attention: NotReady" }
      - { alertname: MachinewrightPodsWithoutServers, eval_time: 10m }
      - alertname: MachinewrightPodsWithoutServers
        eval_time: 20m
        exp_alerts:
          - exp_labels: { outcome: "QuotaExceeded", severity: "warning" }
            exp_annotations: { summary: "Pods that a NodePool could hold get no server: QuotaExceeded" }
