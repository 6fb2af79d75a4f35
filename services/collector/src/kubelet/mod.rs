//! The `kubelet` source: the use of nodes and of their pods, from one kubelet or through the API server.

mod summary;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{AsyncReadExt, StreamExt};
use kube::config::AuthInfo;
use kube::{Client, Config};
use plimsoll_runtime::kubernetes::Key;
use plimsoll_runtime::settings::read_small;
use plimsoll_runtime::{Service, describe, now, ticker};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use summary::Summary;
use tokio::sync::Semaphore;
use url::Url;

use crate::Settings;
use crate::flags::Local;
use crate::nodes::{Addresses, watch_nodes};
use crate::pods::{Dropped, Pods};
use crate::sink::Sink;
use crate::targets::{Problem, supervise};
use crate::usage::PodCgroups;

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 16 << 20;
/// What all the summaries that are being read may hold.
const MAX_BYTES_IN_ALL: usize = 128 << 20;
const CHUNK: usize = 64 << 10;

enum Route {
    Proxy(Client),
    Direct(Box<Config>, Option<Url>),
}

struct Scraper {
    route: Route,
    interval: Duration,
    usage_interval: Duration,
    sink: Sink,
    pods: Pods,
    bytes: Semaphore,
}

pub(crate) async fn start(
    settings: &Settings,
    service: &Service,
    sink: Sink,
    pods: Pods,
) -> Result<impl Future<Output = ()> + use<>> {
    let (client, only) = (settings.kubeconfig.client().await?, settings.node_name.clone());
    let route = if only.is_some() || settings.kubelet.is_direct {
        let config = settings.kubelet.config(settings.kubeconfig.config().await?)?;
        Route::Direct(config.into(), settings.kubelet.url.clone())
    } else {
        Route::Proxy(client.clone())
    };
    // Beside another source this one only adds to what is known, so it must not make the collector unready.
    let needed = |name| {
        if settings.sources().len() == 1 {
            service.status.required(name)
        } else {
            service.status.optional(name)
        }
    };
    let (partition, pods_check) = (settings.partition, needed("kubelet/pods"));
    let nodes = watch_nodes(settings, only.as_deref(), needed("kubelet/nodes")).await?;
    let nodes =
        nodes.map(move |(name, addresses)| (name.clone(), addresses.filter(|_| partition.holds(&name))));
    let (check, usage_interval) = (service.status.optional("kubelet"), settings.usage_interval);
    let (interval, bytes) = (settings.interval(15), Semaphore::new(MAX_BYTES_IN_ALL));
    let scraper = Arc::new(Scraper { route, interval, usage_interval, sink, pods, bytes });

    Ok(async move {
        let scrape = |node, addresses, problem| scraper.clone().follow(node, addresses, problem);
        tokio::join!(
            supervise(nodes, check, scraper.interval, scrape),
            scraper.pods.follow(client, only.as_deref(), pods_check)
        );
    })
}

impl Local {
    /// The API server's credentials are also the kubelet's.
    fn config(&self, mut config: Config) -> Result<Config> {
        (config.accept_invalid_certs, config.tls_server_name, config.proxy_url) =
            (self.insecure_tls, None, None);
        if let Some(path) = &self.ca_file {
            let pem = read_small(path).context("--kubelet-ca-file")?;
            let authorities: Vec<_> = CertificateDer::pem_slice_iter(&pem)
                .flatten()
                .map(|certificate| certificate.to_vec())
                .collect();
            ensure!(
                !authorities.is_empty(),
                "--kubelet-ca-file: {} holds no PEM certificate",
                path.display()
            );
            (config.root_cert, config.root_cert_file) = (Some(authorities), None);
        }
        if self.url.as_ref().is_some_and(|url| url.scheme() == "http") {
            config.auth_info = AuthInfo::default();
        }
        Ok(config)
    }
}

impl Route {
    /// A client, and the path of a node's summary.
    fn to(&self, node: &str, addresses: &Addresses) -> Result<(Client, String)> {
        let (config, url) = match self {
            Self::Proxy(client) => {
                return Ok((client.clone(), format!("/api/v1/nodes/{node}/proxy/stats/summary")));
            }
            Self::Direct(config, Some(url)) => (config, url.to_string()),
            Self::Direct(config, None) => {
                let ip = addresses.internal_ip.context("it has no InternalIP")?;
                (config, format!("https://{}", SocketAddr::new(ip, addresses.kubelet_port.unwrap_or(10250))))
            }
        };
        let mut config = Config::clone(config);
        config.cluster_url = url.parse()?;
        Ok((config.try_into()?, "/stats/summary".into()))
    }
}

impl Scraper {
    async fn follow(self: Arc<Self>, node: String, addresses: Addresses, report: Problem) {
        let (client, path) = match self.route.to(&node, &addresses) {
            Ok(route) => route,
            Err(error) => return drop(report.send_replace(Some(describe(&*error)))),
        };
        let (mut ticker, mut node_counter, mut pod_counters) = (ticker(self.interval), None, HashMap::new());
        let mut pods_due = Instant::now();
        loop {
            ticker.tick().await;
            let result = tokio::time::timeout(DEADLINE, self.fetch(&client, &path))
                .await
                .context("it did not answer in time");
            let result = result.flatten().map(|summary| {
                if let Some((at, measurement)) = summary.node(&mut node_counter, &addresses, now()) {
                    self.sink.publish(&node, &addresses.machine, at, &measurement);
                }
                if pods_due <= Instant::now() + self.interval / 2 {
                    pods_due = Instant::now() + self.usage_interval;
                    self.publish_pods(summary.pods(&mut pod_counters, now()));
                }
            });
            report.send_replace(result.err().map(|error| {
                self.sink.count_failure();
                let problem = format!("{:.500}", describe(&*error));
                let is_untrusted = problem.contains("certificate") && matches!(self.route, Route::Direct(..));
                problem + if is_untrusted { "; give --kubelet-ca-file or --kubelet-insecure-tls" } else { "" }
            }));
        }
    }

    fn publish_pods(&self, mut pods: Vec<(Key, String, PodCgroups)>) {
        for (.., cgroups) in pods.extract_if(.., |(key, uid, _)| !self.pods.has(key, uid)) {
            if cgroups.is_new() {
                self.pods.count(Dropped::UnknownPod);
            }
        }
        self.pods.publish(pods.into_iter().map(|(key, _, cgroups)| (key, cgroups)));
    }

    async fn fetch(&self, client: &Client, path: &str) -> Result<Summary> {
        let mut answer = pin!(client.request_stream(http::Request::get(path).body(Vec::new())?).await?);
        let (mut body, mut permits) = (Vec::new(), Vec::new());
        while answer.as_mut().take(CHUNK as u64).read_to_end(&mut body).await? > 0 {
            ensure!(body.len() <= MAX_BYTES, "the summary is larger than 16 MiB");
            let permit = self.bytes.try_acquire_many(CHUNK as u32).ok();
            permits.push(permit.context("more than 128 MiB of summaries are being read at once")?);
        }
        serde_json::from_slice(&body).context("the answer is not a kubelet's summary")
    }
}
