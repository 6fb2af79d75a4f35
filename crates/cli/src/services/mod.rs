//! The way to Plimsoll's services: by an address, or else through the API server.

mod installation;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
pub(crate) use installation::{AGGREGATOR, COMPONENTS, Installation, Replica, SCHEDULER};
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::ListParams;
use kube::core::Request;
use parking_lot::Mutex;
use plimsoll_client::mutual_tls;
use plimsoll_protos::v1;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use plimsoll_protos::v1::status_service_client::StatusServiceClient;
use tokio::sync::OnceCell;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status, Streaming};

use crate::cluster::{self, Cluster, code};
use crate::files;

#[derive(clap::Args)]
pub(crate) struct Access {
    #[command(flatten)]
    pub(crate) flags: cluster::Flags,
    /// The namespace that Plimsoll runs in [default: plimsoll, or else the only one that has it]
    #[arg(long, env = "PLIMSOLL_INSTALL_NAMESPACE", global = true, value_name = "NAME", value_parser = cluster::name)]
    install_namespace: Option<String>,
    /// A scheduler's gRPC address, in place of discovery
    #[arg(long, env = "PLIMSOLL_SCHEDULER_URL", global = true, value_name = "URL")]
    scheduler_url: Option<String>,
    /// An aggregator's, likewise
    #[arg(long, env = "PLIMSOLL_AGGREGATOR_URL", global = true, value_name = "URL")]
    aggregator_url: Option<String>,
    /// A folder with tls.crt, tls.key and ca.crt, for addresses that begin with https
    #[arg(long, env = "PLIMSOLL_TLS_DIR", global = true, value_name = "FOLDER")]
    tls_dir: Option<PathBuf>,
    #[arg(skip)]
    cluster: OnceCell<Cluster>,
    #[arg(skip)]
    connections: Mutex<HashMap<String, Connection>>,
    /// When the API server last allowed a list, by its path.
    #[arg(skip)]
    allowed: Mutex<HashMap<String, Instant>>,
}

/// A service that has been found. Whoever asks again and again does not look for it each time.
#[derive(Clone)]
struct Connection {
    channel: Channel,
    /// Where the chart says that Jaeger is.
    trace_url: Option<String>,
    made_at: Instant,
}

/// After this a service is looked for again, since another replica may lead by then.
const CONNECTION_LASTS: Duration = Duration::from_mins(1);
/// Even a list of one costs a large cluster's API server, so a console does not ask for each page.
const PERMISSION_LASTS: Duration = Duration::from_mins(1);

impl Access {
    pub(crate) async fn cluster(&self) -> Result<&Cluster> {
        self.cluster.get_or_try_init(|| Cluster::new(&self.flags)).await
    }

