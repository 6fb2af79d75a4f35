//! What to do about each check that a service may fail.

pub(super) fn for_check(name: &str, detail: &str) -> &'static str {
    match name {
        _ if detail.contains("forbidden") => PERMISSIONS,
        "permissions" => PERMISSIONS,
        "nats" | "replicas" => {
            "See that NATS runs with JetStream, and that --nats-url, the user and the password are right."
        }
        "traces" => {
            "See that --otlp-endpoint is an OTLP/gRPC receiver that the service can reach, and trusts."
        }
        "api-server" => "See that the service can reach the API server, and that its kubeconfig is right.",
        "lease" => {
            "See that the service may create, get and update its Lease. Without one, no replica works."
        }
        "policy" => "Mend the file: `plimsoll policy check FILE` reads it as the service does.",
        _ if name.ends_with("/unreadable") => {
            "Mend or delete those objects. Until then they are left alone, and no pod goes to such a pod's node."
        }
        "kubernetes" => {
            "Upgrade Plimsoll, or keep pods that use that release's new fields with kube-scheduler."
        }
        "clocks" if detail.contains("set back") => {
            "Run NTP on the node of NATS. The nodes' windows fill again by themselves."
        }
        "clocks" => {
            "Run NTP on those nodes and on that of NATS. Meanwhile their samples are moved by the difference."
        }
        "prometheus/matching" => {
            "Give those series a label `node` with the Node's name, or narrow them with --prometheus-selector."
        }
        "prometheus" => {
            "Check --prometheus-url and its credentials, and that Prometheus scrapes node-exporter."
        }
        "prometheus/cadvisor" | "prometheus/history" if detail.contains("more than one cluster") => {
            "Give --prometheus-selector the label of this cluster."
        }
        "prometheus/cadvisor" | "prometheus/pods" => {
            "Have Prometheus scrape the kubelets' /metrics/cadvisor. Until then pods are not measured."
        }
        "prometheus/history" => {
            "See that Prometheus answers subqueries over an hour of cAdvisor's series. Without them, forecasts begin after a day."
        }
        "node-exporter" => {
            "See that node-exporter runs on those nodes, on --exporter-port of their InternalIP."
        }
        "kubelet" => {
            "If the kubelet signs its own certificate, set collector.localKubelet.insecureTls. Until then pods are not measured."
        }
        "host" => "See that --proc-root, --sys-root and --fs-root are where the node's files are mounted.",
        "sizing" if detail.contains("paused") => {
            "See that the API server reaches the webhook, and that no later one sets requests. Until then those are not lowered."
        }
        "sizing" => "Mend the findings about sizing's watches, and give the scheduler --aggregator-url.",
        "placeholders" if detail.contains("maxNodes") => {
            "Raise placeholders.maxNodes, or size those pods' requests."
        }
        "placeholders" => {
            "See that the chart was installed with this policy, so that the PodTemplate and the rights exist."
        }
        "aggregator" | "containers" => {
            "See that an aggregator is ready, and that --aggregator-url reaches it."
        }
        "profiles" => {
            "See that an aggregator is ready, and that NATS allows the streams PLIMSOLL_USAGE and PLIMSOLL_PROFILES."
        }
        "forecasts" => {
            "See that an aggregator is ready, and that NATS allows the stream PLIMSOLL_HISTORIES. Until then pods are placed by typical use."
        }
        "load" => "Mend the findings about the collectors, NATS and the aggregator, in that order.",
        "rules" => GIVE_RULES,
        "budget" => "Raise annotations.maxPerSecond or annotations.heartbeat in the policy.",
        "writes" if detail.starts_with("pods") => {
            "See what stands between that replica and the API server. It offers its Lease to the others."
        }
        _ if detail.starts_with("cannot watch") || detail.starts_with("cannot list") => {
            "See what stands between the service and the API server. A leader that cannot see gives up its Lease."
        }
        "writes" | "taints" => {
            "See that no admission policy refuses the patches of Nodes, and that taints.maxShare is enough."
        }
        "rebalancing" if detail.contains("refused to evict") => {
            "The pods' FailedRebalance Events say who has refused. Let the scheduler evict them."
        }
        "rebalancing" if detail.contains("no Ready replica") => {
            "Give those pods a second replica, or annotate them cluster-autoscaler.kubernetes.io/safe-to-evict=true."
        }
        "rebalancing" if detail.contains("moveCost") => "Add nodes, or lower rebalancing.moveCost.",
        "rebalancing" => {
            "Add nodes, spread those pods' work over more replicas, or raise rebalancing.maxMoves."
        }
        _ => for_accelerators(name).unwrap_or("If it lasts, read the service's log."),
    }
}

fn for_accelerators(name: &str) -> Option<&'static str> {
    Some(match name {
        "gpus" => {
            "See that an aggregator of this release is ready. Until then the load of GPUs is not known."
        }
        "dcgm-exporter" => {
            "See that the collector can reach those pods, and that collector.dcgmSelector selects no others."
        }
        "devices" => {
            "Delete the pod of one of those claims, and let only one scheduler place pods that need devices."
        }
        "volcano" => "Let the scheduler patch Volcano's podgroups and their status.",
        _ => return None,
    })
}

pub(crate) const GIVE_RULES: &str = "Before any pod opts in, give Plimsoll kube-scheduler's configuration file: \
    the chart's scheduler.config, or --scheduler-config.";
const PERMISSIONS: &str = "Give the service's account that right. The chart's roles have all that it needs.";
