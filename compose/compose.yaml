# A whole local environment: see docs/compose.md. It is for trying Plimsoll, and is not secure.

x-base-images: &base-images
  RUST_IMAGE: ${RUST_IMAGE:-rust:1.95-trixie}
  BASE_IMAGE: ${BASE_IMAGE:-gcr.io/distroless/cc-debian13:nonroot}

# One service builds each image, since two builds of one tag collide. The others must not look for it in a registry.
x-plimsoll: &plimsoll
  image: ${PLIMSOLL_IMAGE:-plimsoll:0.1.0}
  pull_policy: never
  environment:
    PLIMSOLL_GRPC_ADDR: 0.0.0.0:7400
    PLIMSOLL_HTTP_ADDR: 0.0.0.0:7401
    PLIMSOLL_NATS_URL: nats://nats:4222
    PLIMSOLL_OTLP_ENDPOINT: http://jaeger:4317
    PLIMSOLL_KUBECONFIG: /state/kubeconfig
    PLIMSOLL_POLICY: /compose/policy.yaml
  volumes:
    - state:/state:ro
    - .:/compose:ro
  read_only: true
  restart: unless-stopped
  depends_on: &after-init
    init: {condition: service_completed_successfully}
  healthcheck: &probe
    test: [CMD, plimsoll-probe, "127.0.0.1:7401"]
    interval: 5s
    retries: 24

x-playground: &playground
  image: ${PLAYGROUND_IMAGE:-plimsoll-playground:0.1.0}
  pull_policy: never

services:
  # Writes the control plane's keys, and a kubeconfig for the host. Only root can write to a new volume.
  init:
    <<: *playground
    build: {context: .., target: playground, args: *base-images}
    user: "0"
    command: [plimsoll-playground, init, --state=/state, --out=/out, "--host-port=${API_PORT:-6443}"]
    volumes:
      - state:/state
      - ${OUT_DIR:-./out}:/out

  etcd:
    image: ${ETCD_IMAGE:-registry.k8s.io/etcd:3.6.4-0}
    entrypoint: [etcd, --data-dir=/data, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://etcd:2379"]
    tmpfs: ["/data:mode=1777"]
    healthcheck: {<<: *probe, test: [CMD, etcdctl, endpoint, health]}

  # Its image has nothing to run a check with. `nodes` is healthy only once this answers.
  kube-apiserver:
    image: ${APISERVER_IMAGE:-registry.k8s.io/kube-apiserver:v1.34.3}
    entrypoint:
      - kube-apiserver
      - --etcd-servers=http://etcd:2379
      - --tls-cert-file=/state/apiserver.crt
      - --tls-private-key-file=/state/apiserver.key
      - --token-auth-file=/state/tokens.csv
      - --authorization-mode=RBAC
      - --service-account-key-file=/state/accounts.pub
      - --service-account-signing-key-file=/state/accounts.key
      - --service-account-issuer=https://kubernetes.default.svc
      - --service-cluster-ip-range=10.96.0.0/16
    volumes: ["state:/state:ro"]
    ports: ["127.0.0.1:${API_PORT:-6443}:6443"]
    restart: unless-stopped
    depends_on: {<<: *after-init, etcd: {condition: service_healthy}}

  kube-controller-manager:
    image: ${CONTROLLER_MANAGER_IMAGE:-registry.k8s.io/kube-controller-manager:v1.34.3}
    entrypoint: [kube-controller-manager, --kubeconfig=/state/kubeconfig, --leader-elect=false, --secure-port=0]
    volumes: ["state:/state:ro"]
    restart: unless-stopped
    depends_on: *after-init

  # Stand-in nodes, and the sample workload.
  nodes:
    <<: *playground
    command: [plimsoll-playground, nodes, --kubeconfig=/state/kubeconfig, --listen-on=0.0.0.0]
    volumes: ["state:/state:ro"]
    restart: unless-stopped
    depends_on: *after-init
    healthcheck: *probe

  nats:
    image: ${NATS_IMAGE:-nats:2.15.1-alpine}
    entrypoint: [nats-server, --jetstream, --store_dir=/data, --http_port=8222]
    volumes: ["nats:/data"]
    restart: unless-stopped
    healthcheck: {<<: *probe, test: [CMD, wget, -qO-, "http://127.0.0.1:8222/healthz"]}

  collector:
    <<: *plimsoll
    command: [plimsoll-collector, --source=prometheus, "--prometheus-url=http://prometheus:9090", --interval=2s]

  aggregator:
    <<: *plimsoll
    build: {context: .., target: plimsoll, args: *base-images}
    command: [plimsoll-aggregator]

  annotator:
    <<: *plimsoll
    command: [plimsoll-annotator]

  scheduler:
    <<: *plimsoll
    command: [plimsoll-scheduler, "--aggregator-url=http://aggregator:7400"]
    ports: ["127.0.0.1:${SCHEDULER_PORT:-7440}:7400"]

  node-exporter:
    image: ${NODE_EXPORTER_IMAGE:-quay.io/prometheus/node-exporter:v1.9.1}
    healthcheck: {<<: *probe, test: [CMD, wget, -qO-, "http://127.0.0.1:9100/"]}

  prometheus:
    image: ${PROMETHEUS_IMAGE:-quay.io/prometheus/prometheus:v3.5.3}
    command: [--config.file=/etc/plimsoll/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus.yaml:/etc/plimsoll/prometheus.yaml:ro
      - ../k8s/plimsoll/files/alerts.yaml:/etc/plimsoll/alerts.yaml:ro
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck: {<<: *probe, test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]}

  grafana:
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.3.1}
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/plimsoll/dashboard.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/plimsoll.yaml:ro
      - ../k8s/plimsoll/files/dashboard.json:/etc/plimsoll/dashboard.json:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    healthcheck: {<<: *probe, test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]}

  jaeger:
    image: ${JAEGER_IMAGE:-cr.jaegertracing.io/jaegertracing/jaeger:2.21.0}
    ports: ["127.0.0.1:${JAEGER_PORT:-16686}:16686"]
    healthcheck: {<<: *probe, test: [CMD, wget, -qO-, "http://127.0.0.1:16686/"]}

volumes:
  state: {}
  nats: {}
