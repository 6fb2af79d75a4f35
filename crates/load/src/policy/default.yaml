apiVersion: plimsoll.dev/v1alpha1
kind: Policy
preset: adaptive
strategy: balance
windows: {now: 10s, average: 5m, peak: 1h}
staleAfter: 10m
relaxAfter: 0s
yieldFor: 3s
signals:
  cpu:    {weight: 50, limits: {now: 0.90, average: 0.65, peak: 0.85}}
  memory: {weight: 40, limits: {now: 0.92, average: 0.85, peak: 0.90}}
  disk:   {weight: 10, limits: {average: 0.85, peak: 0.90}}
scores:
  taintToleration: 3
  nodeAffinity: 2
  podTopologySpread: 2
  interPodAffinity: 2
  nodeResourcesFit: 1
  nodeResourcesBalancedAllocation: 1
  imageLocality: 1
  load: 20
  forecast: 100
  complement: 8
  contention: 10
  gpuPacking: 1
  gpuLoad: 20
annotations: {minInterval: 60s, heartbeat: 5m, deadband: 0.02, maxPerSecond: 20}
preemption: {enabled: true, budgets: strict, breakBudgetsAbove: 1000000000}
taints: {overloaded: false, hysteresis: 0.05, conditions: [], maxShare: 0.3}
rebalancing:
  enabled: false
  dryRun: false
  after: 5m
  moveCost: 7m
  evictAbove: {}
  period: 10m
  maxMoves: {perNode: 3, perWorkload: 1, perCluster: 10}
sizing: {mode: none, minHistory: 24h, maxPerMinute: 120}
consolidation: {mode: none, below: 0.3, after: 30m}
placeholders: {mode: none, after: 10m, coolFor: 30m, maxNodes: 3}
gangs: {reserveAfter: 30s, reserveFor: 5m, evictPartial: none, replaceVolcano: false}
pools: []
