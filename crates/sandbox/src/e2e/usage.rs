//! Sees the use of the pod `web`, which burns up to its limit of 300m, reach a profile by each way from a real kubelet.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_load::Signal;
use plimsoll_tools::Tool;
use serde_json::json;

use crate::placing::Pipeline;
use crate::servers::get;
use crate::{Cluster, Prometheus, User, until, until_within};

pub(super) async fn check(cluster: &Cluster, node: &str, ip: &str) -> Result<()> {
    until_within(Duration::from_mins(2), async || {
        let metrics = get(&format!("http://{ip}:7421/metrics")).await?;
        ensure!(
            metrics.contains(r#"plimsoll_aggregator_usage_total{result="used"}"#),
            "no pod's reading has come"
        );
        Ok(())
    })
    .await?;
    println!("The chart's collector reads its local kubelet.");

    let job = json!({
        "job_name": "cadvisor", "scheme": "https", "metrics_path": "/metrics/cadvisor",
        "tls_config": {"insecure_skip_verify": true},
        "authorization": {"credentials": cluster.sandbox.password("admin")},
        "static_configs": [{"targets": [format!("{ip}:10250")]}],
    });
    let mut exporter = Tool::NODE_EXPORTER.command()?;
    exporter.arg(format!("--web.listen-address={ip}:9100"));
    let _exporter = cluster.sandbox.spawn(exporter)?;
    let nodes = json!({"job_name": "node", "static_configs": [{"targets": [format!("{ip}:9100")]}]});
    let prometheus =
        Prometheus::with_jobs(Tool::PROMETHEUS, &cluster.sandbox, Duration::from_secs(5), &[job, nodes])
            .await?;
    let (local, url) = (format!("--node-name={node}"), format!("--prometheus-url={}", prometheus.url));
    let admin = format!("--kubeconfig={}", cluster.kubeconfig(User::Admin));

    for (way, args) in [
        ("the API server's proxy", &["--source=kubelet"][..]),
        ("the kubelet itself", &["--source=kubelet", &local, "--kubelet-insecure-tls", &admin]),
        (
            "every kubelet directly",
            &["--source=kubelet", "--kubelet-direct", "--kubelet-insecure-tls", &admin],
        ),
        ("cAdvisor's series in Prometheus", &["--source=prometheus", &url]),
    ] {
        let mut pipeline = Pipeline::start(cluster, "").await?;
        pipeline.collect(cluster, &[args, &["--interval=5s", "--usage-interval=10s"]].concat()).await?;
        let typical = until_within(Duration::from_mins(2), async || {
            let typical = pipeline.aggregator.profile("web").await?.typical().context("no reading")?;
            ensure!((250.0..350.0).contains(&typical.cpu) && typical.memory > 0.0, "web uses {typical:?}");
            Ok(typical)
        });
        let typical = typical
            .await
            .with_context(|| format!("{way}:\n{}", pipeline.collectors[0].process.last_words()))?;
        let cpu =
            until(async || pipeline.aggregator.load(node).await?.signals[Signal::Cpu].context("no CPU"))
                .await?;
        println!(
            "Through {way}, the pod uses {:.0}m, and the node's CPU is at {}.",
            typical.cpu, cpu.average
        );
        pipeline.wipe()?;
    }
    Ok(())
}
