//! The record of each decision: kept in memory, sent to JetStream, and served by `DecisionService`.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use plimsoll_engine::model::Key;
use plimsoll_protos::v1;
use plimsoll_protos::v1::decision_service_server::DecisionService;
use plimsoll_runtime::bus::{Bus, DECISIONS, Letter, Outbox, Stream};
use plimsoll_runtime::metrics::Registry;
use plimsoll_runtime::telemetry::TraceParent;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Result, Status};

use super::record;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(5000).unwrap();
/// With NATS the older ones are a request away.
const REMEMBERED_BESIDE_NATS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();
const BUFFERED: usize = 5000;
const MAX_LISTED: usize = 500;

struct Stored(Key, Bytes);

impl Letter for Stored {
    const STREAM: Stream = DECISIONS;
    /// A batch costs both sides little more than one, and `recent` answers meanwhile.
    const LINGER: Duration = Duration::from_millis(50);

    fn subject(&self) -> String {
        subject(&self.0)
    }

    fn encode(&self) -> Vec<u8> {
        self.1.to_vec()
    }
}

fn subject(pod: &Key) -> String {
    DECISIONS.subject(&[&pod.namespace, &pod.name])
}

/// The two messages share the payload, and each skips the other's fields.
fn decode(bytes: Bytes) -> Option<(v1::Decision, v1::Ranking)> {
    Some((v1::Decision::decode(&*bytes).ok()?, v1::Ranking::decode(bytes).ok()?))
}

pub(crate) struct Decisions {
    /// Encoded, which takes a fifth of the room.
    recent: Mutex<LruCache<Key, Bytes>>,
    durable: Option<(Bus, Arc<Outbox<Stored>>)>,
}

impl Decisions {
    pub(crate) fn new(bus: Option<Bus>, registry: &mut Registry) -> Self {
        let durable = bus.map(|bus| (bus, Outbox::new(registry, "plimsoll_scheduler_decisions", BUFFERED)));
        let remembered = if durable.is_some() { REMEMBERED_BESIDE_NATS } else { REMEMBERED };
        Self { recent: Mutex::new(LruCache::new(remembered)), durable }
    }

    pub(crate) async fn deliver(self: Arc<Self>, stop: CancellationToken) {
        if let Some((bus, outbox)) = self.durable.clone() {
            outbox.deliver(bus, stop).await;
        }
    }

    /// `rest` is more of the decision, already encoded: protobuf merges messages that follow one another.
    pub(crate) fn record(&self, decision: &v1::Decision, rest: &[u8], trace: Option<TraceParent>) {
        let mut encoded = decision.encode_to_vec();
        if encoded.len() > record::MAX_BYTES {
            encoded = record::shortened(decision.clone()).encode_to_vec();
        }
        let (key, bytes) =
            (Key::new(&decision.namespace, &decision.pod), Bytes::from([&encoded, rest].concat()));
        self.recent.lock().put(key.clone(), bytes.clone());
        if let Some((_, outbox)) = &self.durable {
            outbox.push(Stored(key, bytes), trace);
        }
    }

    /// Those that are in memory, newest first. An empty namespace stands for all.
    pub(crate) fn remembered(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = (v1::Decision, v1::Ranking)> + use<> {
        let is_wanted = |(key, _): &(&Key, _)| namespace.is_empty() || key.namespace == namespace;
        let encoded: Vec<_> =
            self.recent.lock().iter().filter(is_wanted).map(|(_, bytes)| bytes.clone()).collect();
        encoded.into_iter().filter_map(decode)
    }

    /// A pod's latest decision. Another replica may have decided since we did, so what JetStream holds counts too.
    pub(crate) async fn latest(&self, namespace: String, pod: String) -> Result<(v1::Decision, v1::Ranking)> {
        if ![&namespace, &pod].iter().all(|name| (1..=253).contains(&name.len())) {
            return Err(Status::invalid_argument("expected a namespace and a pod's name"));
        }
        let pod = &Key::new(namespace, pod);
        let remembered = self.recent.lock().peek(pod).cloned();
        let stored = match &self.durable {
            Some((bus, _)) if bus.is_connected() || remembered.is_none() => {
                match bus.last(DECISIONS, &subject(pod)).await {
                    Err(error) if remembered.is_none() => {
                        return Err(Status::unavailable(format!("cannot read NATS: {error:#}")));
                    }
                    stored => stored.unwrap_or_default(),
                }
            }
            _ => None,
        };
        let decisions = [stored, remembered].into_iter().flatten().filter_map(decode);
        let latest =
            decisions.max_by_key(|(decision, _)| decision.decided_at.map(|at| (at.seconds, at.nanos)));
        latest.ok_or_else(|| Status::not_found(format!("no decision is known for {pod}")))
    }
}

#[tonic::async_trait]
impl DecisionService for Decisions {
    async fn get_decision(
        &self,
        request: Request<v1::GetDecisionRequest>,
    ) -> Result<Response<v1::GetDecisionResponse>> {
        let v1::GetDecisionRequest { namespace, pod } = request.into_inner();
        let (decision, _) = self.latest(namespace, pod).await?;
        Ok(Response::new(v1::GetDecisionResponse { decision: Some(decision) }))
    }

    async fn list_decisions(
        &self,
        request: Request<v1::ListDecisionsRequest>,
    ) -> Result<Response<v1::ListDecisionsResponse>> {
        let v1::ListDecisionsRequest { namespace, limit } = request.into_inner();
        let limit = if limit == 0 { MAX_LISTED } else { MAX_LISTED.min(limit as usize) };
        let decisions = self.remembered(&namespace).take(limit).map(|(decision, _)| decision).collect();
        Ok(Response::new(v1::ListDecisionsResponse { decisions }))
    }
}
