//! The pools of devices, and the nodes that reach them.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::selection::Selections;
use crate::cache::trim;
use crate::model::{DeviceId, Name, Node, Reach, ResourceSlice};

/// A driver, and one of its pools.
type PoolKey = (Name, Name);

#[derive(Debug)]
pub(crate) struct Slice {
    pub(crate) spec: ResourceSlice,
    pub(super) selections: Selections,
}

impl Slice {
    pub(crate) fn id(&self, device: usize) -> DeviceId {
        let ResourceSlice { driver, pool, devices, .. } = &self.spec;
        DeviceId::new(driver.clone(), pool.clone(), devices[device].name.clone())
    }

    pub(super) fn is_on(&self, node: &str) -> bool {
        matches!(&self.spec.reach, Reach::Node(name) if name == node)
    }

    fn reaches(&self, node: &Node) -> bool {
        match &self.spec.reach {
            Reach::Node(name) => *name == node.name,
            Reach::Selected(selector) => selector.matches(node),
            Reach::AllNodes => true,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Pool {
    /// Of every generation, by name.
    slices: BTreeMap<Name, Slice>,
    generation: i64,
    /// Whether all slices of that generation have been seen.
    pub(crate) is_complete: bool,
    /// Whether no two of its devices have one name.
    pub(crate) is_valid: bool,
    /// `None` if it is not tied to nodes by their names.
    nodes: Option<BTreeSet<Name>>,
}

impl Pool {
    /// Those of its highest generation.
    pub(crate) fn slices(&self) -> impl Iterator<Item = &Slice> {
        self.slices.values().filter(|slice| slice.spec.generation == self.generation)
    }

    fn survey(&mut self) {
        self.generation = self.slices.values().map(|slice| slice.spec.generation).max().unwrap_or(0);
        let current: Vec<_> = self.slices().map(|slice| &slice.spec).collect();
        let mut names = FxHashSet::default();
        let is_valid =
            current.iter().flat_map(|slice| &slice.devices).all(|device| names.insert(&device.name));
        let is_complete = current.iter().all(|slice| slice.slice_count == current.len() as i64);
        let local = |slice: &&ResourceSlice| {
            if let Reach::Node(node) = &slice.reach { Some(node.clone()) } else { None }
        };
        let nodes = current.iter().map(local).collect();
        (self.is_valid, self.is_complete, self.nodes) = (is_valid, is_complete, nodes);
    }
}

/// The nodes on which something has changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extent {
    pub(crate) nodes: Vec<Name>,
    pub(crate) is_everywhere: bool,
}

impl Extent {
    pub(super) const EVERYWHERE: Self = Self { nodes: Vec::new(), is_everywhere: true };

    pub(crate) fn is_empty(&self) -> bool {
        self.nodes.is_empty() && !self.is_everywhere
    }

    fn add(&mut self, pool: &Pool) {
        self.is_everywhere |= pool.nodes.is_none();
        for slice in pool.slices() {
            if let Reach::Node(node) = &slice.spec.reach
                && self.nodes.last() != Some(node)
            {
                self.nodes.push(node.clone());
            }
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Inventory {
    pools: FxHashMap<PoolKey, Pool>,
    /// By the name of the slice.
    pool_of: FxHashMap<Name, PoolKey>,
    /// By the name of the node.
    local: FxHashMap<Name, BTreeSet<PoolKey>>,
    /// Those that any node may reach.
    shared: BTreeSet<PoolKey>,
}

impl Inventory {
    pub(super) fn set(&mut self, name: &Name, slice: Option<ResourceSlice>) -> Extent {
        let (mut extent, old) = (Extent::default(), self.pool_of.get(name).cloned());
        let held = old.as_ref().and_then(|pool| self.pools.get(pool)?.slices.get(name));
        if held.map(|held| &held.spec) == slice.as_ref() {
            return extent;
        }
        if let Some(pool) = old {
            self.pool_of.remove(name);
            self.edit(&pool, &mut extent, |slices| drop(slices.remove(name)));
        }
        if let Some(spec) = slice {
            let pool = (spec.driver.clone(), spec.pool.clone());
            let slice = Slice { spec, selections: Selections::default() };
            self.edit(&pool, &mut extent, |slices| drop(slices.insert(name.clone(), slice)));
            self.pool_of.insert(name.clone(), pool);
        }
        trim(&mut self.pool_of);
        extent
    }

    fn edit(&mut self, key: &PoolKey, extent: &mut Extent, edit: impl FnOnce(&mut BTreeMap<Name, Slice>)) {
        let mut pool = self.pools.remove(key).inspect(|pool| extent.add(pool)).unwrap_or_default();
        self.shared.remove(key);
        for node in pool.nodes.iter().flatten() {
            if self.local.get_mut(node).is_some_and(|pools| pools.remove(key) && pools.is_empty()) {
                self.local.remove(node);
            }
        }
        edit(&mut pool.slices);
        if pool.slices.is_empty() {
            trim(&mut self.local);
            return trim(&mut self.pools);
        }
        pool.survey();
        extent.add(&pool);
        self.shared.extend(pool.nodes.is_none().then(|| key.clone()));
        for node in pool.nodes.iter().flatten() {
            self.local.entry(node.clone()).or_default().insert(key.clone());
        }
        self.pools.insert(key.clone(), pool);
    }

    /// The pools that are tied to a node by its name.
    pub(super) fn on(&self, node: &str) -> impl Iterator<Item = &Pool> {
        self.local.get(node).into_iter().flatten().filter_map(|key| self.pools.get(key))
    }

    /// The slices that a node can use, each with its pool. Its own come first, since no other node has a use for them.
    pub(crate) fn reachable<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (&'a Pool, &'a Slice)> {
        let pools = self.on(&node.name).chain(self.shared.iter().filter_map(|key| self.pools.get(key)));
        pools.flat_map(|pool| {
            pool.slices().filter(|slice| slice.reaches(node)).map(move |slice| (pool, slice))
        })
    }

    pub(super) fn extent_of<'a>(&self, devices: impl Iterator<Item = &'a DeviceId>) -> Extent {
        let (mut extent, pools) = (Extent::default(), devices.map(|id| (id.driver.clone(), id.pool.clone())));
        pools
            .collect::<BTreeSet<_>>()
            .iter()
            .filter_map(|key| self.pools.get(key))
            .for_each(|pool| extent.add(pool));
        extent
    }
}
