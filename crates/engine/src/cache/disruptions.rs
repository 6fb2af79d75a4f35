//! Disruption budgets, and the evictions that are planned or made but that the watches do not show yet.

use std::time::Duration;

use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use super::{Eviction, Refusal, Victim};
use crate::model::{DisruptionBudget, Key, Name, Pod};

/// How long a watch may take to show an eviction.
const WATCH_LAG: Duration = Duration::from_secs(10);
/// How long a pod is left alone after its eviction has been refused, and after that has failed.
const RESPITE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(10);
/// How much of a refusal goes into a pod's message.
const MAX_REASON_BYTES: usize = 400;

/// What evicting a pod would cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum EvictionCost {
    Free,
    /// One of this budget's disruptions.
    Budget(Key),
    /// The Eviction API will refuse because of this budget, whatever that allows.
    Barred(Key),
    /// It has refused for some other reason.
    Refused(Refusal),
}

/// What is known of one pod's eviction.
#[derive(Debug)]
pub(super) struct Entry {
    uid: Name,
    state: State,
    expires_at: Time,
}

impl Entry {
    fn debit(&self) -> Option<&Key> {
        if let State::Doomed { debit } = &self.state { debit.as_ref() } else { None }
    }
}

#[derive(Debug)]
enum State {
    /// With the budget that has yet to count it.
    Doomed { debit: Option<Key> },
    /// This budget has refused its eviction.
    Barred(Key),
    Refused {
        refusal: Refusal,
        /// Whether deleting it was tried as well.
        is_final: bool,
    },
}

#[derive(Debug, Default)]
pub(crate) struct DisruptionTracker {
    /// By namespace, then by name.
    budgets: FxHashMap<Name, FxHashMap<Name, DisruptionBudget>>,
    entries: FxHashMap<Key, Entry>,
    /// How many of them each budget has yet to count.
    debits: FxHashMap<Key, usize>,
}

impl DisruptionTracker {
    /// Returns whether the budget has changed.
    pub(crate) fn set_budget(&mut self, key: &Key, budget: Option<DisruptionBudget>) -> bool {
        let budgets = self.budgets.entry(key.namespace.clone()).or_default();
        if budgets.get(&key.name) == budget.as_ref() && budget.is_some() {
            return false;
        }
        self.entries.retain(|pod, entry| match &mut entry.state {
            State::Doomed { debit } => {
                debit.take_if(|debited| {
                    debited == key && budget.as_ref().is_none_or(|new| new.disrupted.contains(&pod.name))
                });
                true
            }
            State::Barred(budget) => budget != key,
            State::Refused { .. } => true,
        });
        match budget {
            Some(budget) => budgets.insert(key.name.clone(), budget),
            None => budgets.remove(&key.name),
        };
        self.budgets.retain(|_, budgets| !budgets.is_empty());
        self.recount();
        true
    }

    fn state(&self, pod: &Pod) -> Option<&State> {
        self.entries.get(&pod.key).filter(|entry| entry.uid == pod.uid).map(|entry| &entry.state)
    }

    /// When the pod will be gone, if it is terminating or about to be.
    pub(crate) fn leaves_at(&self, pod: &Pod, now: Time) -> Option<Time> {
        pod.life.ends_at.or_else(|| {
            matches!(self.state(pod), Some(State::Doomed { .. })).then(|| now + pod.life.grace_period)
        })
    }

    pub(crate) fn is_leaving(&self, pod: &Pod) -> bool {
        self.leaves_at(pod, Time::default()).is_some()
    }

    /// Follows the rules of the Eviction API. One who `may_delete` the pod is not stopped by other refusals.
    pub(crate) fn cost(&self, pod: &Pod, may_delete: bool) -> EvictionCost {
        match self.state(pod) {
            Some(State::Barred(budget)) => return EvictionCost::Barred(budget.clone()),
            Some(State::Refused { refusal, is_final }) if *is_final || !may_delete => {
                return EvictionCost::Refused(refusal.clone());
            }
            _ => {}
        }
        if pod.life.started_at.is_none() {
            return EvictionCost::Free;
        }
        let budgets = self.budgets.get(&pod.key.namespace).into_iter().flatten();
        let mut covering: Vec<_> =
            budgets.filter(|(_, budget)| budget.selector.matches(&pod.labels)).collect();
        covering.sort_unstable_by_key(|(name, _)| *name);
        match covering[..] {
            [(name, budget)] if budget.counts(pod) => EvictionCost::Budget(pod.key.sibling(name)),
            [(name, _), _, ..] => EvictionCost::Barred(pod.key.sibling(name)),
            _ => EvictionCost::Free,
        }
    }

