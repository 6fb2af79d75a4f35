//! Feeds the planner what the API server and the bus say, and makes the writes that it plans.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{BoxStream, FuturesUnordered};
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use plimsoll_client::Lenient;
use plimsoll_load::Policy;
use plimsoll_load::budget::{Planner, Write};
use plimsoll_load::text;
use plimsoll_runtime::bus::{Followed, LoadUpdate};
use plimsoll_runtime::kubernetes::CallError;
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::metrics::{Counter, Gauge, Labelled, register};
use plimsoll_runtime::telemetry::TraceParent;
use plimsoll_runtime::watch::{Event, Watch};
use plimsoll_runtime::{Check, Clock, Service, ticker};
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use crate::tainter::Tainter;

const PLAN_INTERVAL: Duration = Duration::from_millis(250);
const CONCURRENCY: usize = 32;
/// How many nodes' traces are kept for a write that may follow.
const TRACES: usize = 16_384;

/// For patches, of whose answers only the metadata is needed.
type Nodes = Api<Lenient<PartialObjectMeta<Node>>>;
type Finished = (Write, Result<BTreeMap<String, String>, CallError>);

pub(crate) struct Annotator {
    client: Client,
    /// The API server's. Annotations state times on it, as their readers can all see it.
    clock: Clock,
    tainter: Tainter,
    planner: Planner,
    policy: watch::Receiver<Policy>,
    leader: LeaderGuard,
    traces: HashMap<String, TraceParent>,
    /// No annotation is written until both are true: what is not yet read would look like it no longer applies.
    has_nodes: bool,
    has_loads: bool,
    checks: Checks,
    writes: Labelled<Counter, 2>,
    waiting: Gauge,
    malformed: Counter,
}

struct Checks {
    nodes: Check,
    budget: Check,
    writes: Check,
}

impl Annotator {
    pub(crate) fn new(
        policy: watch::Receiver<Policy>,
        client: Client,
        clock: Clock,
        leader: LeaderGuard,
        service: &mut Service,
    ) -> Self {
        let first = policy.borrow().clone();
        let Service { registry, status, .. } = service;
        let checks = Checks {
            nodes: status.required("nodes"),
            budget: status.optional("budget"),
            writes: status.optional("writes"),
        };
        checks.writes.pass("none has failed");
        Self {
            client,
            policy,
            tainter: Tainter::new(first.clone(), clock.clone(), leader.clone(), status.optional("taints")),
            planner: Planner::new(first, clock.now()),
            clock,
            leader,
            traces: HashMap::new(),
            has_nodes: false,
            has_loads: false,
            checks,
            writes: register(registry, "plimsoll_annotator_writes", "Patches of Nodes, by cause and result"),
            waiting: register(
                registry,
                "plimsoll_annotator_waiting_writes",
                "Writes that are due, and over the budget",
            ),
            malformed: register(
                registry,
                "plimsoll_malformed_annotations",
                "Load annotations that were skipped",
            ),
        }
    }

    pub(crate) async fn run(
        mut self,
        mut loads: BoxStream<'static, Followed<LoadUpdate>>,
        shutdown: &CancellationToken,
    ) {
        let relist = Arc::new(Notify::new());
        let watch = Watch::new(Api::all(self.client.clone()), self.checks.nodes.clone());
        let mut nodes = pin!(watch.relist_on(relist.clone()).events());
        let mut taint_writes = FuturesUnordered::new();
        let (mut ticker, mut writes) = (ticker(PLAN_INTERVAL), FuturesUnordered::new());
        loop {
            tokio::select! {
                () = shutdown.cancelled() => break,
                Ok(()) = self.policy.changed() => {
                    self.planner.set_policy(self.policy.borrow().clone());
                    self.tainter.policy = self.policy.borrow().clone();
                    self.has_nodes = false;
                    relist.notify_one();
                }
                Some(event) = nodes.next() => self.observe_node(event),
                Some(followed) = loads.next() => self.observe_load(followed),
                Some(finished) = writes.next() => self.finish(finished),
                Some((node, result)) = taint_writes.next() => self.count(String::as_str(&node), "taint", &result),
                _ = ticker.tick(), if self.has_nodes => {
                    // Taints go first, and go on without NATS, so that stale ones are removed.
                    if self.leader.holds() {
                        let room = CONCURRENCY - taint_writes.len();
                        taint_writes.extend(self.tainter.writes(&self.client, &mut self.planner, room));
                    } else {
                        // It could never show that it has recovered.
                        self.checks.writes.pass("a standby makes none");
                    }
                    if self.leader.holds() && self.has_loads {
                        for write in self.planner.plan(self.clock.now(), CONCURRENCY - writes.len()) {
                            writes.push(self.start(write));
                        }
                    } else {
                        self.planner.forget_stale(self.clock.now());
                    }
                    self.report();
                }
            }
        }
        tokio::join!(writes.count(), taint_writes.count());
    }

