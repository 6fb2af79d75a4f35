//! Those who hear of each attempt: decision records, Events, metrics, logs and traces. None can hold up a decision.

mod attempt;
mod decisions;
mod events;
mod hot_nodes;
mod load_metrics;
mod metrics;
mod moves;
mod node_metrics;
pub(crate) mod record;
pub(crate) mod spans;
mod victims;

use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use attempt::AttemptRecord;
pub(crate) use decisions::Decisions;
use events::Series;
pub(crate) use events::{Events, SideEvents};
use hot_nodes::HotNodes;
use metrics::Ending;
pub(crate) use metrics::Metrics;
pub(crate) use moves::Moves;
use moves::Successions;
use plimsoll_engine::model::{Key, Name, Pod};
use plimsoll_engine::{Engine, NodeSummary, Victim};
use plimsoll_load::Time;
use plimsoll_protos::v1;
use plimsoll_runtime::telemetry::TraceParent;
use rustc_hash::FxHashMap;
use victims::Victims;

use crate::binding::{EvictionError, Notice, Removal};
use crate::settings::SchedulerNames;

pub(crate) struct Recorders {
    pub(crate) decisions: Arc<Decisions>,
    pub(crate) events: Events,
    pub(crate) metrics: Metrics,
    pub(crate) names: SchedulerNames,
    pub(crate) successions: Successions,
    hot_nodes: HotNodes,
    histories: FxHashMap<Key, History>,
}

/// What the record of a pending pod's next attempt takes from the earlier ones.
pub(crate) struct History {
    /// A pod of the same name may take its place while an eviction is under way.
    uid: Name,
    /// Its `schedulerName`, once it has been decided for.
    pub(crate) scheduler: &'static str,
    /// When it was first seen, or last decided.
    pub(crate) queued_at: SystemTime,
    pub(crate) victims: Victims,
    /// The Event that says why it waits.
    series: Option<Series>,
}

impl Recorders {
    pub(crate) fn new(
        decisions: Arc<Decisions>,
        moves: Arc<Moves>,
        events: Events,
        metrics: Metrics,
        names: SchedulerNames,
    ) -> Self {
        let (successions, hot_nodes) = (Successions::new(moves), HotNodes::default());
        Self { decisions, events, metrics, names, successions, hot_nodes, histories: FxHashMap::default() }
    }

    pub(crate) fn tell_of_hot_nodes(&mut self, engine: &Engine, nodes: &[NodeSummary], now: Time) {
        for (node, text) in self.hot_nodes.due(engine, nodes, now) {
            self.events.hot(self.names.first, &node, text);
        }
    }

    pub(crate) fn history(&mut self, pod: &Key) -> Option<&mut History> {
        self.histories.get_mut(pod)
    }

    pub(crate) fn notice(&mut self, notice: Notice<Arc<AttemptRecord>>) {
        match notice {
            Notice::Queued(pod) => {
                let history = History {
                    uid: pod.uid.clone(),
                    scheduler: self.names.first,
                    queued_at: SystemTime::now(),
                    victims: Victims::default(),
                    series: None,
                };
                self.histories.insert(pod.key.clone(), history);
            }
            Notice::Forgotten(pod) => {
                self.histories.remove(&pod);
                if self.histories.capacity() > 1024 + 8 * self.histories.len() {
                    self.histories.shrink_to_fit();
                }
            }
            Notice::Bound(attempt) => {
                self.events.scheduled(attempt.record.scheduler, &attempt.pod, &attempt.node);
                self.successions.bound(&attempt.pod, &attempt.node);
                self.end(&attempt.record, &attempt.record.decision, Ending::Scheduled);
            }
            Notice::Unschedulable { record, victims } => {
                self.metrics.planned(victims);
                self.end(&record, &record.decision, Ending::Unschedulable);
            }
            Notice::Undecided(record) => {
                tracing::warn!(pod = %record.queued.pod.key, "{}", record.decision.message);
                self.end(&record, &record.decision, Ending::Error);
            }
            Notice::BindFailed { record, message } => {
                tracing::warn!(pod = %record.queued.pod.key, "{message}");
                let failed = v1::Decision {
                    outcome: v1::Outcome::BindFailed.into(),
                    message,
                    ..record.decision.clone()
                };
                self.end(&record, &failed, Ending::Error);
            }
            Notice::Reported { pod, message } => {
                if let Some(history) = self.histories.get_mut(&pod.key) {
                    self.events.failed(history.scheduler, &pod, &message, &mut history.series);
                }
            }
            Notice::ClaimsEnded { record, are_bound, waited } => {
                self.metrics.stage(record.scheduler, "PreBind", are_bound, waited)
            }
            Notice::Evicting { preemptor, victim } => {
                if let Some(victims) = self.victims(&preemptor) {
                    victims.ask(&victim);
                }
            }
            Notice::Evicted { preemptor, victim, result } => self.evicted(&preemptor, &victim, &result),
        }
    }

    fn end(&self, attempt: &AttemptRecord, decision: &v1::Decision, ending: Ending) {
        tracing::debug!(pod = %attempt.queued.pod.key, trace_id = decision.trace_id, "{}", decision.message);
        attempt.span.record("outcome", decision.outcome().as_str_name()).record("reason", &decision.message);
        if let Some(choice) = &attempt.choice {
            attempt.span.record("answer", spans::answer(decision, choice));
        }
        self.metrics.ended(attempt.scheduler, &attempt.queued, ending, attempt.started.elapsed());
        self.decisions.record(decision, &attempt.scores, TraceParent::of(&attempt.span));
    }

    fn victims(&mut self, preemptor: &Pod) -> Option<&mut Victims> {
        self.history(&preemptor.key).filter(|it| it.uid == preemptor.uid).map(|it| &mut it.victims)
    }

    fn evicted(&mut self, preemptor: &Pod, victim: &Victim, result: &Result<Removal, EvictionError>) {
        if let Some(victims) = self.victims(preemptor) {
            victims.answer(victim, result);
        }
        self.metrics.evicted(if result.is_ok() && victim.breaks_budget {
            "broke_budget"
        } else {
            eviction_label(result)
        });
        let by = self.histories.get(&preemptor.key).map_or(self.names.first, |history| history.scheduler);
        if let Err(failure) = result {
            tracing::warn!(victim = %victim.pod.key, preemptor = %preemptor.key, %failure, "an eviction has failed");
            // Its nomination stands, so nothing else would tell why it waits.
            if let EvictionError::Unanswered(cause) = failure {
                self.events.not_evicted(by, victim, preemptor, cause);
            }
            return;
        }
        self.events.preempted(by, victim, preemptor);
    }
}

/// How an eviction has ended, in metrics.
pub(crate) fn eviction_label(result: &Result<Removal, EvictionError>) -> &'static str {
    match result {
        Ok(Removal::Evicted) => "evicted",
        Ok(Removal::Deleted) => "deleted",
        Err(EvictionError::Gone) => "gone",
        Err(EvictionError::Unanswered(_)) => "unanswered",
        Err(_) => "refused",
    }
}
