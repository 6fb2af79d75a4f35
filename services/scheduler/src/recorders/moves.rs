//! The record of each move: kept in memory, shared through JetStream, and served by `MoveService`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use plimsoll_engine::model::Pod;
use plimsoll_engine::{Move, Purpose};
use plimsoll_load::Time;
use plimsoll_load::profile::Workload;
use plimsoll_protos::v1::move_service_server::MoveService;
use plimsoll_protos::{MAX_MOVES, timestamp, v1};
use plimsoll_runtime::bus::{Bus, Followed, Letter, MOVES, Outbox, Position, Stream};
use plimsoll_runtime::metrics::Registry;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Result};

const VERSION: u32 = 1;
const KEPT_FOR: Duration = Duration::from_hours(168);
/// A pod that is made later than this after its predecessor's end is not taken for its replacement.
const REPLACED_WITHIN: Duration = Duration::from_mins(2);
/// How long a replacement may wait for a node, and still be known as one.
const BOUND_WITHIN: Duration = Duration::from_hours(1);
/// A pod's time of creation is in whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);

struct Stored(v1::Move);

impl Letter for Stored {
    const STREAM: Stream = MOVES;

    fn subject(&self) -> String {
        MOVES.subject(&[&self.0.uid])
    }

    fn encode(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }
}

/// The moves that have been made, the oldest first.
pub(crate) struct Moves {
    made: Mutex<VecDeque<v1::Move>>,
    durable: Option<(Bus, Arc<Outbox<Stored>>)>,
}

impl Moves {
    pub(crate) fn new(bus: Option<Bus>, registry: &mut Registry) -> Self {
        let durable =
            bus.map(|bus| (bus, Outbox::new(registry, "plimsoll_scheduler_move_records", MAX_MOVES)));
        Self { made: Mutex::default(), durable }
    }

    /// Stores this replica's moves, and takes in those of the others and of earlier runs.
    pub(crate) async fn share(self: Arc<Self>, stop: CancellationToken) {
        let Some((bus, outbox)) = self.durable.clone() else { return };
        let follow = bus.follow(MOVES, MOVES.all(), Position::default()).for_each(|followed| {
            if let Followed::Message(delivery) = followed
                && let Ok(stored @ v1::Move { version: VERSION, .. }) = v1::Move::decode(delivery.payload)
            {
                self.remember(stored);
            }
            std::future::ready(())
        });
        tokio::join!(stop.run_until_cancelled(follow), outbox.deliver(bus.clone(), stop.clone()));
    }

    fn record(&self, moved: &v1::Move) {
        self.remember(moved.clone());
        if let Some((_, outbox)) = &self.durable {
            outbox.push(Stored(moved.clone()), None);
        }
    }

    fn remember(&self, moved: v1::Move) {
        let mut made = self.made.lock();
        match made.iter_mut().find(|known| known.uid == moved.uid) {
            Some(known) => known.replacement = moved.replacement.or(known.replacement.take()),
            None => made.push_back(moved),
        }
        if made.len() > MAX_MOVES {
            made.pop_front();
        }
    }
}

#[tonic::async_trait]
impl MoveService for Moves {
    async fn list_moves(
        &self,
        request: Request<v1::ListMovesRequest>,
    ) -> Result<Response<v1::ListMovesResponse>> {
        let (namespace, since) =
            (request.into_inner().namespace, timestamp(plimsoll_runtime::now() - KEPT_FOR));
        let at = |moved: &v1::Move| moved.at.map(|at| (at.seconds, at.nanos));
        let is_wanted = |moved: &&v1::Move| {
            at(moved) >= Some((since.seconds, 0))
                && (namespace.is_empty()
                    || moved.workload.as_ref().is_some_and(|it| it.namespace == namespace))
        };
        let mut response = v1::ListMovesResponse::default();
        response.moves = self.made.lock().iter().filter(is_wanted).cloned().collect();
        response.moves.sort_by_key(|moved| std::cmp::Reverse(at(moved)));
        Ok(Response::new(response))
    }
}

/// Pairs this replica's moves with their replacements. One may be bound before its eviction has been answered.
pub(crate) struct Successions {
    moves: Arc<Moves>,
    open: Vec<Open>,
}

struct Open {
    record: v1::Move,
    workload: Workload,
    /// When its replacement may have been made.
    made: std::ops::Range<Time>,
    /// A StatefulSet's pod is replaced by one of its own name.
    keeps_its_name: bool,
    is_evicted: bool,
}

impl Successions {
    pub(crate) fn new(moves: Arc<Moves>) -> Self {
        Self { moves, open: Vec::new() }
    }

    pub(crate) fn planned(
        &mut self,
        Move { victim, destination, purpose, .. }: &Move,
        cause: String,
        now: Time,
    ) {
        let (pod, workload, mut record) = (&victim.pod, victim.pod.workload(), v1::Move::default());
        record.version = VERSION;
        record.at = Some(timestamp(now));
        record.workload = Some((&workload).into());
        record.pod = pod.key.name.to_string();
        record.uid = pod.uid.to_string();
        record.node = victim.node.to_string();
        record.consolidates = *purpose == Purpose::Consolidation;
        record.cause = cause;
        record.destination = destination.to_string();
        let made = now - ROUNDING..now + pod.life.grace_period.min(KEPT_FOR) + REPLACED_WITHIN;
        self.open.retain(|open| now < open.made.end + BOUND_WITHIN);
        self.open.truncate(MAX_MOVES);
        self.open.push(Open {
            record,
            keeps_its_name: workload.kind == "StatefulSet",
            workload,
            made,
            is_evicted: false,
        });
    }

    pub(crate) fn ended(&mut self, moved: &Move, is_evicted: bool) {
        let Some(index) = self.open.iter().position(|open| open.record.uid == moved.victim.pod.uid) else {
            return;
        };
        if is_evicted {
            self.open[index].is_evicted = true;
            self.settle(index);
        } else {
            self.open.remove(index);
        }
    }

    pub(crate) fn bound(&mut self, pod: &Pod, node: &str) {
        if self.open.is_empty() {
            return;
        }
        let workload = pod.workload();
        let is_replaced = |open: &Open| {
            open.workload == workload
                && open.record.replacement.is_none()
                && open.made.contains(&pod.life.waiting_since)
                && (!open.keeps_its_name || open.record.pod == pod.key.name)
        };
        let Some(index) = self.open.iter().position(is_replaced) else { return };
        let replacement = self.open[index].record.replacement.insert(v1::Replacement::default());
        replacement.pod = pod.key.name.to_string();
        replacement.uid = pod.uid.to_string();
        replacement.node = node.into();
        self.settle(index);
    }

    fn settle(&mut self, index: usize) {
        let Open { record, is_evicted: true, .. } = &self.open[index] else { return };
        self.moves.record(record);
        if record.replacement.is_some() {
            self.open.remove(index);
        }
    }
}
