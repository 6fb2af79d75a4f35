//! Follows the aggregator's streams of load and of profiles, for ever.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use plimsoll_engine::Update;
use plimsoll_engine::model::Name;
use plimsoll_load::NodeLoad;
use plimsoll_protos::v1;
use plimsoll_protos::v1::load_service_client::LoadServiceClient;
use plimsoll_protos::v1::profile_service_client::ProfileServiceClient;
use plimsoll_runtime::metrics::Counter;
use plimsoll_runtime::telemetry::TraceParent;
use plimsoll_runtime::tls::TlsFolder;
use plimsoll_runtime::{Backoff, Check, describe};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::Streaming;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use crate::input::Input;

/// One of the aggregator's streams.
#[derive(Clone, Copy)]
pub(crate) enum Feed {
    Load,
    Profiles,
}

impl Feed {
    /// The name of its check.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Load => "aggregator",
            Self::Profiles => "profiles",
        }
    }
}

/// How long each step up to the end of the snapshot may take, and so about how long a start waits for it.
const DEADLINE: Duration = Duration::from_secs(3);
const KEEPALIVE: Duration = Duration::from_secs(5);

pub(crate) struct Follower {
    pub(crate) feed: Feed,
    pub(crate) address: Address,
    pub(crate) traces: SampleTraces,
    pub(crate) inputs: mpsc::Sender<Input>,
    pub(crate) check: Check,
    pub(crate) malformed: Counter,
}

/// Where an aggregator is, and how to speak to it.
#[derive(Clone)]
pub(crate) struct Address {
    endpoint: Endpoint,
    tls: Option<TlsFolder>,
}

impl Address {
    pub(crate) fn new(url: &Url, tls: Option<TlsFolder>) -> Result<Self> {
        let (scheme, why) = if tls.is_some() { ("https", "with") } else { ("http", "without") };
        ensure!(
            url.scheme() == scheme,
            "--aggregator-url: {url} is not allowed: expected {scheme}://HOST:PORT {why} --tls-dir"
        );
        let endpoint = Endpoint::from_shared(url.to_string()).context("--aggregator-url")?;
        Ok(Self {
            endpoint: endpoint.http2_keep_alive_interval(KEEPALIVE).keep_alive_timeout(KEEPALIVE),
            tls,
        })
    }

    async fn connect(&self) -> Result<Channel> {
        let endpoint = match &self.tls {
            Some(tls) => self.endpoint.clone().tls_config(tls.client("plimsoll-aggregator")?)?,
            None => self.endpoint.clone(),
        };
        Ok(timeout(DEADLINE, endpoint.connect()).await??)
    }
}

/// The trace of each node's latest traced sample, for decisions to link to.
#[derive(Clone, Default)]
pub(crate) struct SampleTraces(Arc<Mutex<FxHashMap<String, TraceParent>>>);

impl SampleTraces {
    pub(crate) fn get(&self, node: &str) -> Option<TraceParent> {
        self.0.lock().get(node).cloned()
    }

    fn note(&self, load: &v1::NodeLoad) {
        let mut traces = self.0.lock();
        if !load.traceparent.is_empty()
            && traces.get(&load.node).is_none_or(|old| old.header() != load.traceparent)
        {
            let trace = TraceParent::from_header(&load.traceparent);
            drop(trace.adopt(tracing::info_span!("receive load", node = load.node)));
            traces.insert(load.node.clone(), trace);
        }
    }
}

impl Follower {
    pub(crate) async fn follow(self) {
        let mut backoff = Backoff::default();
        loop {
            let (what, Err(error)) = match self.feed {
                Feed::Load => ("live load", self.read_loads(&mut backoff).await),
                Feed::Profiles => ("profiles", self.read_profiles(&mut backoff).await),
            };
            self.check.fail(format!("no {what} from {}: {}", self.address.endpoint.uri(), describe(&*error)));
            // Scheduling goes on without us.
            if self.inputs.send(Input::Synced(self.feed.name().into())).await.is_err() {
                return;
            }
            backoff.wait().await;
        }
    }

    async fn read_loads(&self, backoff: &mut Backoff) -> Result<Infallible> {
        let mut client = LoadServiceClient::new(self.address.connect().await?);
        let stream = timeout(DEADLINE, client.watch_load(v1::WatchLoadRequest {})).await??;
        self.read(stream.into_inner(), backoff, |response, updates| {
            for message in response.loads {
                self.traces.note(&message);
                match NodeLoad::try_from(&message) {
                    Ok(load) => {
                        let (node, watts) =
                            (Name::from(message.node), message.watts.filter(|it| it.is_finite()));
                        updates.extend([
                            Update::Power(node.clone(), watts),
                            Update::StreamedLoad(node, Some(load)),
                        ]);
                    }
                    Err(_) => drop(self.malformed.inc()),
                }
            }
            for node in response.forgotten {
                self.traces.0.lock().remove(&node);
                updates.push(Update::StreamedLoad(node.into(), None));
            }
            response.snapshot_complete
        })
        .await
    }

    async fn read_profiles(&self, backoff: &mut Backoff) -> Result<Infallible> {
        let mut client = ProfileServiceClient::new(self.address.connect().await?);
        let stream = timeout(DEADLINE, client.watch_profiles(v1::WatchProfilesRequest {})).await??;
        self.read(stream.into_inner(), backoff, |response, updates| {
            let kept = response
                .profiles
                .iter()
                .map(|it| it.restore().map(|(workload, it)| (workload, Some(it.into()))));
            let gone = response
                .forgotten
                .iter()
                .map(|it| v1::Workload::read(Some(it)).map(|workload| (workload, None)));
            for read in kept.chain(gone) {
                match read {
                    Ok((workload, profile)) => updates.push(Update::Profile(workload, profile)),
                    Err(_) => drop(self.malformed.inc()),
                }
            }
            response.snapshot_complete
        })
        .await
    }

    /// `convert` adds a message's updates, and returns whether it ends a snapshot.
    async fn read<T>(
        &self,
        mut stream: Streaming<T>,
        backoff: &mut Backoff,
        convert: impl Fn(T, &mut Vec<Update>) -> bool,
    ) -> Result<Infallible> {
        let mut deadline = DEADLINE;
        loop {
            let response = timeout(deadline, stream.message()).await??.context("the stream has ended")?;
            let mut updates = Vec::new();
            let is_complete = convert(response, &mut updates);
            for update in updates {
                self.inputs.send(Input::Update(update)).await?;
            }
            if is_complete {
                // From here on silence is normal, and pings find a dead connection.
                deadline = Duration::MAX;
                backoff.reset();
                self.check.pass("streaming");
                self.inputs.send(Input::Synced(self.feed.name().into())).await?;
            }
        }
    }
}
