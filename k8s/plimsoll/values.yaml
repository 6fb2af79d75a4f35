# The image that the repository's Dockerfile builds: a string, or a map of registry, repository, tag, digest and
# pullPolicy. By default it is plimsoll:0.1.0.
image: null
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# What the objects' names begin with, if not the release's.
fullnameOverride: ""
# For every object and pod.
commonLabels: {}

# The policy file, as in docs/configuration.md. The services reload it when it changes.
policy: {}

# A trial in which nothing is written to Nodes or pods. `plimsoll shadow` shows what Plimsoll would have done,
# and goes on doing so for other schedulers' pods once this is false.
shadow: false

webhook:
  # Route the new pods of each namespace that has the label plimsoll.dev/scheduler=<scheduler.name>.
  enabled: false
  # What is routed besides plain pods: devices, gangs or both. Set it only if no other scheduler places such pods.
  routes: []
  # The authority of your own certificate, in base64, if credentials.generate is false.
  caBundle: ""
  annotations: {}

# An OTLP/gRPC receiver for traces, such as http://jaeger.monitoring:4317.
otlpEndpoint: ""
# Where your browser finds Jaeger, for the links of `plimsoll explain`.
traceUrl: ""
logLevel: info
# json or text.
logFormat: json

# Each value from here to extraVolumeMounts is for every pod, and can be given for one component too: under
# collector, aggregator, annotator, scheduler, nats or credentials. A component's maps and lists add to these, but
# its affinity, topologySpreadConstraints and priorityClassName replace them.
#
# The first four are not for the host collector, which runs on every node unless its own values narrow that.
nodeSelector: {}
tolerations: []
affinity: {}
# One without a labelSelector counts the component's own pods.
topologySpreadConstraints: []
# An existing PriorityClass. Without one the chart makes its own, whose pods never preempt.
priorityClassName: ""
podLabels: {}
podAnnotations: {}
serviceAccount:
  annotations: {}
# In these two, null removes a key. From a parent chart, write none.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The address that the services listen on. Use "[::]" where pods have only IPv6.
listenOn: 0.0.0.0
# For a cluster without pod networking. Set nats.url and aggregator.url as well.
hostNetwork: false
apiServer:
  host: ""
  port: 443

collector:
  # host: a DaemonSet that reads each node's /proc, and needs a privileged namespace.
  # node-exporter, prometheus or kubelet: Deployments that pass Pod Security `restricted`.
  source: host
  # For host: whether each collector also reads its node's pods from the kubelet.
  localKubelet:
    enabled: true
    # Needed where kubelets sign their own certificates, as kubeadm's do.
    insecureTls: false
  # For the other sources: how many pods divide the Nodes between them.
  replicas: 1
  # For node-exporter.
  exporter:
    # Over https, the collector shows its service account's token, as kube-rbac-proxy wants.
    scheme: http
    insecureTls: false
  # For kubelet.
  kubelet:
    # Read each kubelet at its own address. That needs only nodes/stats, and not nodes/proxy.
    direct: false
    insecureTls: false
  # For prometheus.
  prometheusUrl: ""
  # Such as cluster="prod".
  prometheusSelector: ""
  # Such as {X-Scope-OrgID: prod}.
  prometheusHeaders: {}
  # A Secret that is mounted at /etc/plimsoll/prometheus, for a token or an authority.
  prometheusSecret: ""
  # The labels of dcgm-exporter's pods, such as app=nvidia-dcgm-exporter. The source prometheus finds GPUs without them.
  dcgmSelector: ""
  args: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}

aggregator:
  replicas: 2
  # Where the scheduler finds it, if not through its Service.
  url: ""
  args: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}

annotator:
  replicas: 2
  args: []
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}

scheduler:
  # The schedulerName of the pods to place.
  name: plimsoll
  # Further names that it answers to, such as volcano or scheduler-plugins-scheduler.
  aliases: []
  replicas: 2
  # kube-scheduler's KubeSchedulerConfiguration, as text or as a map, so that Plimsoll follows the same rules:
  #   --set-file scheduler.config=kube-scheduler.yaml
  config: ""
  # Deploy no scheduler, because one runs in kube-scheduler's place, and let that one evict pods.
  staticPod: false
  args: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 4Gi}

nats:
  # Set to false, and give a url, to use a NATS of your own.
  deploy: true
  url: ""
  # 1, 3 or 5 servers. With more than one, here or in a NATS of your own, three hold each stream.
  replicas: 1
  # As the image above. By default it is nats:2.15.1-alpine.
  image: null
  tls:
    # By default it is on if credentials.generate is, and there is no url.
    enabled: null
    # Whether plain connections are refused. By default they are, unless an upgrade finds that they were not.
    required: null
  # For a NATS of your own: a Secret, and those of its keys that hold an authority, a client's certificate and
  # key, or credentials.
  client:
    secretName: ""
    caKey: ""
    certKey: ""
    keyKey: ""
    credsKey: ""
  # Without a volume, windows and decisions last as long as NATS's pod.
  volume:
    enabled: false
    size: 2Gi
    storageClassName: ""
  # More entries for the list of users in NATS's configuration.
  extraUsers: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

credentials:
  # A Job makes the Secrets that are missing, and a CronJob renews their certificates.
  # Set to false to bring your own.
  generate: true
  # What the Secrets' names begin with, if not the release's.
  prefix: ""
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

networkPolicy:
  enabled: true
  # Who may reach the gRPC ports, besides the scheduler. They need a certificate as well.
  clients: []
  # Who may read metrics.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring:
  # Objects of the Prometheus Operator.
  serviceMonitor: false
  alertRules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}
  # Lets a stock kube-prometheus find Plimsoll's pods, and lets the collector through its NetworkPolicy.
  kubePrometheus:
    enabled: false
    namespace: monitoring
    # That of its Prometheus object.
    name: k8s
