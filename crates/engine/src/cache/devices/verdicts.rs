//! Whether each node has the devices that a pod asks for. Pods that ask for the same share the answers, and only the
//! nodes whose devices have changed are judged again.

use std::sync::{Arc, Mutex};

use super::selection::lock;
use super::writes::ExtendedClaim;
use crate::cache::{Column, NodeId};
use crate::model::DeviceClaim;

/// How many demands are remembered.
const DEMANDS: usize = 16;

/// The devices that a pod has yet to be given.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Demand {
    pub(crate) claims: Vec<Arc<DeviceClaim>>,
    /// These count only on nodes that have no device plugin for them.
    pub(crate) extended: ExtendedClaim,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// With so many GPUs.
    Fits { gpus: u8 },
    /// It is resolvable if the devices are there, and only taken.
    Unfit { misfit: Misfit, is_resolvable: bool },
}

/// Which request a node cannot meet, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Misfit {
    /// An index into the demand's claims. The one after them stands for its extended resources.
    pub(crate) claim: u16,
    pub(crate) request: u16,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// Too few devices are of its class.
    Class,
    /// Too few pass its selectors, up to the one with this index.
    Selector(u16),
    Tainted,
    Taken,
    /// A pool is being updated, or has two devices of one name.
    UnsoundPool,
    /// More than a claim can hold would be allocated.
    TooMany,
    /// It could be met alone, but not beside the other requests.
    Rivalry,
    /// No choice keeps the constraint with this index.
    Constraint(u16),
    /// The search has reached its bound.
    Exhausted,
}

/// Each verdict, with the moment at which it was reached.
type Memo = Column<Option<(u64, Verdict)>>;

#[derive(Debug, Default)]
pub(crate) struct Verdicts {
    /// It counts changes.
    clock: u64,
    changed_everywhere: u64,
    changed: Column<u64>,
    /// The most recently used first.
    memos: Mutex<Vec<(Demand, Memo)>>,
}

impl Verdicts {
    pub(super) fn touch(&mut self, node: NodeId) {
        self.clock += 1;
        *self.changed.get_mut(node) = self.clock;
    }

    pub(super) fn touch_all(&mut self) {
        self.clock += 1;
        self.changed_everywhere = self.clock;
    }

    /// Gives `visit` each node's verdict. `judge` is asked for those that are not known, and may pass a node over.
    pub(crate) fn recall<E>(
        &self,
        demand: &Demand,
        nodes: impl Iterator<Item = NodeId>,
        mut judge: impl FnMut(NodeId) -> Result<Option<Verdict>, E>,
        mut visit: impl FnMut(NodeId, Option<Verdict>),
    ) -> Result<(), E> {
        let mut memos = lock(&self.memos);
        if let Some(place) = memos.iter().position(|(known, _)| known == demand) {
            memos[..=place].rotate_right(1);
        } else {
            memos.truncate(DEMANDS - 1);
            memos.insert(0, (demand.clone(), Memo::default()));
        }
        for node in nodes {
            let (known, since) =
                (memos[0].1.get_mut(node), self.changed_everywhere.max(*self.changed.get(node)));
            if known.is_none_or(|(at, _)| at < since) {
                *known = judge(node)?.map(|verdict| (self.clock, verdict));
            }
            visit(node, known.map(|(_, verdict)| verdict));
        }
        Ok(())
    }
}
