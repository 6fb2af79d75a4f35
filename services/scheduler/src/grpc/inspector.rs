//! The way to the scheduler's task, which alone may read the engine.

use std::sync::Arc;

use plimsoll_engine::{Engine, NodeSummary};
use plimsoll_kube::config::Rules;
use plimsoll_load::Time;
use plimsoll_protos::v1;
use tokio::sync::{mpsc, oneshot};
use tonic::{Result, Status};

use crate::recorders::Decisions;
use crate::shadow::Keeper;

/// What a question may read. Pods wait meanwhile, so it takes what it needs and leaves the rest to its asker.
pub(crate) struct View<'a> {
    pub(crate) engine: &'a mut Engine,
    pub(crate) rules: &'a Rules,
    pub(crate) now: Time,
}

/// One that is dropped unanswered has come before the scheduler has read the cluster.
pub(crate) type Question = Box<dyn FnOnce(View) + Send>;

#[derive(Clone)]
pub(crate) struct Inspector {
    pub(crate) questions: mpsc::Sender<Question>,
    pub(crate) decisions: Arc<Decisions>,
    /// `None` in kube-scheduler's place.
    pub(crate) trial: Option<Arc<Keeper>>,
}

impl Inspector {
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        read: impl FnOnce(View) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        let question = |view: View| {
            // The caller may have given up.
            if !sender.is_closed() {
                drop(sender.send(read(view)));
            }
        };
        // A failure drops the sender too.
        let _ = self.questions.send(Box::new(question)).await;
        answer.await.map_err(|_| Status::unavailable("the scheduler has not yet read the cluster"))
    }

    /// For the methods that answer only in shadow.
    pub(super) async fn trial_in_shadow(&self) -> Result<v1::Trial> {
        let keeper = self.trial.as_ref().filter(|keeper| keeper.in_shadow);
        let keeper = keeper.ok_or_else(|| Status::failed_precondition("the scheduler is not in shadow"))?;
        Ok(keeper.report().await.trial.unwrap_or_default())
    }

    /// Every node that is meant to be measured, by name.
    pub(super) async fn nodes(&self) -> Result<Vec<NodeSummary>> {
        let read = |View { engine, now, .. }: View| {
            engine.advance(now);
            engine.load_summary().per_node
        };
        let mut nodes = self.ask(read).await?;
        nodes.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(nodes)
    }
}
