//! The kinds of fault, and which of them come together.

use std::time::Duration;

use fastrand::Rng;

#[allow(clippy::enum_glob_use, reason = "this file is lists of them")]
use self::Fault::*;

/// Something that goes wrong, and is then put right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[expect(missing_docs, reason = "each is named for what happens")]
pub enum Fault {
    CollectorKilled,
    AggregatorKilled,
    AggregatorFrozen,
    AnnotatorKilled,
    LeaderKilled,
    LeaderStopped,
    LeaderFrozen,
    LeaderCutOff,
    StandbyKilled,
    RollingUpgrade,
    NatsServerKilled,
    NatsServerFrozen,
    NatsServerWiped,
    NatsQuorumLost,
    NatsDiskFull,
    NatsWiped,
    ApiServerKilled,
    AnswersSlow,
    WatchesExpire,
    WatchesStall,
    WatchesRefused,
    ReadsCutShort,
    BindsConflict,
    BindsThrottled,
    BindAnswersLost,
    BindsLandLate,
    EvictionAnswersLost,
    ClaimAnswersCutShort,
    StatusWritesFail,
    WebhookRefuses,
    WebhookHangs,
    ClocksStepForward,
    ClocksStepBack,
}

/// What a fault lays hold of. Two that would undo each other share a part.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Collector,
    Aggregator,
    Annotator,
    Leader,
    Standby,
    Nats,
    Reads,
    Binds,
    Webhook,
    Clocks,
    /// A new leader's defence against the last one's bindings.
    Fence,
}

impl Fault {
    pub(super) fn parts(self) -> &'static [Part] {
        match self {
            CollectorKilled => &[Part::Collector],
            AggregatorKilled | AggregatorFrozen => &[Part::Aggregator],
            AnnotatorKilled => &[Part::Annotator],
            LeaderKilled | LeaderStopped | LeaderFrozen | LeaderCutOff => &[Part::Leader],
            StandbyKilled => &[Part::Standby],
            // The last release has no fence, and its aggregator forgets nodes by its own clock.
            RollingUpgrade => &[
                Part::Collector,
                Part::Aggregator,
                Part::Annotator,
                Part::Leader,
                Part::Standby,
                Part::Fence,
                Part::Clocks,
            ],
            NatsServerKilled | NatsServerFrozen | NatsServerWiped | NatsQuorumLost | NatsDiskFull
            | NatsWiped => &[Part::Nats],
            WatchesStall | WatchesRefused | ReadsCutShort => &[Part::Reads],
            BindsConflict | BindsThrottled | BindAnswersLost => &[Part::Binds],
            BindsLandLate => &[Part::Binds, Part::Fence],
            WebhookRefuses | WebhookHangs => &[Part::Webhook],
            ClocksStepForward | ClocksStepBack => &[Part::Clocks],
            ApiServerKilled | AnswersSlow | WatchesExpire | EvictionAnswersLost | ClaimAnswersCutShort
            | StatusWritesFail => &[],
        }
    }

    /// How long it lasts at the least. The longer ones outlast a Lease.
    pub(super) fn lasts(self) -> Duration {
        let is_long = matches!(
            self,
            LeaderKilled
                | LeaderFrozen
                | LeaderCutOff
                | AggregatorFrozen
                | ClocksStepForward
                | ClocksStepBack
        );
        Duration::from_millis(if is_long { 5500 } else { 2000 })
    }
}

/// Deals each kind once before it deals any again.
#[derive(Default)]
pub(super) struct Deck(Vec<Fault>);

impl Deck {
    /// Two or three faults that can come together, of the `left` that are still to come.
    pub(super) fn deal(&mut self, left: usize, rng: &mut Rng) -> Vec<Fault> {
        let (mut hand, count) = (
            Vec::<Fault>::new(),
            match left {
                ..=3 => left,
                4 => 2,
                _ => {
                    if rng.u8(..4) == 0 {
                        2
                    } else {
                        3
                    }
                }
            },
        );
        while hand.len() < count {
            let fits = |fault: &Fault| {
                hand.iter().all(|other| {
                    other != fault && !other.parts().iter().any(|part| fault.parts().contains(part))
                })
            };
            if let Some(index) = self.0.iter().position(fits) {
                hand.push(self.0.remove(index));
            } else {
                let mut more = <Fault as clap::ValueEnum>::value_variants().to_vec();
                rng.shuffle(&mut more);
                self.0.extend(more);
            }
        }
        hand
    }
}
