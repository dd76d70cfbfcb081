# Prometheus rules. Each alert has an entry in docs/monitoring.md.
groups:
  - name: machinewright
    rules:
      - alert: MachinewrightNoLeader
        expr: >-
          absent(machinewright_leader == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No replica runs the controllers, so no Machine is made, healed or deleted"
      - alert: MachinewrightCloudFailing
        expr: >-
          sum by (service) (rate(machinewright_cloud_requests_total{result="transient"}[10m]))
          / sum by (service) (rate(machinewright_cloud_requests_total[10m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Most requests to the service {{ $labels.service }} fail"
      - alert: MachinewrightMachinesWaiting
        expr: >-
          sum by (reason) (machinewright_machines_waiting{reason!~"Creating|Booting|Deleting|LossUnconfirmed"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Machines have been waiting for half an hour: {{ $labels.reason }}"
      - alert: MachineWithNoRunningPhase
        expr: >-
          count by (name, namespace) (mapi_machine_created_timestamp_seconds{phase!~"Running|Deleting"})
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Machine {{ $labels.name }} has not been Running for an hour"
      - alert: MachineNotYetDeleted
        expr: >-
          count by (name, namespace) (mapi_machine_created_timestamp_seconds{phase="Deleting"})
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "Machine {{ $labels.name }} has been Deleting for six hours"
      # The alerts on holds look back further than the longest pause of a pod that keeps crashing.
      # Otherwise each restart of the operator would put their clocks back.
      - alert: MachineHealthCheckUnterminatedShortCircuit
        expr: >-
          max by (name, namespace) (max_over_time(mapi_machinehealthcheck_short_circuit[6m])) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Health check {{ $labels.name }} replaces nothing, since too many Machines are unhealthy"
      - alert: MachinewrightLossUnconfirmed
        expr: >-
          max(max_over_time(machinewright_machines_waiting{reason="LossUnconfirmed"}[6m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The cloud says that servers are gone, but that is not confirmed, so they are not replaced"
      - alert: MachinewrightRemediationHeld
        expr: >-
          max by (name, namespace) (max_over_time(machinewright_healthcheck_held[6m])) == 1
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: "Health check {{ $labels.name }} holds remediation back because of an outage"
      - alert: MachinewrightCreatesFailing
        expr: >-
          max by (name, namespace) (max_over_time(machinewright_machineset_held{reason="BackingOff"}[6m])) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The creates of set {{ $labels.name }} lead to no Node, so its circuit breaker is open"
      - alert: MachinewrightTooManyPending
        expr: >-
          max by (name, namespace) (max_over_time(machinewright_machineset_held{reason="TooManyPending"}[6m])) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Set {{ $labels.name }} does not grow, since too many of its Machines have no server"
      - alert: MachinewrightRolloutStalled
        expr: >-
          max by (name, namespace) (max_over_time(machinewright_machineset_held{reason="Stalled"}[6m])) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The rolling replacement of set {{ $labels.name }} has stalled"
      - alert: MachinewrightNodePoolHeld
        expr: >-
          max by (name, namespace, reason) (max_over_time(machinewright_nodepool_held[6m])) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "NodePool {{ $labels.name }} needs attention: {{ $labels.reason }}"
      - alert: MachinewrightPodsWithoutServers
        expr: >-
          max by (outcome) (max_over_time(machinewright_pending_pods{outcome=~"OfferingUnavailable|LimitReached|QuotaExceeded"}[6m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Pods that a NodePool could hold get no server: {{ $labels.outcome }}"
      - alert: MachinewrightOrphans
        expr: >-
          sum(machinewright_orphans) > 0
        for: 2h
        labels: { severity: info }
        annotations:
          summary: "Cloud resources have lost their Machine"
