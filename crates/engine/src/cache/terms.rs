//! The affinity terms of placed pods, by a label that each requires, so that a newcomer meets few of them.

use super::NodeId;
use super::index::{Index, Label};
use super::tally::Counts;
use crate::model::{AffinityTerm, Labels, Name};

/// Under this, which no pod can have, are the terms that require no label to have a listed value.
const ANY: Label = (Name::new_static(""), Name::new_static(""));

#[derive(Debug, Default)]
pub(crate) struct Terms(Index<AffinityTerm>);

impl Terms {
    pub(super) fn add(&mut self, term: &AffinityTerm, node: NodeId, amount: i64) {
        match term.selector.lists().next() {
            Some((key, values)) => {
                self.0.add(term, values.iter().map(|value| (key.clone(), value.clone())), node, amount)
            }
            None => self.0.add(term, [ANY].into_iter(), node, amount),
        }
    }

    /// The terms whose selectors match, each with its amount on each node.
    pub(crate) fn matching(&self, labels: &Labels) -> impl Iterator<Item = (&AffinityTerm, &Counts)> {
        // In most clusters no label need be looked up.
        let listed_under = if self.is_empty() { None } else { Some(labels.iter().cloned().chain([ANY])) };
        let terms = listed_under.into_iter().flatten().flat_map(|label| self.0.under(&label));
        terms.filter(|(term, _)| term.selector.matches(labels))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
