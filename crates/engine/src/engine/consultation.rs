//! Attempts that stop halfway, while extenders are asked.

use plimsoll_load::Time;

use super::Engine;
use crate::framework::{Advice, Answer, Decision, EXTENDER, Inquiry, Stage};
use crate::model::{Key, Pod, PodExtras};
use crate::queue::QueuedPod;

/// How far an attempt has come.
#[derive(Debug)]
#[non_exhaustive]
pub enum Attempt {
    /// To its end.
    Decided(QueuedPod, Decision),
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
        let queued = self.queue.pop_if(now, |pod| test(pod, self.cache.extras(pod)))?;
        self.attempt(queued, Advice::default(), now, &mut lap)
    }

    /// Goes on with an attempt. There is no answer if the pod has stopped waiting meanwhile, or now yields.
    pub fn resume(
        &mut self,
        Consultation { mut queued, inquiry, mut advice }: Consultation,
        answer: Answer,
        now: Time,
        mut lap: impl FnMut(Stage),
    ) -> Option<Attempt> {
        queued.pod = self.queue.in_flight(&queued.pod)?.clone();
        advice.add(inquiry, answer);
        self.attempt(queued, advice, now, &mut lap)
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
        }
    }

    fn attempt(
        &mut self,
        queued: QueuedPod,
        advice: Advice,
        now: Time,
        lap: &mut dyn FnMut(Stage),
    ) -> Option<Attempt> {
        let mut decision = self.schedule(&queued, Some(&advice), now, lap)?;
        Some(match decision.inquiry.take() {
            Some(inquiry) => Attempt::Consulting(Consultation { queued, inquiry, advice }),
            None => Attempt::Decided(queued, decision),
        })
    }
}
