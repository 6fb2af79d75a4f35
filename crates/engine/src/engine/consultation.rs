//! Attempts that stop halfway, while extenders are asked.

use plimsoll_load::Time;

use super::Engine;
use crate::framework::{Advice, Answer, Decision, EXTENDER, Inquiry, Stage};
use crate::model::{Key, Pod, PodExtras};
use crate::queue::QueuedPod;

/// How far an attempt has come.
#[derive(Debug)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "the largest is the usual one")]
pub enum Attempt {
    /// To its end.
    Decided(QueuedPod, Decision),
    /// To its end, for several members of a gang at once. Either all are placed, or all wait. Bind none of them
    /// before the claims of all have been written, and evict for none before all have been nominated.
    Together(Vec<(QueuedPod, Decision)>),
    /// To a question. The pod holds no room, and stays out of the queue until the engine has this back.
    Consulting(Consultation),
}

/// An attempt that waits for extenders.
#[derive(Debug)]
#[non_exhaustive]
pub struct Consultation {
    /// The pod.
    pub queued: QueuedPod,
    /// What to ask them.
    pub inquiry: Inquiry,
    advice: Advice,
    /// The engine's count of changes when they were first asked.
    changes: u64,
}

impl Engine {
    /// As [`schedule_next_if`](Self::schedule_next_if), for a caller that can ask
    /// [extenders](PodExtras::extenders). Other pods may be scheduled while it does.
    pub fn attempt_next_if(
        &mut self,
        now: Time,
        test: impl Fn(&Pod, &PodExtras) -> bool,
        mut lap: impl FnMut(Stage),
    ) -> Option<Attempt> {
        self.refresh_gangs();
        let queued = self.queue.pop_if(now, |pod| test(pod, self.cache.extras(pod)))?;
        if let Some(decided) = self.schedule_gang(&queued, now) {
            return Some(Attempt::Together(decided));
        }
        // A pod that yields is tried ten times a second, which its extenders should be spared.
        if self.extras(&queued.pod).extenders.are_consulted() && self.would_yield(&queued, now) {
            self.yield_turn(&queued, now);
            return None;
        }
        self.attempt(queued, Advice::default(), self.changes, now, &mut lap)
    }

    /// The first pod that is ready.
    pub fn next_pod(&mut self, now: Time) -> Option<(&Pod, &PodExtras)> {
        self.refresh_gangs();
        self.queue.peek(now).map(|pod| (pod, self.cache.extras(pod)))
    }

    fn would_yield(&mut self, queued: &QueuedPod, now: Time) -> bool {
        self.foreign.is_active(now) && {
            let decision = self.decide(&queued.pod, now);
            self.foreign.should_yield(&self.cache, queued, &decision, self.policy.yield_for, now)
        }
    }

    /// Goes on with an attempt. There is no answer if the pod has stopped waiting meanwhile, or now yields.
    pub fn resume(
        &mut self,
        Consultation { mut queued, inquiry, mut advice, changes }: Consultation,
        answer: Answer,
        now: Time,
        mut lap: impl FnMut(Stage),
    ) -> Option<Attempt> {
        queued.pod = self.queue.in_flight(&queued.pod)?.clone();
        advice.add(inquiry, answer);
        self.attempt(queued, advice, changes, now, &mut lap)
    }

    /// Ends an attempt as if it had not begun.
    pub fn abandon(&mut self, consultation: &Consultation) {
        if self.queue.in_flight(&consultation.queued.pod).is_some() {
            self.queue.put_back(&consultation.queued.pod.key);
        }
    }

    /// Tries a pod again if an extender keeps it waiting. That may go by any of its fields, and one has changed.
    pub fn reconsult(&mut self, pod: &Key) {
        if self.queue.waits_on(pod, EXTENDER) {
            self.queue.requeue(pod, "UnscheduledPodUpdate");
        } else if self.queue.is_in_flight(pod) {
            self.changes += 1;
        }
    }

    fn attempt(
        &mut self,
        queued: QueuedPod,
        advice: Advice,
        changes: u64,
        now: Time,
        lap: &mut dyn FnMut(Stage),
    ) -> Option<Attempt> {
        let mut decision = self.schedule(&queued, Some(&advice), now, lap)?;
        if let Some(inquiry) = decision.inquiry.take() {
            return Some(Attempt::Consulting(Consultation { queued, inquiry, advice, changes }));
        }
        // The pod was in no queue to be woken from, and their answer may be from before the change.
        if changes != self.changes {
            self.reconsult(&queued.pod.key);
        }
        Some(Attempt::Decided(queued, decision))
    }
}
