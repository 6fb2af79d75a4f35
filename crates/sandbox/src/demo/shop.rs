//! The demo's workloads, beside the sample's.

use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;
use serde_json::{Value, json};

use crate::objects::{RESIZES, USES_CPU, USES_MEMORY, With, container, controller, named, pod};

pub(super) const GPU: &str = "nvidia.com/gpu";
const MEBIBYTE: f64 = 1024.0 * 1024.0;

/// A Deployment whose pods use something other than they request. Amounts are millicores and MiB.
#[derive(Clone, Copy)]
pub(super) struct App {
    namespace: &'static str,
    name: &'static str,
    replicas: usize,
    requests: (u32, u32),
    uses: (u32, u32),
}

/// It requests far too much, in a namespace that has opted in to sizing.
pub(super) const CATALOG: App =
    App { namespace: "shop", name: "catalog", replicas: 5, requests: (2000, 4096), uses: (150, 600) };
/// It is what makes `hot` hot, and has no other replica.
pub(super) const INDEXER: App =
    App { namespace: "search", name: "indexer", replicas: 1, requests: (500, 4096), uses: (6000, 9000) };
/// kube-scheduler places it.
pub(super) const EXPORTER: App =
    App { namespace: "legacy", name: "exporter", replicas: 1, requests: (200, 512), uses: (1100, 700) };

impl App {
    /// With more in its pods' spec.
    pub(super) fn deployment(self, spec: Value) -> Value {
        let Self { namespace, name, replicas, requests, uses } = self;
        let main =
            container(json!({"cpu": format!("{}m", requests.0), "memory": format!("{}Mi", requests.1)}));
        let annotations = json!({USES_CPU: format!("{}m", uses.0), USES_MEMORY: format!("{}Mi", uses.1), RESIZES: "Accepted"});
        let pod = pod(name, "0")
            .with(json!({"metadata": {"annotations": annotations}, "spec": {"containers": [main]}}));
        within(namespace, controller("Deployment", &pod.spec(spec))).spec(json!({"replicas": replicas}))
    }

    pub(super) fn workload(self) -> Workload {
        Workload { namespace: self.namespace.into(), kind: "Deployment".into(), name: self.name.into() }
    }

    pub(super) fn usage(self) -> Usage {
        Usage { cpu: self.uses.0.into(), memory: f64::from(self.uses.1) * MEBIBYTE }
    }
}

pub(super) fn namespaces() -> [Value; 3] {
    let sizing = json!({"plimsoll.dev/sizing": "cpu-memory"});
    let [shop, search, legacy] =
        [CATALOG, INDEXER, EXPORTER].map(|app| named("v1", "Namespace", app.namespace));
    [shop.labels(sizing), search, legacy]
}

/// One lacks a toleration, and the other has a slip in its selector.
pub(super) fn waiting() -> [Value; 2] {
    let resources = json!({"resources": {"limits": {GPU: "1"}}});
    let trainer =
        pod("trainer", "0").spec(json!({"containers": [container(json!({"cpu": "2"})).with(resources)]}));
    let reports = pod("reports", "250m").spec(json!({"nodeSelector": {"pool": "genral"}}));
    [trainer, controller("Deployment", &reports).spec(json!({"replicas": 2}))]
}

fn within(namespace: &str, object: Value) -> Value {
    object.with(json!({"metadata": {"namespace": namespace}}))
}
