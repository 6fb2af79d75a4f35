//! The PodGroups, and which pods are their members.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use super::trim;
use crate::model::{GangApi, GangKey, Key, Membership, Name, PodGroup};

/// A change that bears on gangs, and that no pod which waits or runs would show.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum GangUpdate {
    /// A PodGroup, which is `None` once it is gone.
    Group(GangKey, Option<PodGroup>),
    /// A member that has succeeded, with the time at which it was bound. It is `None` once that pod is gone.
    Succeeded(Key, Option<(Membership, Time)>),
    /// Whether the PodGroups of an API can be read.
    Readable(GangApi, bool),
}

#[derive(Debug, Default)]
pub(crate) struct Gang {
    pub(crate) group: Option<PodGroup>,
    /// Those that have neither ended nor begun to terminate.
    pub(crate) members: BTreeSet<Key>,
    /// Each with its role, and the time at which it was bound.
    succeeded: BTreeMap<Key, (Name, Time)>,
}

impl Gang {
    /// The roles of the members that have done their part. Those of an earlier group of the same name have not.
    pub(crate) fn succeeded(&self) -> impl Iterator<Item = &Name> {
        let since = self.group.as_ref().map(|group| group.created_at).unwrap_or_default();
        // Two watches report on a pod that ends, and either may be first.
        let done =
            self.succeeded.iter().filter(move |(pod, (_, at))| *at >= since && !self.members.contains(pod));
        done.map(|(_, (role, _))| role)
    }

    /// The most members that can count towards its minimum.
    pub(crate) fn most(&self) -> usize {
        self.members.len() + self.succeeded.len()
    }
}

/// Nodes that are kept for a gang as they empty.
#[derive(Clone, Debug)]
pub(crate) struct HeldNodes {
    pub(crate) gang: GangKey,
    pub(crate) priority: i32,
    /// When the gang's group was made. Pods that have waited since before are not kept off.
    pub(crate) created_at: Time,
    pub(crate) nodes: BTreeSet<Name>,
    pub(crate) until: Time,
}

#[derive(Debug, Default)]
pub(crate) struct Gangs {
    all: FxHashMap<GangKey, Gang>,
    /// The gang of each pod that has succeeded.
    succeeded: FxHashMap<Key, GangKey>,
    pub(crate) unreadable: BTreeSet<GangApi>,
    pub(crate) held: Option<HeldNodes>,
}

impl Gangs {
    pub(crate) fn get(&self, gang: &GangKey) -> Option<&Gang> {
        self.all.get(gang)
    }

    /// Returns the gangs that have changed.
    pub(crate) fn apply(&mut self, update: GangUpdate) -> Vec<GangKey> {
        match update {
            GangUpdate::Group(key, group)
                if self.get(&key).and_then(|gang| gang.group.as_ref()) == group.as_ref() =>
            {
                Vec::new()
            }
            GangUpdate::Group(key, group) => {
                self.edit(&key, |gang| {
                    if gang
                        .group
                        .as_ref()
                        .is_some_and(|old| group.as_ref().is_none_or(|new| new.uid != old.uid))
                    {
                        gang.succeeded.clear();
                    }
                    gang.group = group;
                });
                vec![key]
            }
            GangUpdate::Succeeded(pod, member) => {
                let mut changed = Vec::from_iter(self.succeeded.remove(&pod));
                if let Some(old) = changed.first() {
                    self.edit(old, |gang| drop(gang.succeeded.remove(&pod)));
                }
                if let Some((Membership { gang, role, .. }, at)) = member {
                    self.edit(&gang, |gang| drop(gang.succeeded.insert(pod.clone(), (role, at))));
                    self.succeeded.insert(pod, gang.clone());
                    changed.push(gang);
                }
                trim(&mut self.succeeded);
                changed
            }
            GangUpdate::Readable(api, is_readable) => {
                let is_news =
                    if is_readable { self.unreadable.remove(&api) } else { self.unreadable.insert(api) };
                self.all.keys().filter(|gang| is_news && gang.api == api).cloned().collect()
            }
        }
    }

    pub(super) fn move_member(&mut self, pod: &Key, from: Option<&Membership>, to: Option<&Membership>) {
        if let Some(from) = from {
            self.edit(&from.gang, |gang| _ = gang.members.remove(pod));
        }
        if let Some(to) = to {
            self.edit(&to.gang, |gang| _ = gang.members.insert(pod.clone()));
        }
    }

    fn edit(&mut self, key: &GangKey, edit: impl FnOnce(&mut Gang)) {
        let gang = self.all.entry(key.clone()).or_default();
        edit(gang);
        if gang.group.is_none() && gang.most() == 0 {
            self.all.remove(key);
            trim(&mut self.all);
        }
    }
}

/// What a gang still lacks of its minimum, and of each role's.
#[derive(Clone, Debug)]
pub(crate) struct Shortfall {
    any: usize,
    roles: Vec<(Name, usize)>,
}

impl Shortfall {
    /// That of a gang whose members of these roles count already.
    pub(crate) fn of<'a>(group: &PodGroup, roles: impl IntoIterator<Item = &'a Name>) -> Self {
        let mut shortfall = Self { any: group.minimum, roles: group.role_minimums.clone() };
        roles.into_iter().for_each(|role| shortfall.count(role));
        shortfall
    }

    pub(crate) fn count(&mut self, role: &Name) {
        self.any = self.any.saturating_sub(1);
        for (_, lacking) in self.roles.iter_mut().filter(|(own, _)| own == role) {
            *lacking = lacking.saturating_sub(1);
        }
    }

    /// How many more members it takes.
    pub(crate) fn members(&self) -> usize {
        self.any.max(self.for_roles())
    }

    fn for_roles(&self) -> usize {
        self.roles.iter().fold(0, |sum, (_, lacking)| sum.saturating_add(*lacking))
    }

    /// Whether one more member of this role would lessen it.
    pub(crate) fn wants(&self, role: &Name) -> bool {
        self.any > self.for_roles() || self.lacking_roles().any(|own| own == role)
    }

    pub(crate) fn lacking_roles(&self) -> impl Iterator<Item = &Name> {
        self.roles.iter().filter(|(_, lacking)| *lacking > 0).map(|(role, _)| role)
    }
}
