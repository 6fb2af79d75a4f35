//! The plugins that a scheduler runs, as a value.

use std::borrow::Cow;
use std::sync::Arc;

use super::score::Reversed;
use super::{
    Diagnosis, EventContext, Filter, Filters, NarrowContext, Plugin, PostFilter, Rejection, Reserve,
    Reserved, Score, Scores, SoftFilter, Tier,
};
use crate::cache::{Cache, ClaimRelease, ClusterEvent, EventKind, NodeId, Txn};
use crate::config::{Arguments, DefaultSpread};
use crate::model::{Key, Name, Node, Pod, SpreadConstraint};

/// Every profile of one scheduler.
#[derive(Debug)]
pub(crate) struct Profiles {
    pub(crate) first: SchedulerProfile,
    pub(crate) others: Vec<(Name, SchedulerProfile)>,
}

impl Profiles {
    pub(crate) fn of(&self, cache: &Cache, pod: &Pod) -> &SchedulerProfile {
        let mut named =
            self.others.iter().filter(|(name, _)| cache.extras(pod).profile.as_ref() == Some(name));
        named.next().map_or(&self.first, |(_, profile)| profile)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &SchedulerProfile> {
        [&self.first].into_iter().chain(self.others.iter().map(|(_, profile)| profile))
    }

    /// Whether an event of this kind could let in any pod at all that waits on the plugins of these names.
    pub(crate) fn listen(&self, waits_on: &[&str], kind: EventKind) -> bool {
        kind == EventKind::Node
            || self.iter().any(|profile| profile.listening(waits_on, kind).next().is_some())
    }
}

/// Plugins run in the order in which they were added. A score of weight 0 is left out.
#[derive(Debug)]
pub(crate) struct SchedulerProfile {
    pub(crate) arguments: Arc<Arguments>,
    pub(crate) filters: Filters,
    soft_filters: Vec<Arc<dyn SoftFilter>>,
    pub(crate) post_filter: Option<Arc<dyn PostFilter>>,
    pub(crate) scores: Scores,
    reserves: Vec<Arc<dyn Reserve>>,
    /// Each plugin that a pod can wait on.
    listeners: Vec<Arc<dyn Plugin>>,
}

impl SchedulerProfile {
    /// One without plugins. See [`Scores::multiplier`].
    pub(crate) fn new(arguments: Arc<Arguments>, multiplier: fn(Tier) -> i64) -> Self {
        Self {
            arguments,
            filters: Filters::default(),
            soft_filters: Vec::new(),
            post_filter: None,
            scores: Scores { always: Vec::new(), with_load: Vec::new(), multiplier },
            reserves: Vec::new(),
            listeners: Vec::new(),
        }
    }

    pub(crate) fn add_filter(&mut self, plugin: impl Filter + 'static) {
        let plugin = Arc::new(plugin);
        self.add_pre_filter(plugin.clone());
        self.add_node_filter(plugin);
    }

    /// Adds only a filter's check of the pod as a whole.
    pub(crate) fn add_pre_filter(&mut self, plugin: Arc<dyn Filter>) {
        self.listeners.push(plugin.clone());
        self.filters.of_pod.push(plugin);
    }

    /// Adds the rest of a filter whose check has been added.
    pub(crate) fn add_node_filter(&mut self, plugin: Arc<dyn Filter>) {
        self.filters.of_nodes.push(plugin);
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

    pub(crate) fn add_signed_score(&mut self, plugin: Arc<dyn Score>, weight: i32) {
        if weight != 0 {
            let plugin = if weight > 0 { plugin } else { Arc::new(Reversed(plugin)) };
            self.scores.always.push((plugin, weight.unsigned_abs()));
        }
    }

    /// Adds a score that counts only while [tiers do](Scores::with_load).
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

    /// The pod as its plugins see it: with the default spread constraints, if it has none of its own.
    pub(crate) fn complete<'a>(&self, cache: &Cache, pod: &'a Pod) -> Cow<'a, Pod> {
        if let DefaultSpread::List(defaults) = &self.arguments.default_spread
            && pod.spread.is_empty()
            && let selector = cache.owners.siblings(pod)
            && !selector.is_empty()
        {
            let own = |default: &SpreadConstraint| SpreadConstraint {
                selector: selector.clone(),
                ..default.clone()
            };
            return Cow::Owned(Pod { spread: defaults.iter().map(own).collect(), ..pod.clone() });
        }
        Cow::Borrowed(pod)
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

    /// Sets aside all that the pod needs, or nothing.
    pub(crate) fn reserve(&self, txn: &mut Txn, pod: &Pod, node: NodeId) -> Result<Reserved, String> {
        let (mut reserved, mut txn) = (Reserved::default(), txn.begin());
        self.reserves.iter().try_for_each(|plugin| plugin.reserve(&mut txn, pod, node, &mut reserved))?;
        txn.commit();
        Ok(reserved)
    }

    pub(crate) fn leftovers(&self, cache: &Cache, pod: &Pod, rejections: &[Rejection]) -> Vec<ClaimRelease> {
        self.reserves.iter().flat_map(|plugin| plugin.leftovers(cache, pod, rejections)).collect()
    }

    pub(crate) fn reclaim(&self, txn: &mut Txn, pod: &Pod, node: NodeId) {
        self.reserves.iter().for_each(|plugin| plugin.reclaim(txn, pod, node));
    }

    pub(crate) fn is_ready(&self, cache: &Cache, pod: &Key) -> Result<bool, String> {
        self.reserves.iter().try_fold(true, |all, plugin| Ok(plugin.is_ready(cache, pod)? && all))
    }

    pub(crate) fn unreserve(&self, txn: &mut Txn, pod: &Key) -> Vec<ClusterEvent> {
        self.reserves.iter().flat_map(|plugin| plugin.unreserve(txn, pod)).collect()
    }

    /// Whether `event` could let in this pod, which waits on the plugins of these names.
    pub(crate) fn queueing_hint(
        &self,
        cache: &Cache,
        pod: &Pod,
        waits_on: &[&str],
        event: &ClusterEvent,
    ) -> bool {
        let pod = &*self.complete(cache, pod);
        let admits = &|node: &Node| self.filters.admit_node(cache, pod, node);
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
