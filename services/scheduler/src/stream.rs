//! Follows the aggregator's stream of load, for ever.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use plimsoll_engine::Update;
use plimsoll_load::NodeLoad;
use plimsoll_protos::v1;
use plimsoll_protos::v1::load_service_client::LoadServiceClient;
use plimsoll_runtime::metrics::Counter;
use plimsoll_runtime::telemetry::TraceParent;
use plimsoll_runtime::tls::TlsFolder;
use plimsoll_runtime::{Backoff, Check, describe};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use crate::input::Input;

pub(crate) const NAME: &str = "aggregator";
/// How long each step up to the end of the snapshot may take, and so about how long a start waits for it.
const DEADLINE: Duration = Duration::from_secs(3);
const KEEPALIVE: Duration = Duration::from_secs(5);

pub(crate) struct LoadStream {
    pub(crate) address: Address,
    pub(crate) traces: SampleTraces,
    pub(crate) inputs: mpsc::Sender<Input>,
    pub(crate) check: Check,
    pub(crate) malformed: Counter,
}

/// Where an aggregator is, and how to speak to it.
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

impl LoadStream {
    pub(crate) async fn follow(self) {
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.read(&mut backoff).await;
            self.check.fail(format!(
                "no live load from {}: {}",
                self.address.endpoint.uri(),
                describe(&*error)
            ));
            // Scheduling goes on without us.
            if self.inputs.send(Input::Synced(NAME)).await.is_err() {
                return;
            }
            backoff.wait().await;
        }
    }

    async fn read(&self, backoff: &mut Backoff) -> Result<std::convert::Infallible> {
        let mut client = LoadServiceClient::new(self.address.connect().await?);
        let mut stream = timeout(DEADLINE, client.watch_load(v1::WatchLoadRequest {})).await??.into_inner();
        let mut deadline = DEADLINE;
        loop {
            let response = timeout(deadline, stream.message()).await??.context("the stream has ended")?;
            for message in response.loads {
                self.traces.note(&message);
                match NodeLoad::try_from(&message) {
                    Ok(load) => {
                        self.inputs
                            .send(Input::Update(Update::StreamedLoad(message.node.into(), Some(load))))
                            .await?
                    }
                    Err(_) => drop(self.malformed.inc()),
                }
            }
            for node in response.forgotten {
                self.traces.0.lock().remove(&node);
                self.inputs.send(Input::Update(Update::StreamedLoad(node.into(), None))).await?;
            }
            if response.snapshot_complete {
                // From here on silence is normal, and pings find a dead connection.
                deadline = Duration::MAX;
                backoff.reset();
                self.check.pass("streaming");
                self.inputs.send(Input::Synced(NAME)).await?;
            }
        }
    }
}