    /// How many more disruptions a budget allows.
    pub(crate) fn left(&self, budget: &Key) -> usize {
        let allowed = self
            .budgets
            .get(&budget.namespace)
            .and_then(|budgets| budgets.get(&budget.name))
            .map_or(0, |budget| budget.allowed);
        usize::try_from(allowed).unwrap_or(0).saturating_sub(self.debits.get(budget).copied().unwrap_or(0))
    }

    fn recount(&mut self) {
        self.debits.clear();
        for budget in self.entries.values().filter_map(Entry::debit) {
            *self.debits.entry(budget.clone()).or_default() += 1;
        }
    }

    /// Sets or removes a pod's entry, and keeps the debits in step. Returns the entry that there was.
    pub(super) fn enter(&mut self, pod: &Key, entry: Option<Entry>) -> Option<Entry> {
        if let Some(budget) = entry.as_ref().and_then(Entry::debit) {
            *self.debits.entry(budget.clone()).or_default() += 1;
        }
        let old = match entry {
            Some(entry) => self.entries.insert(pod.clone(), entry),
            None => self.entries.remove(pod),
        };
        if let Some(debits) =
            old.as_ref().and_then(Entry::debit).and_then(|budget| self.debits.get_mut(budget))
        {
            *debits -= 1;
        }
        old
    }

    /// Counts the victim as leaving, and against its budget. Returns the entry that there was.
    pub(super) fn doom(&mut self, victim: &Victim) -> Option<Entry> {
        let state = State::Doomed { debit: victim.budget.clone() };
        self.enter(&victim.pod.key, Some(Entry { uid: victim.pod.uid.clone(), state, expires_at: Time::MAX }))
    }

    pub(crate) fn settle(&mut self, victim: &Victim, eviction: Eviction, now: Time) {
        match (eviction, &victim.budget) {
            (Eviction::Accepted | Eviction::Unknown, _) => {
                if let Some(entry) = self.entry(victim) {
                    entry.expires_at = now + WATCH_LAG;
                }
            }
            (Eviction::Refused { by_budget: true }, Some(budget)) => {
                self.replace(victim, Some((State::Barred(budget.clone()), now + RESPITE)))
            }
            (Eviction::Refused { .. }, _) => {
                self.refuse(victim, &Refusal::Denied("the API server said no".into()), now)
            }
            (Eviction::Cancelled, _) => self.replace(victim, None),
        }
    }

    /// Leaves the victim alone for a while, because something other than a budget has refused.
    pub(crate) fn refuse(&mut self, victim: &Victim, refusal: &Refusal, now: Time) {
        let shorten = |words: &str| words[..words.floor_char_boundary(MAX_REASON_BYTES)].into();
        let (refusal, pause) = match refusal {
            Refusal::Denied(words) => (Refusal::Denied(shorten(words)), RESPITE),
            Refusal::Failed(words) => (Refusal::Failed(shorten(words)), RETRY),
        };
        let is_final = victim.may_be_deleted || victim.breaks_budget;
        self.replace(victim, Some((State::Refused { refusal, is_final }, now + pause)));
    }

    fn entry(&mut self, victim: &Victim) -> Option<&mut Entry> {
        self.entries.get_mut(&victim.pod.key).filter(|entry| entry.uid == victim.pod.uid)
    }

    /// Replaces the victim's entry, if it has one, by a state and its expiry.
    fn replace(&mut self, victim: &Victim, new: Option<(State, Time)>) {
        if self.entry(victim).is_some() {
            let entry =
                new.map(|(state, expires_at)| Entry { uid: victim.pod.uid.clone(), state, expires_at });
            self.enter(&victim.pod.key, entry);
        }
    }

    /// Forgets what has had its time. Returns whether there was any.
    pub(crate) fn expire(&mut self, now: Time) -> bool {
        let expired = self.entries.extract_if(|_, entry| entry.expires_at <= now).count();
        self.recount();
        expired > 0
    }
}
