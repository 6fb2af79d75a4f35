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
    is_accepted: bool,
}

impl Victims {
    pub(super) fn ask(&mut self, victim: &Victim) {
        if self.0.len() < MAX_VICTIMS && self.position(victim).is_none() {
            self.0.push(Asked { victim: victim.clone(), is_accepted: false });
        }
    }

    pub(super) fn answer(&mut self, victim: &Victim, result: &Result<Removal, EvictionError>) {
        let Some(index) = self.position(victim) else { return };
        match result {
            Ok(_) => self.0[index].is_accepted = true,
            Err(EvictionError::Unanswered(_)) => {}
            Err(_) => drop(self.0.remove(index)),
        }
    }

    pub(crate) fn evicted(&self, engine: &Engine) -> Vec<v1::Victim> {
        let is_evicted = |it: &&Asked| it.is_accepted || !engine.is_bound(&it.victim.pod, &it.victim.node);
        self.0.iter().filter(is_evicted).map(|it| record::victim(&it.victim)).collect()
    }

    fn position(&self, victim: &Victim) -> Option<usize> {
        self.0.iter().position(|it| it.victim.pod.uid == victim.pod.uid)
    }
}
