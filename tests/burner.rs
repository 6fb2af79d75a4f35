//! Real load on this machine reaches its Node through each source.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::objects::{With, node};
use plimsoll_sandbox::{Cluster, Nats, Prometheus, Service, User, free_port, until};
use plimsoll_tools::Tool;
use serde_json::json;

const NODES: [&str; 3] = ["via-host", "via-exporter", "via-prometheus"];
const POLICY: &str = "windows: {now: 1s, average: 3s}\nannotations: {minInterval: 1s}";

async fn annotated_cpu(cluster: &Cluster, name: &str) -> Result<f64> {
    let annotations = cluster.get(&node(name)).await?["metadata"]["annotations"].take();
    let figure = |signal| annotations[format!("load.plimsoll.dev/{signal}-avg-3s")].as_str();
    figure("memory").context("no memory")?;
    Ok(figure("cpu").with_context(|| format!("{name} has {annotations}"))?.parse()?)
}

#[tokio::test]
async fn a_cpu_burner_raises_the_annotation_through_each_source() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (sandbox, port) = (&cluster.sandbox, free_port()?);
    let mut exporter = Tool::NODE_EXPORTER.command()?;
    exporter.arg(format!("--web.listen-address=127.0.0.1:{port}"));
    let _exporter = sandbox.spawn(exporter)?;
    let target = (format!("127.0.0.1:{port}"), json!({"node": NODES[2]}));
    let prometheus = Prometheus::start(sandbox, Duration::from_secs(1), &[target]).await?;
    let address = json!({"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}});
    cluster.create_all([node(NODES[0]), node(NODES[1]).with(address), node(NODES[2])]).await?;

    let nats = Nats::start(sandbox).await?;
    let (kubeconfig, policy) = (cluster.kubeconfig(User::Annotator), sandbox.write("policy.yaml", POLICY)?);
    let (bus, port) = (["--nats-url", &nats.url], port.to_string());
    let collector = [
        ["--source", "host,node-exporter,prometheus"],
        ["--interval", "1s"],
        ["--node-name", NODES[0]],
        ["--exporter-port", &port],
        ["--prometheus-url", &prometheus.url],
        ["--kubeconfig", &cluster.kubeconfig(User::Collector)],
        bus,
    ];
    let _services = [
        Service::start(sandbox, "collector", collector.as_flattened()).await?,
        Service::start(sandbox, "aggregator", [bus, ["--policy", &policy]].as_flattened()).await?,
        Service::start(
            sandbox,
            "annotator",
            [bus, ["--policy", &policy], ["--kubeconfig", &kubeconfig]].as_flattened(),
        )
        .await?,
    ];

    let all_are = async |wanted: std::ops::Range<f64>| {
        until(async || {
            for name in NODES {
                let cpu = annotated_cpu(&cluster, name).await?;
                ensure!(wanted.contains(&cpu), "{name} is at {cpu}, and not in {wanted:?}");
            }
            Ok(())
        })
        .await
    };
    all_are(0.0..0.6).await?;
    let burners = sandbox.burn_cpus()?;
    all_are(0.85..1.001).await?;
    drop(burners);
    all_are(0.0..0.6).await
}
