//! Follows the aggregator's streams of load, profiles, forecasts, GPUs and containers, for ever.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use plimsoll_engine::model::Name;
use plimsoll_engine::{DeviceUpdate, Update};
use plimsoll_load::profile::Workload;
use plimsoll_load::sizing::Histories;
use plimsoll_load::{NodeLoad, Time};
use plimsoll_protos::v1::container_service_client::ContainerServiceClient;
use plimsoll_protos::v1::gpu_service_client::GpuServiceClient;
use plimsoll_protos::v1::history_service_client::HistoryServiceClient;
use plimsoll_protos::v1::load_service_client::LoadServiceClient;
use plimsoll_protos::v1::profile_service_client::ProfileServiceClient;
use plimsoll_protos::v1::status_service_client::StatusServiceClient;
use plimsoll_protos::{Invalid, time, v1};
use plimsoll_runtime::metrics::Counter;
use plimsoll_runtime::telemetry::TraceParent;
use plimsoll_runtime::tls::TlsFolder;
use plimsoll_runtime::{Backoff, Check, Clock, describe, now};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::Streaming;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::Input;
use crate::sizing::SharedFacts;

/// One of the aggregator's streams.
#[derive(Clone)]
pub(crate) enum Feed {
    Load,
    Profiles,
    Forecasts,
    Gpus,
    /// It goes to the sizer, and not to the engine.
    Containers(SharedFacts),
}

impl Feed {
    /// The name of its check.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Load => "aggregator",
            Self::Profiles => "profiles",
            Self::Forecasts => "forecasts",
            Self::Gpus => "gpus",
            Self::Containers(_) => "containers",
        }
    }
}

