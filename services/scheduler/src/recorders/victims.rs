//! The pods that have been evicted for one pending pod.

use plimsoll_engine::{Engine, Victim};
use plimsoll_protos::v1;

use super::record::{self, MAX_VICTIMS};
use crate::binding::{EvictionError, Removal};

/// Each is noted when it is asked to go, since the watch may show it gone before the answer comes, if one ever does.
#[derive(Default)]
pub(crate) struct Victims(Vec<Asked>);

struct Asked {
    victim: Victim,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Sent,
    Unanswered,
    Accepted,
}

impl State {
    /// Nothing, if the pod has certainly not been evicted.
    fn after(self, result: &Result<Removal, EvictionError>) -> Option<Self> {
        match (self, result) {
            (_, Ok(_)) => Some(Self::Accepted),
            (Self::Sent, Err(EvictionError::Unanswered(_))) => Some(Self::Unanswered),
            (Self::Sent, Err(_)) => None,
            // A second try that fails says nothing about the first, which may be why the pod is gone.
            (Self::Unanswered | Self::Accepted, Err(_)) => Some(self),
        }
    }
}

impl Victims {
    pub(super) fn ask(&mut self, victim: &Victim) {
        if self.0.len() < MAX_VICTIMS && self.position(victim).is_none() {
            self.0.push(Asked { victim: victim.clone(), state: State::Sent });
        }
    }

    pub(super) fn answer(&mut self, victim: &Victim, result: &Result<Removal, EvictionError>) {
        let Some(index) = self.position(victim) else { return };
        match self.0[index].state.after(result) {
            Some(state) => self.0[index].state = state,
            None => drop(self.0.remove(index)),
        }
    }

    pub(crate) fn evicted(&self, engine: &Engine) -> Vec<v1::Victim> {
        let is_evicted =
            |it: &&Asked| it.state == State::Accepted || !engine.is_bound(&it.victim.pod, &it.victim.node);
        self.0.iter().filter(is_evicted).map(|it| record::victim(&it.victim)).collect()
    }

    fn position(&self, victim: &Victim) -> Option<usize> {
        self.0.iter().position(|it| it.victim.pod.uid == victim.pod.uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_is_found_gone_is_a_victim_only_if_an_earlier_try_may_have_evicted_it() {
        let after = |answers: &[_]| answers.iter().try_fold(State::Sent, State::after);
        let (gone, unanswered) = (Err(EvictionError::Gone), Err(EvictionError::Unanswered(String::new())));
        assert_eq!(after(&[unanswered, gone.clone()]), Some(State::Unanswered));
        assert_eq!(after(&[Ok(Removal::Evicted), gone.clone()]), Some(State::Accepted));
        assert_eq!(after(&[gone]), None);
    }
}
