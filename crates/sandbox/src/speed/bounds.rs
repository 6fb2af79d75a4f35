//! The collector's memory when every answer of Prometheus is as large as it may be, and NATS is away.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::Bytes;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::fleet::{create, node_name, plain_node};
use super::meter;
use crate::objects::{With, pod};
use crate::{Cluster, Service, User, free_port, until_within};

const NODES: usize = 5000;
const PODS: usize = 16_000;
const SERIES: usize = 500_000;
const BYTES: usize = 64 << 20;

/// An answer with the most series, padded to nearly the most bytes. `labels` are each one's own.
fn answer(value: f64, labels: impl Fn(usize) -> String) -> String {
    let mut body = String::from(r#"{"status":"success","data":{"result":["#);
    for index in 0..SERIES {
        let labels = labels(index);
        let padding = "x".repeat(BYTES / SERIES - labels.len() - 58);
        let _ = write!(body, r#"{{"metric":{{{labels},"job":"{padding}"}},"value":[2e9,"{value:010.0}"]}},"#);
    }
    body.pop();
    body + "]}}"
}

/// Stands in for a Prometheus that holds a hundred targets for each node, and 31 containers for each pod.
async fn serve(listener: TcpListener) {
    let of_nodes = |index| format!(r#""node":"{}","replica":"{}""#, node_name(index % NODES), index / NODES);
    let of_pods = |index| {
        format!(r#""namespace":"default","pod":"p{:05}","container":"c{:02}""#, index % PODS, index / PODS)
    };
    let figures = Arc::new([answer(0.0, of_nodes), answer(1.0, of_pods)].map(Bytes::from));
    let router = axum::Router::new().fallback(async move |form: String| {
        let is_of_pods = form.contains("container_");
        if form.contains("&time=") {
            return figures[usize::from(is_of_pods)].clone();
        }
        let scraped_at = (plimsoll_runtime::now().millis() / 1000) as f64;
        if is_of_pods { answer(scraped_at, of_pods) } else { answer(scraped_at, of_nodes) }.into()
    });
    drop(axum::serve(listener, router).await);
}

/// Prints its peak, once it has read every node and its buffer of pods' readings has overflowed.
pub async fn run() -> Result<()> {
    let cluster = Cluster::start().await?;
    let running = |index| pod(&format!("p{index:05}"), "0").with(json!({"status": {"phase": "Running"}}));
    create(&cluster, (0..NODES).map(plain_node).chain((0..PODS).map(running))).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let args = [
        "--source=prometheus",
        "--interval=1s",
        "--usage-interval=1s",
        &format!("--prometheus-url=http://{}", listener.local_addr()?),
        &format!("--nats-url=nats://127.0.0.1:{}", free_port()?),
        &format!("--kubeconfig={}", cluster.kubeconfig(User::Collector)),
    ];
    let _server = AbortOnDropHandle::new(tokio::spawn(serve(listener)));
    let collector = Service::spawn(&cluster.sandbox, "collector", &args)?;
    until_within(Duration::from_mins(10), async || {
        let samples = collector.metric("plimsoll_collector_samples_buffered", &[]).await?;
        let dropped = collector.metric("plimsoll_collector_usage_dropped_total", &[]).await?;
        ensure!(
            samples >= NODES as f64 && dropped > 0.0,
            "it is not done:\n{}",
            collector.process.last_words()
        );
        Ok(())
    })
    .await?;
    println!(
        "At its bounds, the collector used {:.0} MiB at most",
        meter::peak_memory(collector.process.id())?
    );
    Ok(())
}
