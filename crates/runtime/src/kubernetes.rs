//! The way to the API server: a client, and deadlines.

use std::fmt::Debug;
use std::future::ready;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use kube::client::ClientBuilder;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::Check;
pub use crate::calls::{CallError, call};
use crate::calls::{DEADLINE, WATCH_SECONDS};
use crate::metrics::Meter;
use crate::settings::Kubeconfig;
pub use crate::watch::event::Key;
use crate::watch::{Event, Watch};

/// The last release of Kubernetes whose fields for placement are each honoured or refused by name.
const NEWEST_KNOWN: u32 = 37;

impl Kubeconfig {
    /// A client. No request is made yet, so the API server need not be up.
    pub async fn client(&self) -> Result<Client> {
        client(self.config().await?)
    }

    /// The settings that [`client`](Self::client) uses.
    pub async fn config(&self) -> Result<Config> {
        match &self.kubeconfig {
            Some(path) => {
                read_config(path, None).await.with_context(|| format!("--kubeconfig {}", path.display()))
            }
            None => infer_config().await,
        }
    }
}

/// A client with these settings. No request is made yet.
pub fn client(config: Config) -> Result<Client> {
    let meter = Meter::of(&config);
    let builder = ClientBuilder::try_from(config).context("cannot make a client from the kubeconfig")?;
    Ok(builder.with_layer(&meter).build())
}

/// The settings in a kubeconfig, perhaps for another `server` than it names.
pub async fn read_config(path: &Path, server: Option<&str>) -> Result<Config> {
    let mut file = kube::config::Kubeconfig::read_from(path)?;
    if let Some(server) = server {
        for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            let has_tls = cluster.certificate_authority.is_some()
                || cluster.certificate_authority_data.is_some()
                || cluster.insecure_skip_tls_verify == Some(true);
            cluster.server = Some(with_scheme(server, if has_tls { "https" } else { "http" }));
        }
    }
    Ok(with_deadlines(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?))
}

/// The settings in `$KUBECONFIG` or `~/.kube/config`, or else those of the pod's service account.
pub async fn infer_config() -> Result<Config> {
    Config::infer().await.map(with_deadlines).context("no cluster is configured: give --kubeconfig")
}

/// The settings of the pod's service account.
pub fn in_cluster_config() -> Result<Config> {
    Ok(with_deadlines(Config::incluster()?))
}

/// The settings for a server that asks for no credentials.
pub fn anonymous_config(server: &str) -> Result<Config> {
    Ok(with_deadlines(Config::new(with_scheme(server, "http").parse()?)))
}

/// client-go takes `HOST:PORT` for a URL.
fn with_scheme(server: &str, scheme: &str) -> String {
    if server.contains("://") { server.into() } else { format!("{scheme}://{server}") }
}

fn with_deadlines(mut config: Config) -> Config {
    // A write that is repeated behind its caller's back may be refused although it has succeeded.
    config.default_retry = false;
    config.connect_timeout = Some(DEADLINE);
    config.read_timeout = Some(Duration::from_secs(WATCH_SECONDS.into()) + DEADLINE);
    config
}

/// What a watch reports.
#[derive(Debug)]
pub enum Watched<K> {
    /// The object is new, or may have changed.
    Applied(K),
    /// The object is gone. This is also reported for one that went while the watch was broken.
    Deleted(Key),
    /// Every object that exists has been reported.
    Listed,
    /// The server does not have this API.
    Absent,
}

/// A [`Watch`] of an API that may be absent, without its word on when it is behind.
pub fn watch<K>(api: Api<K>, fields: &str, check: Check) -> impl Stream<Item = Watched<K>> + Send + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    watch_and_relist(api, fields, check, Arc::default())
}

/// The same, but it lists again whenever `relist` is notified.
pub fn watch_and_relist<K>(
    api: Api<K>,
    fields: &str,
    check: Check,
    relist: Arc<Notify>,
) -> impl Stream<Item = Watched<K>> + Send + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    Watch::new(api, check).fields(fields).relist_on(relist).optional().events().filter_map(|event| {
        ready(match event {
            Event::Applied(object) => Some(Watched::Applied(object)),
            Event::Deleted(key) => Some(Watched::Deleted(key)),
            Event::Listed(_) => Some(Watched::Listed),
            Event::Absent => Some(Watched::Absent),
            Event::Unreadable(..) | Event::Behind | Event::Resumed => None,
        })
    })
}

/// Keeps `check` in step with whether the API server answers.
pub async fn probe(client: Client, check: Check) {
    let mut ticker = crate::ticker(Duration::from_secs(5));
    loop {
        ticker.tick().await;
        match call(client.apiserver_version()).await {
            Ok(version) => check.pass(format!("Kubernetes {}", version.git_version)),
            Err(error) => check.fail(error),
        }
    }
}

/// Keeps `check` in step with whether the API server is of a release that Plimsoll knows.
pub async fn compare_version(client: Client, check: Check) {
    check.pass("not known yet");
    let mut ticker = crate::ticker(Duration::from_mins(1));
    loop {
        ticker.tick().await;
        let Ok(version) = call(client.apiserver_version()).await else {
            ticker.reset_after(Duration::from_secs(5));
            continue;
        };
        let version = version.git_version;
        if version.split('.').nth(1).and_then(|minor| minor.parse().ok()) > Some(NEWEST_KNOWN) {
            check.fail(format!(
                "Kubernetes {version} is newer than 1.{NEWEST_KNOWN}, and may have rules for placement that are ignored"
            ));
        } else {
            check.pass(format!("Kubernetes {version} is known"));
        }
    }
}
