groups:
  - name: plimsoll
    rules:
      - alert: PlimsollHasNoScheduler
        expr: absent(plimsoll_leader == 1 and on (job, instance) plimsoll_build_info{service="plimsoll-scheduler"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Plimsoll scheduler leads, so its pods stay Pending.
      - alert: PlimsollHasNoLoadData
        expr: min(plimsoll_scheduler_load_data{data="none"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No node has fresh load data, so pods are placed by their requests.
      - alert: PlimsollNodesHaveNoData
        expr: min(plimsoll_scheduler_nodes{data="none"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have no load data. Label those that should have none plimsoll.dev/measure=false."
      - alert: PlimsollNodeStaysHot
        expr: max by (node) (plimsoll_node_over_limit) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} stays over a load limit. `plimsoll explain node/{{ $labels.node }}` says which pods cause it."
      - alert: PlimsollPolicyIsRefused
        expr: max(plimsoll_policy_invalid) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy is invalid. An earlier one is in force, and a restart would fail.
      - alert: PlimsollClocksDiffer
        expr: sum(plimsoll_aggregator_skewed_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The collectors of {{ $value }} nodes have clocks that differ from that of NATS."
      - alert: PlimsollAnnotationsAreBehind
        expr: max(plimsoll_annotator_waiting_writes) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Writes of Nodes are waiting for the budget. Raise annotations.maxPerSecond.
      - alert: PlimsollBindsFail
        expr: sum(rate(scheduler_schedule_attempts_total{result="error"}[5m]) and on (job, instance) plimsoll_build_info) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Binds keep failing. The pods' conditions say why.
      - alert: PlimsollPreemptionIsBlocked
        expr: max(plimsoll_scheduler_preemptors_blocked_by_budget) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Disruption budgets keep {{ $value }} pods from preempting."
      - alert: PlimsollSchedulersCollide
        expr: sum(increase(plimsoll_scheduler_collisions_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Plimsoll and another scheduler keep taking the same room. Raise yieldFor, or give each its own nodes.
      - alert: PlimsollSizingIsPaused
        expr: max(plimsoll_scheduler_sizing_paused_workloads) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workloads are not lowered, because the webhook would not size their new pods."
      - alert: PlimsollResizesFail
        expr: sum(increase(plimsoll_scheduler_resizes_total{result=~"failed|taken_back"}[1h])) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Resizes keep being refused. The pods' Events say why.