/// How long each step up to the end of the snapshot may take, and so about how long a start waits for it.
const DEADLINE: Duration = Duration::from_secs(3);
const KEEPALIVE: Duration = Duration::from_secs(5);
/// How often the aggregator's clock is read.
const CLOCK_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Follower {
    pub(crate) feed: Feed,
    pub(crate) address: Address,
    pub(crate) traces: SampleTraces,
    pub(crate) inputs: mpsc::Sender<Input>,
    pub(crate) check: Check,
    pub(crate) malformed: Counter,
    /// The API server's, which the engine runs on.
    pub(crate) clock: Clock,
    /// That of the aggregator at the other end.
    pub(crate) their_clock: Clock,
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
    pub(crate) async fn follow(&self) {
        let mut backoff = Backoff::default();
        loop {
            let what = match &self.feed {
                Feed::Load => "live load",
                feed => feed.name(),
            };
            let Err(error) = self.session(&mut backoff).await;
            self.check.fail(format!("no {what} from {}: {}", self.address.endpoint.uri(), describe(&*error)));
            // Scheduling goes on without us.
            if self.inputs.send(Input::Synced(self.feed.name().into(), Instant::now())).await.is_err() {
                return;
            }
            backoff.wait().await;
        }
    }

    async fn session(&self, backoff: &mut Backoff) -> Result<Infallible> {
        let channel = self.address.connect().await?;
        self.read_clock(channel.clone()).await?;
        let read = async {
            match &self.feed {
                Feed::Containers(facts) => self.read_containers(channel.clone(), backoff, facts).await,
                Feed::Load => self.read_loads(channel.clone(), backoff).await,
                Feed::Profiles => self.read_profiles(channel.clone(), backoff).await,
                Feed::Forecasts => self.read_forecasts(channel.clone(), backoff).await,
                Feed::Gpus => self.read_gpus(channel.clone(), backoff).await,
            }
        };
        let keep_time = async {
            loop {
                tokio::time::sleep(CLOCK_INTERVAL).await;
                // The stream's pings find a dead connection.
                let _ = self.read_clock(channel.clone()).await;
            }
        };
        tokio::select! {
            result = read => result,
            never = keep_time => never,
        }
    }

    /// Only silence is a failure. The stream is of use even from a server that will not tell its time.
    async fn read_clock(&self, channel: Channel) -> Result<()> {
        let (asked_at, mut client) = (now(), StatusServiceClient::new(channel));
        let status = timeout(DEADLINE, client.get_status(v1::GetStatusRequest {})).await?;
        if let Some(theirs) = status.ok().and_then(|status| time(status.into_inner().now, "now").ok()) {
            self.their_clock.observe(theirs, asked_at..now());
        }
        Ok(())
    }

    fn on_our_clock(&self, time: Time) -> Time {
        self.clock.from_ours(self.their_clock.to_ours(time))
    }

    async fn read_loads(&self, channel: Channel, backoff: &mut Backoff) -> Result<Infallible> {
        let mut client = LoadServiceClient::new(channel);
        let stream = timeout(DEADLINE, client.watch_load(v1::WatchLoadRequest {})).await??;
        self.read(stream.into_inner(), backoff, |response, updates| {
            for message in response.loads {
                self.traces.note(&message);
                match NodeLoad::try_from(&message) {
                    Ok(mut load) => {
                        load.sampled_at = self.on_our_clock(load.sampled_at);
                        load.expires_at = self.on_our_clock(load.expires_at);
                        let (node, watts) =
                            (Name::from(message.node), message.watts.filter(|watts| watts.is_finite()));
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

    async fn read_profiles(&self, channel: Channel, backoff: &mut Backoff) -> Result<Infallible> {
        let mut client = ProfileServiceClient::new(channel);
        let stream = timeout(DEADLINE, client.watch_profiles(v1::WatchProfilesRequest {})).await??;
        self.read(stream.into_inner(), backoff, |response, updates| {
            let kept = response.profiles.iter().map(|message| {
                let (workload, mut profile) = message.restore()?;
                profile.map_times(|time| self.on_our_clock(time));
                Ok((workload, Some(profile.into())))
            });
            self.take_workloads(kept, &response.forgotten, Update::Profile, updates);
            response.snapshot_complete
        })
        .await
    }

    /// Forecasts go by the hour, so it is of no matter which clock they are on.
    async fn read_forecasts(&self, channel: Channel, backoff: &mut Backoff) -> Result<Infallible> {
        let mut client = HistoryServiceClient::new(channel);
        let stream =
            timeout(DEADLINE, client.watch_histories(v1::WatchHistoriesRequest::default())).await??;
        self.read(stream.into_inner(), backoff, |response, updates| {
            let kept = response.histories.iter().map(|message| {
                message.restore().map(|(workload, history)| (workload, history.forecast().map(Box::new)))
            });
            self.take_workloads(kept, &response.forgotten, Update::Forecast, updates);
            response.snapshot_complete
        })
        .await
    }

    async fn read_gpus(&self, channel: Channel, backoff: &mut Backoff) -> Result<Infallible> {
        let mut client = GpuServiceClient::new(channel);
        let stream = timeout(DEADLINE, client.watch_gpus(v1::WatchGpusRequest::default())).await??;
        self.read(stream.into_inner(), backoff, |response, updates| {
            for (messages, is_kept) in [(&response.loads, true), (&response.forgotten, false)] {
                for (latest, mut load) in messages.iter().filter_map(|message| message.restore().ok()) {
                    load.expires_at = self.on_our_clock(load.expires_at);
                    let (node, gpu) = (latest.node.as_str().into(), latest.gpu.as_str().into());
                    updates.push(Update::Devices(DeviceUpdate::Load(node, gpu, is_kept.then_some(load))));
                }
            }
            response.snapshot_complete
        })
        .await
    }

    async fn read_containers(
        &self,
        channel: Channel,
        backoff: &mut Backoff,
        facts: &SharedFacts,
    ) -> Result<Infallible> {
        let mut client = ContainerServiceClient::new(channel);
        let stream =
            timeout(DEADLINE, client.watch_containers(v1::WatchContainersRequest::default())).await??;
        let (mut stream, mut deadline) = (stream.into_inner(), DEADLINE);
        loop {
            let response = timeout(deadline, stream.message()).await??.context("the stream has ended")?;
            let kept = response
                .workloads
                .iter()
                .map(|it| Ok((v1::Workload::read(it.workload.as_ref())?, it.restore()?)));
            let gone =
                response.forgotten.iter().map(|it| Ok((v1::Workload::read(Some(it))?, Histories::new())));
            let mut facts = facts.lock().await;
            for read in kept.chain(gone) {
                match read {
                    Ok((workload, mut histories)) => {
                        for history in histories.values_mut() {
                            history.map_times(|time| self.on_our_clock(time));
                        }
                        facts.sizer.cluster.set_histories(workload, histories);
                    }
                    Err::<_, Invalid>(_) => drop(self.malformed.inc()),
                }
            }
            if response.snapshot_complete {
                deadline = Duration::MAX;
                backoff.reset();
                self.check.pass("streaming");
            }
        }
    }

    fn take_workloads<T>(
        &self,
        kept: impl Iterator<Item = Result<(Workload, Option<T>), Invalid>>,
        forgotten: &[v1::Workload],
        update: fn(Workload, Option<T>) -> Update,
        updates: &mut Vec<Update>,
    ) {
        let gone = forgotten
            .iter()
            .map(|message| v1::Workload::read(Some(message)).map(|workload| (workload, None)));
        for read in kept.chain(gone) {
            match read {
                Ok((workload, known)) => updates.push(update(workload, known)),
                Err(_) => drop(self.malformed.inc()),
            }
        }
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
                self.inputs.send(Input::Synced(self.feed.name().into(), Instant::now())).await?;
            }
        }
    }
}
