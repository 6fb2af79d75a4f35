//! The plugins that a scheduler runs, as a value.

use std::sync::Arc;

use super::{
    Diagnosis, EventContext, Filter, Filters, NarrowContext, Plugin, PostFilter, Reserve, Score, Scores,
    SoftFilter, Tier,
};
use crate::cache::{Cache, ClaimBinding, ClusterEvent, EventKind, NodeId, Txn};
use crate::model::{Key, Node, Pod};

/// Plugins run in the order in which they were added. A score of weight 0 is left out.
#[derive(Debug)]
pub(crate) struct SchedulerProfile {
    pub(crate) filters: Filters,
    soft_filters: Vec<Arc<dyn SoftFilter>>,
    pub(super) post_filter: Option<Arc<dyn PostFilter>>,
    pub(crate) scores: Scores,
    reserves: Vec<Arc<dyn Reserve>>,
    /// Each plugin that a pod can wait on.
    listeners: Vec<Arc<dyn Plugin>>,
}

impl SchedulerProfile {
    /// One without plugins. See [`Scores::multiplier`].
    pub(crate) fn new(multiplier: fn(Tier) -> i64) -> Self {
        Self {
            filters: Filters::default(),
            soft_filters: Vec::new(),
            post_filter: None,
            scores: Scores { always: Vec::new(), with_load: Vec::new(), multiplier },
            reserves: Vec::new(),
            listeners: Vec::new(),
        }
    }

    pub(crate) fn add_filter(&mut self, plugin: impl Filter + 'static) {
        let plugin = self.listen(plugin);
        self.filters.0.push(plugin);
    }

    pub(crate) fn add_soft_filter(&mut self, plugin: impl SoftFilter + 'static) {
        let plugin = self.listen(plugin);
        self.soft_filters.push(plugin);
    }

    pub(crate) fn set_post_filter(&mut self, plugin: impl PostFilter + 'static) {
        self.post_filter = Some(self.listen(plugin));
    }

    pub(crate) fn add_score(&mut self, plugin: impl Score + 'static, weight: impl Into<u32>) {
        if let weight @ 1.. = weight.into() {
            self.scores.always.push((Arc::new(plugin), weight));
        }
    }

    /// Adds a score that counts only while there is load data.
    pub(crate) fn add_load_score(&mut self, plugin: impl Score + 'static, weight: impl Into<u32>) {
        if let weight @ 1.. = weight.into() {
            self.scores.with_load.push((Arc::new(plugin), weight));
        }
    }

    pub(crate) fn add_reserve(&mut self, plugin: impl Reserve + 'static) {
        self.reserves.push(Arc::new(plugin));
    }

    /// Lets the plugin's events wake the pods that wait on it.
    pub(crate) fn listen<P: Plugin + 'static>(&mut self, plugin: P) -> Arc<P> {
        let plugin = Arc::new(plugin);
        self.listeners.push(plugin.clone());
        plugin
    }

    pub(super) fn run_soft_filters(&self, context: NarrowContext, diagnosis: &mut Diagnosis) {
        diagnosis.end_filters();
        for plugin in &self.soft_filters {
            if diagnosis.remaining().is_empty() {
                break;
            }
            diagnosis.begin(plugin.name());
            plugin.narrow(context, diagnosis);
        }
    }

    pub(super) fn reserve(&self, txn: &mut Txn, pod: &Pod, node: NodeId) -> Vec<ClaimBinding> {
        self.reserves.iter().flat_map(|plugin| plugin.reserve(txn, pod, node)).collect()
    }

    pub(crate) fn is_ready(&self, cache: &Cache, pod: &Key) -> Result<bool, String> {
        self.reserves.iter().try_fold(true, |all, plugin| Ok(plugin.is_ready(cache, pod)? && all))
    }

    pub(crate) fn unreserve(&self, txn: &mut Txn, pod: &Key) -> Vec<ClusterEvent> {
        self.reserves.iter().flat_map(|plugin| plugin.unreserve(txn, pod)).collect()
    }

    /// Whether an event of this kind could let in any pod at all that waits on the plugins of these names.
    pub(crate) fn listens(&self, waits_on: &[&str], kind: EventKind) -> bool {
        kind == EventKind::Node || self.listening(waits_on, kind).next().is_some()
    }

    /// Whether `event` could let in this pod, which waits on the plugins of these names.
    pub(crate) fn queueing_hint(
        &self,
        cache: &Cache,
        pod: &Pod,
        waits_on: &[&str],
        event: &ClusterEvent,
    ) -> bool {
        let admits = &|node: &Node| self.filters.admit_node(pod, node);
        if let ClusterEvent::Node { old, new: Some(new) } = event
            && admits(new)
            && !old.as_deref().is_some_and(admits)
        {
            return true;
        }
        let context = EventContext { cache, pod, event, admits };
        self.listening(waits_on, event.kind()).any(|plugin| plugin.queueing_hint(context))
    }

    fn listening(&self, names: &[&str], kind: EventKind) -> impl Iterator<Item = &Arc<dyn Plugin>> {
        self.listeners
            .iter()
            .filter(move |plugin| plugin.events().contains(&kind) && names.contains(&plugin.name()))
    }
}
