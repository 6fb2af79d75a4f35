//! Whether a replica should lead, going by its checks.

use std::time::Duration;

use tokio::time::Instant;

use crate::Status;

/// How long a leader may be unwell before it steps down. That outlasts one failed probe of the API server.
const PATIENCE: Duration = Duration::from_secs(6);
/// How long a handicapped replica leaves the Lease for a sound one to take.
const OFFER: Duration = Duration::from_secs(3);
/// How long it then keeps the Lease, if none has.
const TERM: Duration = Duration::from_mins(2);

pub(super) struct Fitness {
    status: Status,
    handicaps: &'static [&'static str],
    unfit: Spell,
    handicapped: Spell,
    offered_at: Option<Instant>,
}

/// Since when something has been so without a break.
struct Spell(Option<Instant>);

impl Spell {
    fn has_lasted(&mut self, is_so: bool) -> bool {
        self.0 = is_so.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.is_some_and(|since| since.elapsed() >= PATIENCE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stance {
    Compete,
    /// It keeps the Lease if it has it, and does not take it.
    Hold,
    StepDown,
}

impl Fitness {
    pub(super) fn new(status: Status, handicaps: &'static [&'static str]) -> Self {
        Self { status, handicaps, unfit: Spell(None), handicapped: Spell(None), offered_at: None }
    }

    pub(super) fn stance(&mut self, leads: bool) -> Stance {
        let failing = self.status.failing();
        let is_handicap = |name: &str| self.handicaps.contains(&name);
        let is_unfit = failing.iter().any(|(name, is_required)| *is_required && !is_handicap(name));
        let is_handicapped = self.handicapped.has_lasted(failing.iter().any(|(name, _)| is_handicap(name)));
        if self.unfit.has_lasted(is_unfit) {
            return Stance::StepDown;
        }
        if is_unfit {
            return Stance::Hold;
        }
        if leads && is_handicapped && self.offered_at.is_none_or(|at| at.elapsed() >= TERM) {
            self.offered_at = Some(Instant::now());
        }
        if self.offered_at.is_some_and(|at| at.elapsed() < OFFER) {
            Stance::StepDown
        } else {
            Stance::Compete
        }
    }

    /// Starts an offer anew, as nobody could take the Lease yet.
    pub(super) fn prolong_offer(&mut self) {
        self.offered_at = self.offered_at.map(|_| Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use Stance::{Compete, Hold, StepDown};

    use super::*;

    /// The stance of a leader after each of these pauses, while the check of this name fails.
    async fn stances<const N: usize>(failing: &str, seconds: [u64; N]) -> Vec<Stance> {
        let status = Status::default();
        status.required(failing);
        let (mut fitness, mut stances) = (Fitness::new(status, &["nats"]), Vec::new());
        for pause in seconds {
            tokio::time::advance(Duration::from_secs(pause)).await;
            stances.push(fitness.stance(true));
        }
        stances
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_outlasts_a_short_fault_and_gives_up_in_a_long_one() {
        assert_eq!(stances("pods", [0, 5, 1, 600]).await, [Hold, Hold, StepDown, StepDown]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_handicapped_leader_offers_the_lease_now_and_then() {
        assert_eq!(
            stances("nats", [0, 6, 3, 100, 17]).await,
            [Compete, StepDown, Compete, Compete, StepDown]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_handicap_does_not_shorten_the_patience_with_another_fault() {
        let status = Status::default();
        status.required("nats");
        let mut fitness = Fitness::new(status.clone(), &["nats"]);
        assert_eq!(fitness.stance(false), Compete);
        tokio::time::advance(PATIENCE).await;
        status.required("pods");
        assert_eq!(fitness.stance(false), Hold);
    }
}
