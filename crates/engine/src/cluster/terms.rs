//! The affinity terms of placed pods, by a label that each requires, so that a newcomer meets few of them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::tally::Counts;
use super::{NodeId, Tally, trim};
use crate::model::{AffinityTerm, Labels, Name};

#[derive(Debug, Default)]
pub(crate) struct Terms {
    tally: Tally<AffinityTerm>,
    /// Under `None` are those that require no label to have a listed value.
    by_label: FxHashMap<Option<(Name, Name)>, FxHashSet<AffinityTerm>>,
}

impl Terms {
    pub(super) fn add(&mut self, term: &AffinityTerm, node: NodeId, amount: i64) {
        let existed = self.tally.contains(term);
        self.tally.add(term, node, amount);
        if existed == self.tally.contains(term) {
            return;
        }
        let labels = match term.selector.lists().next() {
            Some((key, values)) => values.iter().map(|value| Some((key.clone(), value.clone()))).collect(),
            None => vec![None],
        };
        for label in labels {
            let listed = self.by_label.entry(label.clone()).or_default();
            if !existed {
                listed.insert(term.clone());
                continue;
            }
            listed.remove(term);
            if listed.is_empty() {
                self.by_label.remove(&label);
            }
        }
        trim(&mut self.by_label);
    }

    /// The terms whose selectors match, each with its amount on each node.
    pub(crate) fn matching(&self, labels: &Labels) -> impl Iterator<Item = (&AffinityTerm, &Counts)> {
        let keys = labels
            .iter()
            .map(|label| Some(label.clone()))
            .chain([None])
            .take_while(|_| !self.tally.is_empty());
        let terms = keys.filter_map(|label| self.by_label.get(&label)).flatten();
        terms.filter(|term| term.selector.matches(labels)).map(|term| (term, self.tally.get(term)))
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.tally.is_empty() && self.by_label.is_empty()
    }
}
