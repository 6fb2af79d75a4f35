//! Scrapes the pods of dcgm-exporter.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use plimsoll_runtime::watch::{Event, Watch};
use plimsoll_runtime::{Service, describe, ticker};

use super::{GpuSink, Gpus, Metric};
use crate::exposition::Line;
use crate::flags::Partition;
use crate::targets::{Problem, supervise};

const DEADLINE: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 4 << 20;

/// How to find dcgm-exporter.
#[derive(Args, Clone, Debug)]
pub(crate) struct Dcgm {
    /// Scrape GPU load from the pods with these labels, such as app=nvidia-dcgm-exporter. The source prometheus needs none
    #[arg(
        long = "dcgm-selector",
        env = "PLIMSOLL_DCGM_SELECTOR",
        id = "dcgm_selector",
        value_name = "LABELS"
    )]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) selector: Option<String>,
    /// The port on which those pods serve their metrics
    #[arg(long = "dcgm-port", env = "PLIMSOLL_DCGM_PORT", id = "dcgm_port", value_name = "PORT")]
    #[arg(default_value_t = 9400, value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) port: u16,
}

/// The exporters that one collector scrapes.
pub(crate) struct Exporters<'a> {
    pub(crate) selector: &'a str,
    pub(crate) port: u16,
    pub(crate) only_on: Option<&'a str>,
    pub(crate) partition: Partition,
}

pub(crate) fn start(
    Exporters { selector, port, only_on, partition }: Exporters,
    api: kube::Client,
    service: &Service,
    sink: GpuSink,
) -> Result<impl Future<Output = ()> + use<>> {
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let http = http.tls_certs_only([]).timeout(DEADLINE).build()?;
    let pods = Watch::new(Api::<Pod>::all(api), service.status.optional("dcgm-exporter/pods"));
    let pods = pods
        .labels(selector)
        .fields(&only_on.map(|node| format!("spec.nodeName={node}")).unwrap_or_default());
    let targets = pods.events().filter_map(move |event| async move {
        match event {
            Event::Applied(pod) => {
                let name = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
                Some((name, place(pod).filter(|(node, _)| partition.holds(node))))
            }
            Event::Deleted((namespace, name)) => Some((format!("{namespace}/{name}"), None)),
            _ => None,
        }
    });
    Ok(supervise(
        targets,
        service.status.optional("dcgm-exporter"),
        sink.period,
        move |_, (node, ip), problem| {
            follow(http.clone(), node, SocketAddr::new(ip, port), sink.clone(), problem)
        },
    ))
}

/// The node and the address of a pod that runs.
fn place(pod: Pod) -> Option<(String, IpAddr)> {
    let status = pod.status.filter(|status| status.phase.as_deref() == Some("Running"))?;
    Some((pod.spec?.node_name?, status.pod_ip?.parse().ok()?))
}

async fn follow(http: reqwest::Client, node: String, address: SocketAddr, sink: GpuSink, problem: Problem) {
    let mut ticker = ticker(sink.period);
    loop {
        ticker.tick().await;
        problem.send_replace(match scrape(&http, &node, address).await.map(|gpus| sink.publish(gpus)) {
            Ok(0) => Some("it gives no GPU's activity; MIG needs DCGM_FI_PROF_GR_ENGINE_ACTIVE".into()),
            Ok(_) => None,
            Err(error) => Some(describe(&*error)),
        });
    }
}

async fn scrape(http: &reqwest::Client, node: &str, address: SocketAddr) -> Result<Gpus> {
    let mut response = http.get(format!("http://{address}/metrics")).send().await?.error_for_status()?;
    let (mut body, mut gpus) = (Vec::new(), Gpus::default());
    while let Some(chunk) = response.chunk().await? {
        ensure!(body.len() + chunk.len() <= MAX_BYTES, "the scrape is larger than 4 MiB");
        body.extend(chunk);
    }
    for line in String::from_utf8_lossy(&body).lines().filter_map(|line| Line::parse(line).ok()?) {
        if let Some(metric) = Metric::named(line.name) {
            gpus.add(
                node,
                metric,
                line.value,
                |name| line.label(name),
                ["namespace", "pod"].map(|it| line.label(it)),
            );
        }
    }
    Ok(gpus)
}
