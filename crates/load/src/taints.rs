//! Chooses the taints that Plimsoll keeps on Nodes under its own keys.

use std::collections::BTreeSet;

use crate::policy::TaintEffect;
use crate::{NodeLoad, Policy, Time, Window};

/// The key of the taint for load.
pub const OVERLOADED: &str = "plimsoll.dev/overloaded";
/// What the key of the taint for a condition begins with. The condition's type follows.
const CONDITION: &str = "condition.plimsoll.dev/";

/// Each taint's key and effect.
pub type TaintSet = BTreeSet<(String, String)>;

/// Whether a taint is one of Plimsoll's.
pub fn is_ours(key: &str) -> bool {
    key == OVERLOADED || key.starts_with(CONDITION)
}

/// One of a Node's conditions.
#[derive(Clone, Debug)]
pub struct Condition {
    /// `type`, such as `KernelDeadlock`.
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// When its reporter last confirmed it, if that says.
    pub heartbeat_at: Option<Time>,
}

/// What bears on one Node's taints.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// `metadata.name`.
    pub name: &'a str,
    /// Those of our taints that it has.
    pub taints: &'a TaintSet,
    /// `status.conditions`.
    pub conditions: &'a [Condition],
    /// Its latest figures.
    pub load: Option<&'a NodeLoad>,
}

/// What to write.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// The Nodes whose taints should change, and to what. Those that lose all of ours come first.
    pub writes: Vec<(String, TaintSet)>,
    /// How many Nodes deserve a taint and get none, because too many have one.
    pub withheld: usize,
}

impl Subject<'_> {
    /// How far its worst fresh average is over its limit.
    fn excess(&self, policy: &Policy, now: Time) -> Option<f64> {
        let load = self.load.filter(|load| now.since(load.sampled_at) <= policy.stale_after)?;
        let excesses = load.signals.known().filter_map(|(signal, figures)| {
            Some(figures.average.get() - policy.signals[signal].limits.get(Window::Average)?.get())
        });
        excesses.reduce(f64::max)
    }

    fn deserves(&self, policy: &Policy, now: Time) -> TaintSet {
        let is_fresh = |condition: &&Condition| {
            condition.heartbeat_at.is_none_or(|at| now.since(at) <= policy.stale_after)
        };
        let listed = policy.taints.conditions.iter().filter(|listed| {
            self.conditions
                .iter()
                .filter(is_fresh)
                .any(|condition| condition.kind == listed.kind && condition.status == listed.status.name())
        });
        let mut taints: TaintSet = listed
            .map(|listed| (format!("{CONDITION}{}", listed.kind), listed.effect.name().into()))
            .collect();
        let overloaded = (OVERLOADED.to_owned(), TaintEffect::PreferNoSchedule.name().to_owned());
        let threshold = if self.taints.contains(&overloaded) { -policy.taints.hysteresis.get() } else { 0.0 };
        if policy.taints.overloaded && self.excess(policy, now) > Some(threshold) {
            taints.insert(overloaded);
        }
        taints
    }
}

/// The changes for a whole cluster. A Node gains its first taint only while fewer than the allowed share
/// have one, so the share holds however the writes are ordered or fail.
pub fn plan(policy: &Policy, nodes: &[Subject], now: Time) -> Changes {
    plan_in_pools(policy, |_| policy, nodes, now)
}

