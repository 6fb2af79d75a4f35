//! Without a URL, the command finds kube-prometheus's Service. The API server forwards to a stand-in for the kubelet.

use anyhow::{Context, Result};
use plimsoll_plan::Timeline;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, named, pod};
use plimsoll_sandbox::planning::Estate;
use plimsoll_sandbox::{Cli, Prometheus, User};
use plimsoll_tools::Tool;
use serde_json::json;

use super::{DAY, STEP, populated};
use crate::support::ensure_holds;
use crate::support::forwarder::{Forwarder, Route};

const PORT: u16 = 9090;

#[tokio::test]
async fn the_history_is_read_through_a_forwarded_port() -> Result<()> {
    let estate = Estate::generate(6, 24, 3)?;
    let (cluster, lister) = populated(&estate).await?;
    let past = estate.scrapes(&Timeline::until(now(), 2 * DAY, 3 * STEP), "").cadvisor;
    let store = Prometheus::backfilled(Tool::PROMETHEUS, &cluster.sandbox, &past, &[]).await?;
    let route = Route { pod: "monitoring/prometheus-k8s-0".into(), port: PORT, url: store.url.clone() };
    let kubelet = Forwarder::start(vec![route]).await?;

    let within = json!({"metadata": {"namespace": "monitoring"}});
    let service = named("v1", "Service", "prometheus-k8s").with(within.clone());
    let service = service.spec(json!({"selector": {"app": "prometheus"}, "ports": [{"name": "web", "port": 80, "targetPort": "web"}]}));
    cluster.create_all([named("v1", "Namespace", "monitoring"), kubelet.node.clone(), service]).await?;
    let admin = Cli::new(&cluster.kubeconfig(User::Admin));
    ensure_holds(
        &admin.failure("plan").await?,
        "the Service monitoring/prometheus-k8s has no pod that is ready",
    )?;

    let mut server = pod("prometheus-k8s-0", "1").with(within).spec(json!({"nodeName": "own"}));
    server["spec"]["containers"][0]["ports"] = json!([{"name": "web", "containerPort": PORT}]);
    server["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    cluster.create(&server).await?;
    ensure_holds(&lister.failure("plan").await?, "cannot forward a port to prometheus-k8s-0")?;
    let ran = admin.run("plan --since 2d").await?;
    ensure_holds(&ran.stderr, "Reading the history from the Service monitoring/prometheus-k8s.")?;
    ensure_holds(&ran.stdout, "Today          7 nodes").with_context(|| ran.stderr)
}
