//! The way to the API server, as kubectl finds it.

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::api::ListParams;
use kube::client::UpgradeConnectionError::ProtocolSwitch;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use plimsoll_client::Lenient;
use serde::de::DeserializeOwned;

const PAGE: u32 = 500;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Flags {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, env = "PLIMSOLL_KUBECONFIG", global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, env = "PLIMSOLL_CONTEXT", global = true, value_name = "NAME")]
    context: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", env = "PLIMSOLL_AS", global = true, value_name = "USER")]
    user: Option<String>,
    /// The namespace of the pods [default: the context's]
    #[arg(short, long, env = "PLIMSOLL_NAMESPACE", global = true, value_name = "NAME", value_parser = name)]
    pub(crate) namespace: Option<String>,
    /// How long one call may take
    #[arg(
        long,
        env = "PLIMSOLL_REQUEST_TIMEOUT",
        global = true,
        default_value = "15s",
        value_name = "DURATION"
    )]
    #[arg(value_parser = timeout)]
    pub(crate) request_timeout: Duration,
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    plimsoll_load::parse_duration(text).ok_or("expected a duration with its unit, such as 10s")
}

/// Names become parts of paths.
pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    plimsoll_load::is_node_name(text)
        .then(|| text.into())
        .ok_or("expected lower-case letters, digits, `-` and `.`")
}

pub(crate) struct Cluster {
    pub(crate) client: Client,
    /// That of the flag, or else of the context.
    pub(crate) namespace: String,
    server: String,
    pub(crate) deadline: Duration,
}

/// The API server's answer, when that is no.
#[derive(Debug, thiserror::Error)]
#[error("{message}{}", match .code {
    401 => ". Log in to the cluster again",
    403 => ". Ask an administrator for that right",
    _ => "",
})]
struct Refusal {
    code: u16,
    message: String,
}

/// The HTTP status behind an error, if the API server has refused.
pub(crate) fn code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.code)
}

/// `None` if the object is not there.
pub(crate) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if code(&error) == Some(404) { Ok(None) } else { Err(error) })
}

impl Cluster {
    pub(crate) async fn new(flags: &Flags) -> Result<Self> {
        let options = KubeConfigOptions { context: flags.context.clone(), ..KubeConfigOptions::default() };
        let config = async {
            anyhow::Ok(match (&flags.kubeconfig, &flags.context) {
                (Some(path), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::from_kubeconfig(&options)
                    .await
                    .or_else(|error| Config::incluster().map_err(|_| error))?,
            })
        };
        let mut config =
            config.await.context("no cluster is configured: check --kubeconfig and --context")?;
        config.auth_info.impersonate = flags.user.clone().or(config.auth_info.impersonate);
        Ok(Self {
            namespace: flags.namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            server: config.cluster_url.to_string(),
            deadline: flags.request_timeout,
            client: config.try_into().context("cannot make a client from the kubeconfig")?,
        })
    }

    pub(crate) async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let unreachable =
            || format!("no answer from the API server at {} (does `kubectl version` work?)", self.server);
        let result = tokio::time::timeout(self.deadline, request).await.map_err(|_| anyhow!("timed out"));
        result.with_context(unreachable)?.map_err(|error| match error {
            kube::Error::Api(status) => Refusal { code: status.code, message: status.message }.into(),
            kube::Error::UpgradeConnection(ProtocolSwitch(status)) => {
                Refusal { code: status.as_u16(), message: format!("pods/portforward has answered {status}") }
                    .into()
            }
            other => anyhow::Error::new(other).context(unreachable()),
        })
    }

    pub(crate) async fn get<K: Clone + Debug + DeserializeOwned>(
        &self,
        api: &Api<Lenient<K>>,
        name: &str,
    ) -> Result<K> {
        self.call(api.get(name)).await.map(Lenient::into_inner)
    }

    /// What `keep` makes of each object. Only one page of whole objects is held at a time.
    pub(crate) async fn list<K: Clone + Debug + DeserializeOwned, T>(
        &self,
        api: &Api<Lenient<K>>,
        params: ListParams,
        mut keep: impl FnMut(K) -> Option<T>,
    ) -> Result<Vec<T>> {
        let (mut params, mut kept) = (params.limit(PAGE), Vec::new());
        loop {
            let page = self.call(api.list(&params)).await?;
            kept.extend(page.items.into_iter().map(Lenient::into_inner).filter_map(&mut keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    /// Objects of one namespace, or of all.
    pub(crate) fn api<K>(&self, namespace: Option<&str>) -> Api<Lenient<K>>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        namespace.map_or_else(
            || Api::all(self.client.clone()),
            |namespace| Api::namespaced(self.client.clone(), namespace),
        )
    }
}