    pub(crate) async fn installation(&self) -> Result<Installation<'_>> {
        Installation::find(self.cluster().await?, self.install_namespace.as_deref()).await
    }

    pub(crate) fn url(&self, component: &str) -> Option<&str> {
        match component {
            SCHEDULER => self.scheduler_url.as_deref(),
            AGGREGATOR => self.aggregator_url.as_deref(),
            _ => None,
        }
    }

    pub(crate) async fn connect(&self, component: &str) -> Result<Channel> {
        let known = self.connections.lock().get(component).cloned();
        if let Some(known) = known.filter(|known| known.made_at.elapsed() < CONNECTION_LASTS) {
            return Ok(known.channel);
        }
        let (channel, trace_url) = if let Some(url) = self.url(component) {
            (self.dial(component, url).await?, None)
        } else {
            let installation = self.installation().await?;
            let channel = match self.leader(&installation, component).await {
                Some(leader) => leader,
                None => installation.connect_any(component).await?,
            };
            (channel, installation.of(component).find_map(|replica| replica.trace_url.clone()))
        };
        let connection = Connection { channel: channel.clone(), trace_url, made_at: Instant::now() };
        self.connections.lock().insert(component.into(), connection);
        Ok(channel)
    }

    /// Of several schedulers, only the one that leads remembers the latest decisions.
    async fn leader(&self, installation: &Installation<'_>, component: &str) -> Option<Channel> {
        let ready: Vec<_> = installation.of(component).filter(|replica| replica.is_ready).collect();
        if component != SCHEDULER || ready.len() < 2 {
            return None;
        }
        for replica in ready {
            let Ok(channel) = installation.connect(replica).await else { continue };
            let mut client = StatusServiceClient::new(channel.clone());
            let status = self.call(component, client.get_status(v1::GetStatusRequest {})).await;
            let leads = |check: &v1::Check| check.name == "lease" && check.detail == "leading";
            if status.is_ok_and(|status| status.get_ref().checks.iter().any(leads)) {
                return Some(channel);
            }
        }
        None
    }

    /// The chart's `traceUrl`, once a scheduler has been found.
    pub(crate) fn trace_url(&self) -> Option<String> {
        self.connections.lock().get(SCHEDULER)?.trace_url.clone()
    }

    /// That of the flag, or else of the context.
    pub(crate) async fn namespace(&self) -> String {
        let stated = || self.flags.namespace.clone().unwrap_or_else(|| "default".into());
        self.cluster().await.map_or_else(|_| stated(), |cluster| cluster.namespace.clone())
    }

    /// A scheduler, for a user who may list what its answer is about.
    pub(crate) async fn scheduler_for<K: Resource<DynamicType = ()>>(&self) -> Result<Channel> {
        if self.scheduler_url.is_none() {
            self.list_one::<K>(None).await?;
        }
        self.connect(SCHEDULER).await
    }

    /// Whether the API server refuses the user a list of these, in one namespace or in all. Whoever has a service's
    /// address needs no API server, so one that is not there refuses nothing.
    pub(crate) async fn is_denied<K: Resource<DynamicType = ()>>(&self, namespace: Option<&str>) -> bool {
        self.list_one::<K>(namespace).await.is_err_and(|error| code(&error).is_some())
    }

    pub(crate) async fn may_list_pods(&self, namespace: Option<&str>) -> Result<()> {
        let whose = namespace.map_or("of all namespaces".into(), |namespace| format!("in {namespace}"));
        ensure!(!self.is_denied::<Pod>(namespace).await, "you may not list the pods {whose}");
        Ok(())
    }

    async fn list_one<K: Resource<DynamicType = ()>>(&self, namespace: Option<&str>) -> Result<()> {
        let (cluster, path) = (self.cluster().await?, K::url_path(&(), namespace));
        self.allowed.lock().retain(|_, at| at.elapsed() < PERMISSION_LASTS);
        if !self.allowed.lock().contains_key(&path) {
            let request = Request::new(&path).list_metadata(&ListParams::default().limit(1))?;
            cluster.call(cluster.client.request_text(request)).await?;
            self.allowed.lock().insert(path, Instant::now());
        }
        Ok(())
    }

    pub(crate) async fn dial(&self, component: &str, url: &str) -> Result<Channel> {
        let endpoint = Endpoint::from_shared(url.to_owned())
            .ok()
            .filter(|endpoint| matches!(endpoint.uri().scheme_str(), Some("http" | "https")));
        let mut endpoint = endpoint.with_context(|| {
            format!("the {component}'s address is {url:?}: expected http://HOST:PORT or https://HOST:PORT")
        })?;
        if url.starts_with("https") {
            let folder = self.tls_dir.as_ref().with_context(|| format!("{url} needs --tls-dir"))?;
            let tls =
                mutual_tls(&format!("plimsoll-{component}"), |name| files::read(&folder.join(name), 1))?;
            endpoint = endpoint.tls_config(tls)?;
        }
        let connected = tokio::time::timeout(self.flags.request_timeout, endpoint.connect()).await;
        connected.map_err(|_| anyhow!("timed out")).and_then(|result| Ok(result?)).with_context(|| {
            format!(
                "cannot reach the {component} at {url} (see that it runs, and that this is its --grpc-addr)"
            )
        })
    }

    /// Makes a call, with a deadline.
    pub(crate) async fn call<T>(
        &self,
        component: &str,
        call: impl Future<Output = tonic::Result<T>>,
    ) -> Result<T> {
        let result = tokio::time::timeout(self.flags.request_timeout, call).await;
        result.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer in time"))).map_err(|status| {
            self.connections.lock().remove(component);
            let advice = match status.code() {
                Code::Unimplemented => "Upgrade it, or check its address",
                _ => "Run `plimsoll doctor`",
            };
            let cause =
                if status.message().is_empty() { status.code().description() } else { status.message() };
            anyhow!("the {component} has not answered: {cause}. {advice}")
        })
    }

    /// Gives `take` each message, until the stream ends or `take` returns true.
    pub(crate) async fn read<T>(
        &self,
        component: &str,
        mut stream: Streaming<T>,
        mut take: impl FnMut(T) -> bool,
    ) -> Result<()> {
        const MESSAGES: usize = 100_000;
        let mut count = 0;
        while self.call(component, stream.message()).await?.is_some_and(|message| !take(message)) {
            count += 1;
            ensure!(count < MESSAGES, "the {component}'s answer does not end");
        }
        Ok(())
    }

    pub(crate) async fn nodes(
        &self,
        scheduler: &mut InspectServiceClient<Channel>,
    ) -> Result<Vec<v1::NodeState>> {
        let stream = self.call(SCHEDULER, scheduler.list_nodes(v1::ListNodesRequest {})).await?.into_inner();
        let mut nodes = Vec::new();
        let take = |page: v1::ListNodesResponse| {
            nodes.extend(page.nodes);
            false
        };
        self.read(SCHEDULER, stream, take).await?;
        Ok(nodes)
    }
}

/// Turns an answer that the caller expects into `None`.
pub(crate) fn unless<T>(code: Code, result: tonic::Result<tonic::Response<T>>) -> tonic::Result<Option<T>> {
    result
        .map(|response| Some(response.into_inner()))
        .or_else(|status| if status.code() == code { Ok(None) } else { Err(status) })
}
