//! Gangs as victims. Members above the minimum go like any pod, and below it the gang goes whole.

use crate::cache::{Cache, Shortfall};
use crate::framework::Blocker;
use crate::model::{GangKey, Key, Pod};

/// Whether a pod may go at all for the sake of `preemptor`.
pub(super) fn may_lose(cache: &Cache, pod: &Pod, preemptor: &Pod) -> bool {
    let extras = cache.extras(pod);
    let Some(member) = &extras.gang else { return !extras.is_in_group };
    // Nothing says how the pods of such a group may be disrupted until the group has been seen.
    let is_unknown =
        extras.is_in_group && cache.gangs.get(&member.gang).is_none_or(|gang| gang.group.is_none());
    !is_unknown && cache.membership(&preemptor.key).is_none_or(|own| own.gang != member.gang)
}

/// The members that must go too, as their gang is of no use without those that `cache` lacks and the one `leaving`.
pub(super) fn companions(cache: &Cache, key: &GangKey, leaving: Option<&Key>) -> Vec<Blocker> {
    let Some(gang) = cache.gangs.get(key) else { return Vec::new() };
    let staying: Vec<_> = cache.running_members(key).filter(|(pod, ..)| Some(&pod.key) != leaving).collect();
    let survives = gang.group.as_ref().is_some_and(|group| {
        let roles = staying.iter().map(|(.., role)| *role).chain(gang.succeeded());
        !group.is_indivisible && Shortfall::of(group, roles).members() == 0
    });
    let doomed = staying.into_iter().filter(|_| !survives);
    doomed.map(|(pod, node, _)| Blocker { pod: pod.clone(), node, amount: 0 }).collect()
}
