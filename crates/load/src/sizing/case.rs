//! Decides on one request of one pod.

use std::time::Duration;

use super::bounds::Bounds;
use super::demand::Demand;
use super::record::Entry;
use super::{Cause, Change, Pod, Request, State};
use crate::Time;
use crate::shard::hash;

/// A change of less than this share is not worth making.
const DEADBAND: f64 = 0.1;
/// The least time between two lowerings of one request, each of which at most halves it.
const STEP: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Pace {
    #[default]
    Gradual,
    Settled,
    /// Settled, and every raise is taken to be made.
    Advice,
}

/// How far a history can be relied on. Each allows what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trust {
    None,
    Raise,
    /// Pods may be brought down to their workload's size.
    Keep,
    /// That size may fall.
    Lower,
}

/// What bears on one request of one pod.
pub(super) struct Case {
    pub(super) entry: Entry,
    pub(super) demand: Option<Demand>,
    pub(super) bounds: Bounds,
    pub(super) trust: Trust,
    /// What its history calls for, as far as its pool can spare the difference. Bounds have not been applied.
    pub(super) wanted: i64,
}

impl Case {
    /// Takes the workload's size one step towards what is wanted.
    pub(super) fn step(&mut self, pace: Pace, now: Time) {
        let Self { entry, bounds, trust, wanted, .. } = self;
        let (size, wanted) = (bounds.clamp(entry.size), bounds.clamp(*wanted));
        entry.size = if *trust >= Trust::Raise && is_well_above(wanted, size) {
            wanted
        } else if *trust < Trust::Lower || !is_well_above(size, wanted) {
            size
        } else if pace != Pace::Gradual {
            wanted
        } else if now >= entry.lowered_at + STEP {
            entry.lowered_at = now;
            wanted.max(entry.resource.round_up(size as f64 / 2.0).min(size))
        } else {
            size
        };
    }

    /// What brings one pod to its workload's size.
    pub(super) fn change(&self, pod: &Pod, request: &Request) -> Option<Change> {
        let (Self { entry, bounds, trust, .. }, from) = (self, request.current);
        let runaway = self.demand.and_then(|demand| demand.runaway).filter(|(uid, _)| *uid == hash(&pod.uid));
        // It gets back as much as it has declared, and no more.
        let own = runaway
            .map(|(_, peak)| entry.declared.min(entry.resource.round_up(peak)))
            .filter(|own| *own > entry.size);
        let (to, wanted) = own.map_or((entry.size, bounds.clamp(self.wanted)), |own| (own, own));
        let usual = self.demand.map_or(Cause::Size, |demand| Cause::Use(demand.level));
        let cause = if from == to {
            return None;
        } else if let Some(exemption) = bounds.exemption {
            Cause::Exempt(exemption)
        } else if bounds.clamp(from) != from && from < to {
            if bounds.is_held { Cause::OutOfMemory } else { Cause::Size }
        } else if from < to && is_well_above(wanted, from) {
            own.map_or(usual, |_| Cause::Runaway)
        } else if *trust >= Trust::Keep && is_well_above(from, to) {
            usual
        } else {
            return None;
        };
        Some(Change { container: request.container.clone(), resource: request.resource, from, to, cause })
    }
}

impl Change {
    /// Cuts a raise down to the room that is left: of its node for a running pod, and of its quota for a new one.
    pub(super) fn fit_into(&mut self, room: &mut f64, state: State) {
        let most = self.resource.round_down(self.from as f64 + *room);
        if self.to > most {
            self.to =
                if state == State::Running && is_well_above(most, self.from) { most } else { self.from };
        }
        *room -= (self.to - self.from) as f64;
    }
}

/// Whether the lesser is over a tenth less.
pub(super) fn is_well_above(amount: i64, other: i64) -> bool {
    (1.0 - DEADBAND) * amount as f64 > other as f64
}
