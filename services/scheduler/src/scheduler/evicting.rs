//! Evicts a nominee's victims: one at a time, once the plan is on the pod, and never twice.

use std::collections::VecDeque;
use std::sync::Arc;

use plimsoll_engine::model::{Key, Pod};
use plimsoll_engine::{Eviction, Nomination, Refusal, Victim};
use plimsoll_protos::v1;
use tracing::{Instrument, Span};

use super::Scheduler;
use super::pending::Lane;
use super::requests::Answer;
use super::slots::Flow;
use crate::api::{Failure, Removal};
use crate::record::{self, MAX_VICTIMS};

/// What is left to do of a pod's plan.
#[derive(Debug, Default)]
pub(super) struct Evictions {
    /// Each with the span of the attempt that chose it.
    victims: VecDeque<(Victim, Span)>,
    is_busy: bool,
    /// Those that have been evicted, for the record of the decision that places the pod.
    pub(super) done: Vec<v1::Victim>,
}

impl Evictions {
    pub(super) fn are_due(&self) -> bool {
        !self.is_busy && !self.victims.is_empty()
    }
}

/// How one eviction went.
#[derive(Debug)]
pub(super) struct Evicted {
    preemptor: Arc<Pod>,
    victim: Victim,
    result: Result<Removal, Failure>,
}

impl Scheduler {
    /// Takes on a new plan. Victims of the last one that it has no need of are let off.
    pub(super) fn replan(&mut self, key: &Key, nomination: Option<Nomination>, span: &Span) {
        self.spare(key, |victim| nomination.as_ref().is_none_or(|it| !it.awaited.contains(&victim.pod.key)));
        if let Some((pending, nomination)) = self.pending.get_mut(key).zip(nomination) {
            self.audience.metrics.planned(nomination.victims.len());
            pending
                .evictions
                .victims
                .extend(nomination.victims.into_iter().map(|victim| (victim, span.clone())));
        }
    }

    /// Lets off those of a pod's victims that pass `test`, and have not been asked to go yet.
    pub(super) fn spare(&mut self, key: &Key, test: impl Fn(&Victim) -> bool) {
        let Some(pending) = self.pending.get_mut(key) else { return };
        pending.evictions.victims.retain(|(victim, _)| {
            let is_spared = test(victim);
            if is_spared {
                self.engine.eviction_ended(key, victim, Eviction::Cancelled, self.writer.clock.now());
            }
            !is_spared
        });
    }

    pub(super) fn evict_next(&mut self, key: &Key) {
        let Some(pending) = self.pending.get_mut(key) else { return };
        let Some((victim, parent)) = pending.evictions.victims.pop_front() else { return };
        pending.evictions.is_busy = true;
        let (writer, preemptor) = (self.writer.clone(), pending.seen.pod.clone());
        let span =
            tracing::info_span!(parent: &parent, "evict", victim = %victim.pod.key, victim.breaks_budget);
        let flow = Flow::of(&victim.pod);
        let evict = async move {
            let result = writer.preempt(&victim).await;
            Answer::Evicted(Evicted { preemptor, victim, result })
        };
        self.requests.start(Lane::Evict, flow, evict.instrument(span));
    }

    pub(super) fn take_eviction(&mut self, Evicted { preemptor, victim, result }: Evicted) {
        let (key, now) = (&preemptor.key, self.writer.clock.now());
        let (eviction, label) = judge(&result);
        self.audience.metrics.evicted(if result.is_ok() && victim.breaks_budget {
            "broke_budget"
        } else {
            label
        });
        match &result {
            Err(Failure::Denied(words)) => {
                self.engine.eviction_refused(&victim, &Refusal::Denied(words.into()), now)
            }
            Err(Failure::Failed(words)) => {
                self.engine.eviction_refused(&victim, &Refusal::Failed(words.into()), now)
            }
            _ => self.engine.eviction_ended(key, &victim, eviction, now),
        }
        match &result {
            Ok(_) => self.audience.events.preempted(&victim, &preemptor),
            Err(failure) => {
                tracing::warn!(victim = %victim.pod.key, preemptor = %key, %failure, "an eviction has failed");
                // Its nomination stands, so nothing else would tell why it waits.
                if let Failure::Unanswered(cause) = failure {
                    self.audience.events.not_evicted(&victim, &preemptor, cause);
                }
            }
        }
        let Some(pending) = self.pending.get_mut(key).filter(|it| it.seen.pod.uid == preemptor.uid) else {
            return;
        };
        pending.evictions.is_busy = false;
        if result.is_ok() && pending.evictions.done.len() < MAX_VICTIMS {
            pending.evictions.done.push(record::victim(&victim));
        }
        if !matches!(result, Ok(_) | Err(Failure::Gone)) {
            self.spare(key, |_| true);
        }
        self.list(key);
    }
}

/// What an answer means, and its label in metrics.
pub(super) fn judge(result: &Result<Removal, Failure>) -> (Eviction, &'static str) {
    match result {
        Ok(Removal::Evicted) => (Eviction::Accepted, "evicted"),
        Ok(Removal::Deleted) => (Eviction::Accepted, "deleted"),
        Err(Failure::Gone) => (Eviction::Unknown, "gone"),
        Err(Failure::Budget(_)) => (Eviction::Refused { by_budget: true }, "refused"),
        Err(Failure::Denied(_) | Failure::Failed(_)) => (Eviction::Refused { by_budget: false }, "refused"),
        Err(Failure::Unanswered(_)) => (Eviction::Unknown, "unanswered"),
    }
}
