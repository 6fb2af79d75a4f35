//! Sizes pods while the policy says so. Until then nothing is watched, so no right is needed.
//!
//! Every replica keeps a sizer of its own for the webhook, and the leader also resizes running pods. They share
//! nothing but the records on the pods.

mod attempt;
mod facts;
mod means;
mod metrics;
mod resizer;

use std::future::pending;

pub(crate) use facts::SharedFacts;
use futures::future::OptionFuture;
pub(crate) use means::Sizing;
pub(crate) use metrics::Metrics;
use plimsoll_load::Policy;
use plimsoll_load::policy::Mode;
use tokio::sync::watch;

use self::facts::Facts;
use self::resizer::Resizer;
use crate::watches::Follower;

impl Sizing {
    pub(crate) async fn run(self) {
        let (check, mut policy) = (self.status.optional("sizing"), self.policy.clone());
        loop {
            check.pass("off");
            if let Some(follower) = &self.follower {
                follower.check.pass("not needed");
            }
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
            for check in checks {
                check.pass("not needed");
            }
        }
    }
}

async fn until(policy: &mut watch::Receiver<Policy>, is: impl Fn(Mode) -> bool) {
    // A policy without a file never changes.
    if policy.wait_for(|policy| is(policy.sizing.mode)).await.is_err() {
        pending::<()>().await;
    }
}
