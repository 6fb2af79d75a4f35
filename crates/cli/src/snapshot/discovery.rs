//! Finds the cluster's Prometheus, and reaches it by port forwarding, with the user's own rights.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use crate::cluster::Cluster;

/// How the names of the usual Services end, the likeliest first: kube-prometheus's, that of its chart, the one that the
/// operator makes for any Prometheus, and that of the plain chart.
const NAMES: [&str; 4] = ["prometheus-k8s", "-prometheus", "prometheus-operated", "prometheus-server"];

/// A port on loopback that leads to Prometheus, until this is dropped.
pub(super) struct Tunnel {
    pub(super) name: String,
    pub(super) url: Url,
    _task: JoinSet<()>,
}

struct Candidate {
    /// The lower the likelier.
    rank: (usize, bool),
    namespace: String,
    name: String,
    selector: String,
    port: IntOrString,
}

impl Candidate {
    fn of(service: Service) -> Option<Self> {
        let (namespace, name, spec) = (service.namespace()?, service.name_any(), service.spec?);
        let rank = (NAMES.iter().position(|usual| name.ends_with(usual))?, namespace != "monitoring");
        let port = spec
            .ports?
            .into_iter()
            .find(|it| it.port == 9090 || matches!(it.name.as_deref(), Some("web" | "http-web" | "http")))?;
        let selector =
            spec.selector?.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
        Some(Self {
            rank,
            namespace,
            name,
            selector,
            port: port.target_port.unwrap_or(IntOrString::Int(port.port)),
        })
    }

    /// The name of a pod that is ready, and its port.
    fn endpoint(&self, pod: &Pod) -> Option<(String, u16)> {
        pod.status
            .as_ref()?
            .conditions
            .iter()
            .flatten()
            .find(|it| it.type_ == "Ready" && it.status == "True")?;
        let mut ports = pod.spec.as_ref()?.containers.iter().flat_map(|it| it.ports.iter().flatten());
        let port = match &self.port {
            IntOrString::Int(port) => *port,
            IntOrString::String(name) => ports.find(|port| port.name.as_ref() == Some(name))?.container_port,
        };
        Some((pod.name_any(), port.try_into().ok()?))
    }
}

impl Tunnel {
    pub(super) async fn open(cluster: &Cluster) -> Result<Self> {
        let services = cluster.list(&cluster.api(None), ListParams::default(), Candidate::of).await;
        let services = services.context("cannot look for Prometheus: give --prometheus-url")?;
        let service = services.into_iter().min_by_key(|service| service.rank);
        let service = service.context("the cluster has no Service of Prometheus under a usual name, such as prometheus-k8s: give --prometheus-url")?;
        let name = format!("the Service {}/{}", service.namespace, service.name);
        let params = ListParams::default().labels(&service.selector);
        let endpoints = cluster
            .list(&cluster.api(Some(&service.namespace)), params, |pod| service.endpoint(&pod))
            .await?;
        let (pod, port) = endpoints
            .into_iter()
            .next()
            .with_context(|| format!("{name} has no pod that is ready: give --prometheus-url"))?;

        // A refusal is better told now than as a connection that closes.
        let pods = Api::<Pod>::namespaced(cluster.client.clone(), &service.namespace);
        let trial = cluster.call(pods.portforward(&pod, &[port])).await;
        trial
            .with_context(|| format!("cannot forward a port to {pod} of {name}, so give --prometheus-url"))?
            .abort();

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, mut task) = (format!("http://{}", listener.local_addr()?).parse()?, JoinSet::new());
        task.spawn(async move {
            // Queries go one at a time, but the connection of one that has timed out may linger.
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(forward(stream, pods.clone(), pod.clone(), port));
            }
        });
        Ok(Self { name, url, _task: task })
    }
}

async fn forward(mut local: TcpStream, pods: Api<Pod>, pod: String, port: u16) -> Option<()> {
    let mut remote = pods.portforward(&pod, &[port]).await.ok()?.take_stream(port)?;
    tokio::io::copy_bidirectional(&mut local, &mut remote).await.ok().map(drop)
}