    fn observe_node(&mut self, event: Event<Node>) {
        match event {
            Event::Applied(node) => {
                self.planner.observe_node(&node.name_any(), node.annotations(), self.clock.now(), |error| {
                    tracing::debug!(node = node.name_any(), %error, "an annotation will be replaced");
                    self.malformed.inc();
                });
                self.planner
                    .observe_labels(&node.name_any(), |key| node.labels().get(key).map(String::as_str));
                self.tainter.observe(node);
            }
            Event::Deleted((_, name)) | Event::Unreadable((_, name), _) => {
                self.planner.forget_node(&name);
                self.tainter.forget(&name);
            }
            Event::Behind => self.has_nodes = false,
            Event::Listed(_) | Event::Resumed => self.has_nodes = true,
            _ => {}
        }
    }

    fn observe_load(&mut self, followed: Followed<LoadUpdate>) {
        let Followed::Message(LoadUpdate { message, mut load, trace }) = followed else {
            self.has_loads = true;
            return;
        };
        if let Some(trace) = trace {
            if self.traces.len() >= TRACES {
                self.traces.clear();
            }
            self.traces.insert(message.node.clone(), trace);
        }
        (load.sampled_at, load.expires_at) =
            (self.clock.from_ours(load.sampled_at), self.clock.from_ours(load.expires_at));
        self.planner.observe_load(message.node, load);
    }

    /// A merge patch names only our keys, and fails on a Node that does not exist.
    fn start(&mut self, write: Write) -> impl Future<Output = Finished> + use<> {
        let span = self.traces.remove(&write.node).map_or_else(Span::none, |trace| {
            trace.adopt(tracing::info_span!("annotate", node = write.node, cause = write.cause.name()))
        });
        let (nodes, leader) = (Nodes::all(self.client.clone()), self.leader.clone());
        let patch = async move {
            let params =
                PatchParams { field_manager: Some("plimsoll-annotator".into()), ..PatchParams::default() };
            let patch = Patch::Merge(json!({"metadata": {"annotations": write.annotations}}));
            let result = leader.call(nodes.patch(&write.node, &params, &patch)).await;
            (write, result.map(|node| node.into_inner().metadata.annotations.unwrap_or_default()))
        };
        patch.instrument(span)
    }

    fn finish(&mut self, (write, result): Finished) {
        self.count(&write.node, write.cause.name(), &result);
        self.planner.finished(&write, result.as_ref().ok(), self.clock.now());
    }

    fn count<T>(&self, node: &str, cause: &'static str, result: &Result<T, CallError>) {
        match result {
            Ok(_) => self.checks.writes.pass("the last one succeeded"),
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => self.checks.writes.fail(format!("cannot write {node}: {error}")),
        }
        let labels = [("cause", cause), ("result", if result.is_ok() { "ok" } else { "error" })];
        self.writes.get_or_create(&labels).inc();
    }

    fn report(&self) {
        // A standby does not plan, so its count is from when it last led.
        self.waiting.set(if self.leader.holds() { self.planner.waiting() as i64 } else { 0 });
        let (nodes, allowed) = (self.planner.nodes(), self.policy.borrow().annotations.max_per_second);
        match self.planner.shortfall() {
            Some(needed) => self.checks.budget.fail(format!(
                "heartbeats for {nodes} Nodes need {needed:.2} writes a second, and annotations.maxPerSecond \
                 is {allowed}: raise it, or lengthen annotations.heartbeat and staleAfter"
            )),
            None => self.checks.budget.pass(format!("covers {}", text::count(nodes as u64, "Node"))),
        }
    }
}
