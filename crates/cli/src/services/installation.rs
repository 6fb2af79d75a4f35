//! Finds the chart's pods, and reaches them by port forwarding, with the user's own rights.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use kube::api::ListParams;
use tokio::sync::OnceCell;
use tonic::transport::{Channel, Endpoint};

use crate::cluster::{Cluster, code};

pub(crate) const SCHEDULER: &str = "scheduler";
pub(crate) const AGGREGATOR: &str = "aggregator";
/// In the order of the data.
pub(crate) const COMPONENTS: [&str; 4] = ["collector", AGGREGATOR, "annotator", SCHEDULER];

const USUAL_NAMESPACE: &str = "plimsoll";
const TRIES: usize = 3;

/// One release of the chart.
pub(crate) struct Installation<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) namespace: String,
    /// Those that are ready come first, and then the older.
    pub(crate) replicas: Vec<Replica>,
    certificate: OnceCell<Secret>,
}

/// A pod of one of the four services.
pub(crate) struct Replica {
    pub(crate) component: &'static str,
    pub(crate) name: String,
    pub(crate) node: String,
    /// Why its container does not run, if it does not.
    trouble: Option<String>,
    pub(crate) is_ready: bool,
    pub(crate) has_webhook: bool,
    pub(crate) trace_url: Option<String>,
    namespace: String,
    created_at: Option<plimsoll_load::Time>,
    port: u16,
    client_secret: String,
}

/// No service has a pod in this namespace, which was the first to be looked in.
#[derive(Debug, thiserror::Error)]
#[error(
    "no pod of Plimsoll's chart was found: install it, or give --install-namespace, or --scheduler-url and --aggregator-url"
)]
struct Empty(String);

impl Replica {
    pub(crate) fn runs(&self) -> bool {
        self.trouble.is_none()
    }

    fn of(pod: &Pod) -> Option<Self> {
        let component = pod.labels().get("app.kubernetes.io/component")?;
        let component = COMPONENTS.into_iter().find(|known| known == component)?;
        let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
        let ports = || spec.containers.iter().flat_map(|container| container.ports.iter().flatten());
        let named = |name| ports().find(|port| port.name.as_deref() == Some(name));
        let port = named("grpc")?;
        let mut secrets =
            spec.volumes.iter().flatten().filter_map(|volume| volume.secret.as_ref()?.secret_name.as_deref());
        let prefix = secrets.find_map(|name| name.strip_suffix(&format!("-{component}-tls")))?;
        let container =
            status.container_statuses.iter().flatten().find(|container| container.name == component);
        let state = container.and_then(|container| container.state.as_ref());
        let reason =
            state.and_then(|state| state.waiting.as_ref()?.reason.clone()).or_else(|| status.phase.clone());
        Some(Self {
            component,
            name: pod.name_any(),
            node: spec.node_name.clone().unwrap_or_default(),
            trouble: state.is_none_or(|state| state.running.is_none()).then(|| reason.unwrap_or_default()),
            is_ready: container.is_some_and(|container| container.ready),
            has_webhook: named("webhook").is_some(),
            trace_url: pod.annotations().get("plimsoll.dev/trace-url").cloned(),
            namespace: pod.namespace()?,
            created_at: pod.creation_timestamp().map(|time| time.0.into()),
            port: port.container_port.try_into().ok()?,
            client_secret: format!("{prefix}-client-tls"),
        })
    }
}

async fn replicas_in(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Replica>> {
    let params = ListParams::default()
        .labels("app.kubernetes.io/name=plimsoll")
        .fields("status.phase!=Failed,status.phase!=Succeeded");
    let keep = |pod: Pod| Replica::of(&pod).filter(|_| pod.metadata.deletion_timestamp.is_none());
    cluster.list(&cluster.api(namespace), params, keep).await
}

impl<'a> Installation<'a> {
    pub(super) async fn find(cluster: &'a Cluster, namespace: Option<&str>) -> Result<Self> {
        let first = namespace.unwrap_or(USUAL_NAMESPACE);
        let mut replicas = replicas_in(cluster, Some(first)).await;
        if namespace.is_none()
            && replicas.as_ref().map_or_else(|error| code(error) == Some(403), Vec::is_empty)
        {
            replicas = replicas_in(cluster, None).await.or(replicas);
        }
        let mut replicas = replicas.context("cannot look for Plimsoll's pods (the chart's Role `reader` allows it, and --install-namespace says where)")?;
        let namespaces: Vec<_> = replicas
            .iter()
            .map(|replica| replica.namespace.clone())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        ensure!(
            namespaces.len() < 2,
            "Plimsoll runs in {}: choose with --install-namespace",
            namespaces.join(" and ")
        );
        let namespace = namespaces.into_iter().next().ok_or_else(|| Empty(first.into()))?;
        replicas.sort_by_key(|replica| (!replica.is_ready, replica.created_at));
        Ok(Self { cluster, namespace, replicas, certificate: OnceCell::new() })
    }

    /// Where the chart was expected, if the search has failed only because no service has a pod.
    pub(crate) fn found_empty(error: &anyhow::Error) -> Option<&str> {
        error.downcast_ref().map(|Empty(namespace)| namespace.as_str())
    }

    pub(crate) fn of(&self, component: &str) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(move |replica| replica.component == component)
    }

    pub(crate) async fn connect_any(&self, component: &str) -> Result<Channel> {
        let mut first_error = None;
        for replica in self.of(component).take(TRIES) {
            match self.connect(replica).await {
                Ok(channel) => return Ok(channel),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| {
            anyhow!(
                "the namespace {} has no {component}: scale it up, or give --{component}-url",
                self.namespace
            )
        }))
    }

    pub(crate) async fn connect(&self, replica: &Replica) -> Result<Channel> {
        let (Self { cluster, namespace, .. }, Replica { component, name, port, client_secret, .. }) =
            (self, replica);
        if let Some(trouble) = &replica.trouble {
            bail!(
                "the {component} {name} does not run ({trouble}): see `kubectl -n {namespace} describe pod {name}`"
            );
        }
        let secrets = cluster.api::<Secret>(Some(namespace));
        let secret = self.certificate.get_or_try_init(|| cluster.get(&secrets, client_secret)).await;
        let secret =
            secret.context("cannot read the client's certificate (the chart's Role `reader` allows it)")?;
        let tls = plimsoll_client::mutual_tls(&format!("plimsoll-{component}"), |key| -> Result<_> {
            let value = secret.data.as_ref().and_then(|data| data.get(key));
            Ok(value.with_context(|| format!("the Secret {client_secret} has no {key}"))?.0.clone())
        })?;
        let pods = kube::Api::<Pod>::namespaced(cluster.client.clone(), namespace);
        let forwarded = cluster.call(pods.portforward(name, &[*port])).await;
        let mut stream =
            forwarded.with_context(|| format!("cannot forward a port to {name}"))?.take_stream(*port);
        let connector = tower::service_fn(move |_| {
            std::future::ready(stream.take().map(TokioIo::new).ok_or("the forwarded port has closed"))
        });
        let endpoint = Endpoint::from_static("https://forwarded").tls_config(tls)?;
        let connected =
            tokio::time::timeout(cluster.deadline, endpoint.connect_with_connector(connector)).await;
        connected.map_err(|_| anyhow!("timed out")).and_then(|result| Ok(result?)).with_context(|| {
            format!("no verified connection to {name} (see `kubectl -n {namespace} logs {name}`)")
        })
    }
}
