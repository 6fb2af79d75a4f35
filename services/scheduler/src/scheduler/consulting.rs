//! Asks extenders beside the scheduler's task.
//!
//! They are asked about one pod at a time, as by kube-scheduler: many keep a ledger of their own, and count on that.

use std::sync::Arc;

use kube::Client;
use plimsoll_engine::model::{Pod, PodExtras};
use plimsoll_engine::{Answer, Consultation};
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::stopwatch::Stopwatch;
use crate::extenders::Extenders;

pub(super) struct Consulting {
    extenders: Arc<Extenders>,
    client: Client,
    open: Option<(Consultation, Stopwatch, JoinHandle<Answer>)>,
}

impl Consulting {
    pub(super) fn new(extenders: Arc<Extenders>, client: Client) -> Self {
        Self { extenders, client, open: None }
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Whether this pod may be tried meanwhile. One of a lower priority could take the other's room.
    pub(super) fn admits(&self, pod: &Pod, extras: &PodExtras) -> bool {
        self.open.as_ref().is_none_or(|(consultation, ..)| {
            !extras.extenders.are_consulted() && pod.priority >= consultation.queued.pod.priority
        })
    }

    pub(super) fn open(&mut self, consultation: Consultation, stopwatch: Stopwatch) {
        let (extenders, client) = (self.extenders.clone(), self.client.clone());
        let (pod, inquiry) = (consultation.queued.pod.clone(), consultation.inquiry.clone());
        let ask = async move { extenders.answer(&client, &pod, inquiry).await };
        let task = tokio::spawn(ask.instrument(stopwatch.span.clone()));
        self.open = Some((consultation, stopwatch, task));
    }

    /// `None` if nothing is asked, or the task has panicked and so is stopping the service.
    pub(super) async fn answered(&mut self) -> Option<(Consultation, Stopwatch, Answer)> {
        let answer = (&mut self.open.as_mut()?.2).await;
        let (consultation, stopwatch, _) = self.open.take()?;
        Some((consultation, stopwatch, answer.ok()?))
    }
}
