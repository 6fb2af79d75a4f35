//! The `prometheus` source: the series of node-exporter and cAdvisor, read from a Prometheus that already scrapes them.

mod cadvisor;
mod clusters;
mod gpus;
mod nodes;
mod past;
mod queries;
mod row;

use std::collections::BTreeMap;
use std::future::ready;

use anyhow::Result;
use cadvisor::{Cadvisor, Found};
use futures::StreamExt;
use nodes::Poller;
use past::Past;
use plimsoll_client::prometheus::Client;
use plimsoll_load::text;
use plimsoll_runtime::bus::Bus;
use plimsoll_runtime::{Service, describe, ticker};
use tokio::sync::watch;

use crate::Settings;
use crate::gpus::GpuSink;
use crate::nodes::watch_nodes;
use crate::pods::Pods;
use crate::sink::Sink;

pub(crate) async fn start(
    settings: &Settings,
    service: &Service,
    sink: Sink,
    pods: Pods,
    gpu_sink: GpuSink,
    bus: Bus,
) -> Result<impl Future<Output = ()> + use<>> {
    let mut poller = Poller::new(settings, service, sink)?;
    let changes = watch_nodes(settings, None, service.status.required("prometheus/nodes")).await?;
    let (mut gpu_ticker, mut ticker) = (ticker(gpu_sink.period), ticker(settings.interval(15)));
    let (mut client, selector) = (Client::new(&settings.prometheus)?, settings.prometheus.selector.clone());
    let reads_gpus = settings.partition.is_first() && settings.dcgm.selector.is_none();
    let gpus_check = reads_gpus.then(|| service.status.optional("prometheus/gpus"));
    let pods = read_pods(settings, service, pods, bus).await?;
    Ok(async move {
        // A slow round must not hold up the watch.
        let (sender, mut known) = watch::channel(BTreeMap::new());
        let follow = changes.for_each(|(name, addresses)| {
            sender.send_modify(|nodes| match addresses {
                Some(addresses) => drop(nodes.insert(name, addresses)),
                None => drop(nodes.remove(&name)),
            });
            ready(())
        });
        let with_gpus = known.clone();
        let gpus = async {
            let Some(check) = gpus_check else { return };
            loop {
                gpu_ticker.tick().await;
                let nodes = with_gpus.borrow().clone();
                match gpus::read(&client, &selector, &nodes).await.map(|gpus| gpu_sink.publish(gpus)) {
                    Ok(count) => check.pass(format!("reading {}", text::count(count as u64, "GPU"))),
                    Err(error) => {
                        check.fail(describe(&*error));
                        client.renew();
                    }
                }
            }
        };
        let poll = async {
            while known.wait_for(|nodes| !nodes.is_empty()).await.is_ok() {
                ticker.tick().await;
                let nodes = known.borrow().clone();
                poller.poll(&nodes).await;
            }
        };
        tokio::join!(follow, poll, pods, gpus);
    })
}

/// Pods are not divided between replicas: the first reads them all.
async fn read_pods(
    settings: &Settings,
    service: &Service,
    pods: Pods,
    bus: Bus,
) -> Result<impl Future<Output = ()> + use<>> {
    let (api, mut client) = (settings.kubeconfig.client().await?, Client::new(&settings.prometheus)?);
    let (mut cadvisor, mut ticker) =
        (Cadvisor::new(&settings.prometheus.selector), ticker(settings.usage_interval));
    let past = Past::new(Client::new(&settings.prometheus)?, &settings.prometheus.selector);
    let checks = settings.partition.is_first().then(|| {
        ["prometheus/cadvisor", "prometheus/pods", "prometheus/history"]
            .map(|name| service.status.optional(name))
    });
    Ok(async move {
        let Some([check, pods_check, history_check]) = checks else { return };
        let poll = async {
            loop {
                ticker.tick().await;
                match cadvisor.poll(&client, &pods).await {
                    Ok(Found { pods, ambiguous }) => check.list(
                        "these are in more than one cluster, and are not measured; give --prometheus-selector",
                        ambiguous.into_iter().map(|(namespace, name)| format!("{namespace}/{name}")),
                        format!("reading {}", text::count(pods as u64, "pod")),
                    ),
                    Err(error) => {
                        check.fail(describe(&*error));
                        client.renew();
                    }
                }
            }
        };
        let past = past.follow(&pods, pods_check.clone(), bus, history_check);
        tokio::join!(poll, past, pods.follow(api, None, pods_check));
    })
}
