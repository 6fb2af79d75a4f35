//! How a planner asks where a pod would go.

use fastrand::Rng;
use plimsoll_load::{Policy, Time};

use crate::cache::Txn;
use crate::framework::{AsMember, Decision, Profiles, SchedulingCycle};
use crate::model::Pod;

pub(crate) struct Scheduling<'a> {
    pub(crate) profiles: &'a Profiles,
    pub(crate) policy: &'a Policy,
    pub(crate) rng: &'a mut Rng,
    pub(crate) now: Time,
}

impl Scheduling<'_> {
    /// No extender is asked, and `txn` is left as it was.
    pub(crate) fn decide(&mut self, txn: &mut Txn, pod: &Pod) -> Decision {
        self.decide_as(txn, pod, None)
    }

    pub(crate) fn decide_as(&mut self, txn: &mut Txn, pod: &Pod, member: Option<AsMember>) -> Decision {
        let Self { profiles, policy, now, .. } = *self;
        let profile = profiles.of(txn, pod);
        SchedulingCycle { member, ..SchedulingCycle::new(profile, policy, pod, now) }.select(
            txn,
            self.rng,
            &mut |_| {},
        )
    }
}
