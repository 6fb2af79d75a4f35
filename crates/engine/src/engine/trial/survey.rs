//! One look at the heat of the cluster. It goes in short steps, between which pods can be scheduled.

use std::sync::Arc;
use std::vec;

use plimsoll_load::trial::{Diversion, Tally};
use rustc_hash::{FxHashMap, FxHashSet};

use super::diversions::{Diversions, running};
use super::site::{Site, View};
use crate::cache::{Cache, NodeId};
use crate::model::{Key, Pod};

/// How many diversions, or how many nodes, are looked at in one step.
const STEP: usize = 64;

#[derive(Debug)]
pub(super) struct Survey {
    /// How long it stands for.
    hours: f64,
    /// What is left to do: first these, and then the nodes.
    diversions: vec::IntoIter<(Key, Arc<Diversion>)>,
    nodes: vec::IntoIter<NodeId>,
    /// The nodes that a diverted pod would leave or come to.
    sites: FxHashMap<NodeId, Site>,
    /// The UIDs of the diverted pods that have ended.
    pub(super) gone: FxHashSet<String>,
}

impl Survey {
    pub(super) fn new(cache: &Cache, diversions: &Diversions, hours: f64) -> Self {
        Self {
            hours,
            diversions: diversions.iter().cloned().collect::<Vec<_>>().into_iter(),
            nodes: cache.nodes.all.iter().filter(|_| hours > 0.0).collect::<Vec<_>>().into_iter(),
            sites: FxHashMap::default(),
            gone: FxHashSet::default(),
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.diversions.len() + self.nodes.len() == 0
    }

    pub(super) fn step(&mut self, view: View, tally: &mut Tally, is_theirs: impl Fn(&Pod) -> bool) {
        for _ in 0..STEP {
            if let Some((key, diversion)) = self.diversions.next() {
                self.divert(view, &key, &diversion);
            } else if let Some(node) = self.nodes.next()
                && let Some(site) = self.sites.remove(&node).or_else(|| Site::of(view, node))
            {
                site.add_to(view, tally, self.hours, &is_theirs);
            }
        }
    }

    /// With either node's load unknown, the pod counts where it is.
    fn divert(&mut self, view: View, key: &Key, diversion: &Diversion) {
        let Some((pod, from)) = running(view.cache, key, diversion) else {
            self.gone.insert(diversion.uid.clone());
            return;
        };
        let Some(to) = view.cache.nodes.existing(&diversion.node).filter(|to| *to != from) else { return };
        for node in [from, to] {
            if !self.sites.contains_key(&node) {
                self.sites.extend(Site::of(view, node).map(|site| (node, site)));
            }
        }
        if let [Some(from), Some(to)] = self.sites.get_disjoint_mut([&from, &to]) {
            to.receive(pod.clone(), from.release(view, pod, diversion.before));
        }
    }
}
