//! What sizing works with.

use kube::Client;
use plimsoll_load::Policy;
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::{Clock, Status};
use tokio::sync::watch;

use super::{Metrics, SharedFacts};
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
