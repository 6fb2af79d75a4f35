//! The planner against a search of every set of pods, on clusters of up to nine.

use fastrand::Rng;
use proptest::prelude::*;

use super::*;
use crate::model::HostPort;
use crate::testing::seeded;

const APPS: [&str; 3] = ["web", "db", "cache"];
const NODES: [(&str, &str); 3] = [("a", "1"), ("b", "1"), ("c", "2")];

struct Case {
    pods: Vec<(Pod, &'static str)>,
    /// How many disruptions the budget of each app allows.
    allowed: [i32; 3],
    preemptor: Pod,
}

fn any_pod(rng: &mut Rng, index: usize, priority: i32) -> Pod {
    let mut pod = ranked(&format!("{}-{index}", APPS[rng.usize(..3)]), 1000 * rng.i64(1..=4), priority);
    if rng.u8(..4) == 0 {
        pod.anti_affinity.required.push(term(APPS[rng.usize(..3)], [HOSTNAME, ZONE][rng.usize(..2)]));
    }
    if rng.u8(..5) == 0 {
        pod.ports.push(HostPort { port: 80, protocol: "TCP".into(), ip: None });
    }
    pod
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let placed = |index| {
            let priority = [0, 0, 1, 2, 100][rng.usize(..5)];
            (any_pod(rng, index, priority), NODES[rng.usize(..3)].0)
        };
        let pods = (0..9).map(placed).collect();
        let mut preemptor = any_pod(rng, 9, 100);
        preemptor.requests.cpu += 1000 * rng.i64(0..=4);
        let (app, key) = (APPS[rng.usize(..3)], [HOSTNAME, ZONE][rng.usize(..2)]);
        if rng.u8(..3) == 0 && !preemptor.key.name.starts_with(app) {
            preemptor.affinity.required.push(term(app, key));
        }
        if rng.u8(..3) == 0 {
            let selector = term(APPS[rng.usize(..3)], "").selector;
            preemptor.spread.push(SpreadConstraint {
                selector,
                topology_key: key.into(),
                is_required: true,
                ..Default::default()
            });
        }
        Self { pods, allowed: APPS.map(|_| [0, 1, 2, 9, 9][rng.usize(..5)]), preemptor }
    }

    fn victims(&self, set: u32) -> impl Iterator<Item = &Pod> {
        self.pods.iter().enumerate().filter(move |(index, _)| set & 1 << index != 0).map(|(_, (pod, _))| pod)
    }

    fn engine(&self, policy: &str, without: u32) -> Engine {
        let mut engine = Engine::with(policy, NODES.map(|(name, zone)| node(name, &[(ZONE, zone)])));
        for (_, (pod, node)) in self.pods.iter().enumerate().filter(|(index, _)| without & 1 << index == 0) {
            engine.run(pod.clone(), node);
        }
        for (app, allowed) in APPS.into_iter().zip(self.allowed) {
            engine.set_budget(app, app, allowed);
        }
        engine
    }

    fn may_evict(&self, set: u32) -> bool {
        let of = |app: &str| self.victims(set).filter(|pod| pod.key.name.starts_with(app)).count() as i32;
        self.victims(set).all(|pod| pod.priority < 100)
            && APPS.into_iter().zip(self.allowed).all(|(app, allowed)| of(app) <= allowed)
    }

    /// The nodes that would take the preemptor once the pods of `set` are gone.
    fn feasible_without(&self, set: u32) -> Vec<String> {
        let decision = self.engine("preemption: {enabled: false}", set).decide(&self.preemptor, at(0));
        decision.candidates.iter().map(|candidate| candidate.node.to_string()).collect()
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_plan_is_found_if_there_is_one_and_is_valid_with_no_victim_to_spare(seed: u64) {
        let case = Case::new(&mut Rng::with_seed(seed));
        prop_assume!(case.feasible_without(0).is_empty());
        let mut engine = case.engine("", 0);
        let decision = engine.decide(&case.preemptor, at(0));
        prop_assert_eq!(engine.decide(&case.preemptor, at(0)).plan(), decision.plan(), "the search has left a trace");
        let Some(nomination) = decision.nomination() else {
            let found = (0..1 << 9).find(|set| case.may_evict(*set) && !case.feasible_without(*set).is_empty());
            prop_assert_eq!(found, None, "{}", decision.plan());
            return Ok(());
        };
        let bit = |key: &Key| 1 << case.pods.iter().position(|(pod, _)| pod.key == *key).unwrap();
        let set: u32 = nomination.victims.iter().map(|victim| bit(&victim.pod.key)).sum();
        let fits = |set| case.feasible_without(set).contains(&nomination.node.to_string());
        prop_assert!(case.may_evict(set) && fits(set), "{}", decision.plan());
        for victim in &nomination.victims {
            prop_assert!(!fits(set ^ bit(&victim.pod.key)), "{} could be spared in {}", victim.pod.key, decision.plan());
        }
    }
}
