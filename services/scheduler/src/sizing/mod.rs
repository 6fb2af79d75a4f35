//! Sizes pods while the policy says so. Until then nothing is watched, so no right is needed.
//!
//! Every replica keeps a sizer of its own for the webhook, and the leader also resizes running pods. They share
//! nothing but the records on the pods.

mod attempt;
mod facts;
mod metrics;
mod resizer;

use std::future::pending;

pub(crate) use facts::SharedFacts;
use futures::future::OptionFuture;
use kube::Client;
pub(crate) use metrics::Metrics;
use plimsoll_load::Policy;
use plimsoll_load::policy::Mode;
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::{Clock, Status};
use tokio::sync::watch;

use self::facts::Facts;
use self::resizer::Resizer;
use crate::recorders::SideEvents;
use crate::watches::Follower;

pub(crate) struct Sizing {
    pub(crate) client: Client,
    pub(crate) clock: Clock,
    pub(crate) policy: watch::Receiver<Policy>,
    pub(crate) leader: LeaderGuard,
    pub(crate) facts: SharedFacts,
    /// Of the aggregator's containers. `None` without an aggregator.
    pub(crate) follower: Option<Follower>,
    pub(crate) events: SideEvents,
    pub(crate) metrics: Metrics,
    pub(crate) status: Status,
}

impl Sizing {
    pub(crate) async fn run(self) {
        let (check, mut policy) = (self.status.optional("sizing"), self.policy.clone());
        loop {
            check.pass("off");
            self.follower.iter().for_each(|follower| follower.check.pass("not needed"));
            until(&mut policy, |mode| mode != Mode::None).await;
            let (checks, watches) = self.facts.watch(&self.client, &self.status);
            let work = async {
                let histories = OptionFuture::from(self.follower.as_ref().map(Follower::follow));
                tokio::join!(watches, histories, Resizer::new(&self).run(&check));
            };
            tokio::select! {
                () = work => return,
                () = until(&mut policy, |mode| mode == Mode::None) => {}
            }
            *self.facts.lock().await = Facts::default();
            self.metrics.reset();
            checks.iter().for_each(|check| check.pass("not needed"));
        }
    }
}

async fn until(policy: &mut watch::Receiver<Policy>, is: impl Fn(Mode) -> bool) {
    // A policy without a file never changes.
    if policy.wait_for(|policy| is(policy.sizing.mode)).await.is_err() {
        pending::<()>().await;
    }
}
