//! One shard's task: own it while the roster says so, and hand it over in good order.

mod context;
mod histories;
mod lease;
mod nodes;
mod profiles;
mod sources;
mod workloads;

use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
pub(crate) use context::{Context, Metrics};
use futures::StreamExt;
use lease::Lease;
use nodes::Nodes;
use plimsoll_load::Shard;
use plimsoll_runtime::bus::{Followed, SAMPLES};
use plimsoll_runtime::telemetry::TraceParent;
use plimsoll_runtime::{Backoff, ticker};
use tokio::sync::watch;
use workloads::Workloads;

use crate::members::Roster;

struct Task {
    shard: Shard,
    context: Arc<Context>,
    roster: watch::Receiver<Roster>,
    nodes: Nodes,
    workloads: Workloads,
    /// Whether the lease may be in our name.
    may_hold: bool,
}

/// Runs until shutdown.
pub(crate) async fn run(shard: Shard, context: Arc<Context>, roster: watch::Receiver<Roster>) {
    let shutdown = context.shutdown.clone();
    let mut task = Task {
        shard,
        nodes: Nodes::new(context.clone()),
        workloads: Workloads::new(context.clone()),
        context,
        roster,
        may_hold: false,
    };
    while let Some(lease) = shutdown.run_until_cancelled(task.take_over()).await {
        task.context.metrics.shards.inc();
        if let Err(error) = task.own(lease).await {
            tracing::warn!(%shard, "the shard's lease will be taken anew: {error:#}");
        }
        task.context.metrics.shards.dec();
    }
}

impl Task {
    /// Waits until the shard is ours, and its windows are restored.
    async fn take_over(&mut self) -> Lease {
        let mut backoff = Backoff::default();
        loop {
            let roster = self.roster.borrow_and_update().clone();
            let Context { bus, identity, .. } = &*self.context;
            match roster.owner(self.shard) {
                Some(owner) if owner == identity => {
                    self.may_hold = true;
                    match Lease::acquire(bus, self.shard, identity, &roster).await {
                        Ok(Some(lease)) => {
                            self.nodes.restore(self.shard).await;
                            return lease;
                        }
                        Ok(None) => {}
                        Err(error) => {
                            tracing::debug!(shard = %self.shard, "cannot take the lease: {error:#}")
                        }
                    }
                }
                Some(_) => {
                    self.nodes.clear();
                    self.workloads.clear();
                    self.may_hold = self.may_hold && Lease::disown(bus, self.shard, identity).await.is_err();
                }
                None => {}
            }
            tokio::select! {
                Ok(()) = self.roster.changed() => backoff.reset(),
                () = backoff.wait() => {}
            }
        }
    }

    async fn own(&mut self, mut lease: Lease) -> Result<()> {
        let (context, epoch, mut position) = (self.context.clone(), lease.epoch(), lease.position());
        let mut samples = context.bus.follow(SAMPLES, SAMPLES.shard(self.shard), position);
        let mut checkpoints = ticker(context.checkpoint_interval);
        checkpoints.reset_after(
            context.checkpoint_interval.mul_f64((self.shard.index() + 1) as f64 / Shard::COUNT as f64),
        );
        let mut profiles = pin!(self.workloads.keep(self.shard, epoch));
        // Figures from the middle of a replay are older than those already published.
        let mut is_replaying = true;
        loop {
            tokio::select! {
                biased;
                () = context.shutdown.cancelled() => break,
                Ok(()) = self.roster.changed() => match self.roster.borrow().owner(self.shard) {
                    Some(owner) if owner == context.identity => {}
                    Some(_) => break,
                    None => return Ok(()),
                },
                _ = checkpoints.tick() => {
                    self.nodes.checkpoint(epoch).await?;
                    lease.advance(position).await?;
                }
                () = &mut profiles => {}
                Some(followed) = samples.next() => match followed {
                    Followed::Message(delivery) => {
                        position = delivery.position;
                        if let Some(node) = self.nodes.add(&delivery, is_replaying).filter(|_| !is_replaying) {
                            let span = delivery.trace.map(|trace| trace.adopt(tracing::info_span!("aggregate", node)));
                            self.nodes.publish(&node, epoch, span.as_ref().and_then(TraceParent::of).as_ref()).await?;
                        }
                    }
                    Followed::CaughtUp => {
                        is_replaying = false;
                        self.nodes.publish_all(epoch).await?;
                    }
                },
            }
        }
        if context.bus.is_connected() {
            self.nodes.checkpoint(epoch).await?;
            lease.advance(position).await?;
            lease.release().await?;
        }
        Ok(())
    }
}