/// The same, where `policy_of` gives the policy as it holds for the Node of each name.
pub fn plan_in_pools<'a>(
    policy: &Policy,
    policy_of: impl Fn(&str) -> &'a Policy,
    nodes: &[Subject],
    now: Time,
) -> Changes {
    let allowed = (policy.taints.max_share.get() * nodes.len() as f64 + 1e-9) as usize;
    let mut wanted: Vec<_> =
        nodes.iter().map(|node| (node, node.deserves(policy_of(node.name), now))).collect();
    wanted.retain(|(node, taints)| !(taints.is_empty() && node.taints.is_empty()));
    // A fault comes before load, a Node that has its taint before one that has not, and then the hotter.
    wanted.sort_by_cached_key(|(node, taints)| {
        let is_faulty = taints.iter().any(|(key, _)| key != OVERLOADED);
        let excess = (node.excess(policy_of(node.name), now).unwrap_or(0.0) * 1000.0) as i64;
        (taints.is_empty(), !is_faulty, node.taints.is_empty(), -excess, node.name)
    });
    let mut vacancies = allowed.saturating_sub(nodes.iter().filter(|node| !node.taints.is_empty()).count());
    let mut changes = Changes::default();
    for (rank, (node, mut taints)) in wanted.into_iter().enumerate() {
        let is_new = node.taints.is_empty();
        if !taints.is_empty() && (rank >= allowed || (is_new && vacancies == 0)) {
            taints.clear();
            changes.withheld += 1;
        }
        if taints != *node.taints {
            vacancies -= usize::from(is_new);
            changes.writes.push((node.name.to_owned(), taints));
        }
    }
    changes.writes.sort_by_key(|(_, taints)| !taints.is_empty());
    changes
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Figures, Fraction, Signal};

    /// Nodes `a`, `b` and so on. Each round applies its changes, and shows who has a taint afterwards.
    struct Fleet(Policy, Vec<(String, TaintSet, Vec<Condition>)>);

    impl Fleet {
        fn new(policy: &str, nodes: usize) -> Self {
            let nodes = ('a'..).take(nodes).map(|name| (name.into(), TaintSet::new(), Vec::new()));
            Self(Policy::parse(policy.as_bytes()).unwrap(), nodes.collect())
        }

        fn round(&mut self, cpu: &[f64], age: u64) -> String {
            let load = |cpu: &f64| {
                let figures =
                    Figures { now: None, average: Fraction::clamped(*cpu), peak: Fraction::clamped(1.0) };
                NodeLoad {
                    sampled_at: Time::default(),
                    expires_at: Time::default(),
                    signals: [(Signal::Cpu, figures)].into_iter().collect(),
                }
            };
            let loads: Vec<_> = cpu.iter().map(load).collect();
            let subjects = self.1.iter().zip(&loads).map(|((name, taints, conditions), load)| Subject {
                name,
                taints,
                conditions,
                load: Some(load),
            });
            for (name, taints) in
                plan(&self.0, &subjects.collect::<Vec<_>>(), Time::default() + Duration::from_secs(age))
                    .writes
            {
                self.1.iter_mut().find(|node| node.0 == name).unwrap().1 = taints;
            }
            self.1.iter().filter(|node| !node.1.is_empty()).map(|node| node.0.as_str()).collect()
        }
    }

    #[test]
    fn the_taint_for_load_has_hysteresis_and_goes_with_its_data() {
        let mut fleet = Fleet::new("taints: {overloaded: true, maxShare: 1}", 1);
        let rounds = [(0.65, 0), (0.66, 0), (0.61, 0), (0.59, 0), (0.64, 0), (0.9, 600), (0.9, 601)];
        assert_eq!(rounds.map(|(cpu, age)| fleet.round(&[cpu], age)), ["", "a", "a", "", "", "a", ""]);
        assert_eq!(Fleet::new("taints: {maxShare: 1}", 1).round(&[0.9], 0), "");
    }

    #[test]
    fn the_share_holds_and_a_fault_takes_the_place_of_load() {
        let mut fleet = Fleet::new(
            "taints: {overloaded: true, maxShare: 50%, conditions: [{type: KernelDeadlock, status: True}]}",
            4,
        );
        assert_eq!(fleet.round(&[0.7, 0.9, 0.8, 0.1], 0), "bc");
        assert_eq!(fleet.round(&[0.99, 0.9, 0.8, 0.1], 0), "bc");
        fleet.1[3].2.push(Condition {
            kind: "KernelDeadlock".into(),
            status: "True".into(),
            heartbeat_at: Some(Time::default()),
        });
        assert_eq!([0, 0, 601].map(|age| fleet.round(&[0.99, 0.9, 0.8, 0.1], age)), ["b", "bd", ""]);
    }
}
