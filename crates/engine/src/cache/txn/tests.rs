//! Whatever a transaction has done, dropping it leaves a cache that cannot be told from the one before.

use fastrand::Rng;
use plimsoll_load::Signal;
use proptest::prelude::*;

use super::*;
use crate::cache::LoadSummary;
use crate::model::{DisruptionBudget, HOSTNAME, HostPort, Life, PodAffinity, PodVolume};
use crate::testing::{at, load, node, pod, seeded, term};
use crate::{Engine, Update};

const NODES: [&str; 3] = ["a", "b", "c"];
const PODS: [&str; 6] = ["web-1", "web-2", "web-3", "db-1", "db-2", "job"];
const PORT: HostPort = HostPort { port: 80, protocol: crate::model::Name::new_inline("TCP"), ip: None };

fn budget() -> Key {
    Key::new("default", "budget")
}

fn any_pod(rng: &mut Rng) -> Pod {
    let apart = PodAffinity { required: vec![term("web", HOSTNAME)], ..PodAffinity::default() };
    Pod {
        priority: rng.i32(0..3),
        ports: rng.bool().then_some(PORT).into_iter().collect(),
        volumes: rng.bool().then(|| PodVolume::Claim("data".into())).into_iter().collect(),
        anti_affinity: if rng.bool() { apart } else { PodAffinity::default() },
        life: Life { bound_at: Some(at(0)), ..Life::default() },
        ..pod(PODS[rng.usize(..PODS.len())], rng.i64(0..2000))
    }
}

fn any_cache(rng: &mut Rng) -> Cache {
    let mut engine = Engine::with("", NODES.map(|name| node(name, &[])));
    engine.apply(Update::Budget(
        budget(),
        Some(DisruptionBudget { allowed: 9, ..DisruptionBudget::default() }),
    ));
    for name in NODES {
        engine.apply(Update::StreamedLoad(
            name.into(),
            Some(load(0, &[(Signal::Cpu, rng.f64()), (Signal::Memory, 0.1)])),
        ));
        engine.run(any_pod(rng), name);
    }
    engine.into_cache()
}

/// Makes some changes, of which some are in inner transactions that may or may not commit.
fn change(txn: &mut Txn, rng: &mut Rng, depth: u32) {
    for _ in 0..rng.usize(..8) {
        let (pod, name) = (Arc::new(any_pod(rng)), NODES[rng.usize(..NODES.len())]);
        match rng.u8(..9) {
            0 => txn.assume(pod, txn.nodes.id(name).unwrap()),
            1 => txn.remove_pod(&pod.key),
            2 => txn.set_extras(&pod.key, PodExtras { is_in_group: rng.bool(), ..PodExtras::default() }),
            3 => txn.reserve_volumes(&pod.key, Reservation { node: name.into(), bindings: Vec::new() }),
            4 => drop(txn.release_volumes(&pod.key)),
            5 => txn.doom(&Victim {
                pod,
                node: name.into(),
                budget: Some(budget()),
                breaks_budget: false,
                is_stranded: false,
                may_be_deleted: false,
            }),
            6 => txn.record_move(RecentMove {
                at: at(0),
                uid: pod.uid.clone(),
                from: name.into(),
                workload: pod.workload(),
                shows_until: at(9),
            }),
            7 => txn.refresh_load(&Policy::default(), at(1)),
            _ if depth < 3 => {
                let mut inner = txn.begin();
                change(&mut inner, rng, depth + 1);
                if rng.bool() {
                    inner.commit();
                }
            }
            _ => {}
        }
    }
}

/// The answers to every kind of question that plugins ask.
fn observe(cache: &mut Cache) -> Vec<String> {
    cache.refresh_load(&Policy::default(), at(1));
    let LoadSummary { per_node, .. } = cache.load.summary(cache.view(), &Policy::default());
    let of_pods = PODS.map(|name| {
        let pod = pod(name, 0);
        let (reserved, leaves_at) =
            (cache.storage.reserved.get(&pod.key), cache.disruptions.leaves_at(&pod, at(0)));
        format!("{:?} {:?} {reserved:?} {leaves_at:?}", cache.placement(&pod.key), cache.extras(&pod))
    });
    let web = pod("web", 0);
    let of_nodes = NODES.map(|name| {
        let node = cache.nodes.id(name).unwrap();
        let replicas =
            cache.selected_by(&[term("web", HOSTNAME)]).into_iter().filter(|(other, _)| *other == node);
        let repelling = cache
            .about(&web, &cache.pods.repelling)
            .filter(|(_, owners)| owners.nodes().any(|other| other == node));
        let free = [cache.free("cpu", node), cache.free("pods", node)];
        format!("{free:?} {} {}", replicas.map(|(_, count)| count).sum::<i64>(), repelling.count())
    });
    let of_load = per_node.iter().map(|node| {
        format!(
            "{} {:.6} {:?}",
            node.arriving_pods,
            node.arriving.cpu.abs(),
            node.excess.map(|excess| excess.signal)
        )
    });
    let moves: Vec<_> = cache.moves.iter().collect();
    let rest = format!("{} {moves:?} {:?}", cache.disruptions.left(&budget()), cache.pods.lowest_priority());
    of_pods.into_iter().chain(of_nodes).chain(of_load).chain([rest]).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_rollback_restores_everything(seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let mut cache = any_cache(&mut rng);
        let mut earlier = cache.begin();
        change(&mut earlier, &mut rng, 0);
        earlier.commit();

        let before = observe(&mut cache);
        change(&mut cache.begin(), &mut rng, 0);
        prop_assert_eq!(observe(&mut cache), before);
    }
}

#[test]
fn an_inner_commit_lasts_only_if_the_outer_one_commits_too() {
    for commits in [false, true] {
        let (mut cache, new) = (any_cache(&mut Rng::with_seed(1)), Arc::new(pod("new", 100)));
        let before = observe(&mut cache);
        let mut outer = cache.begin();
        let mut inner = outer.begin();
        inner.assume(new.clone(), inner.nodes.id("a").unwrap());
        inner.commit();
        assert!(outer.placement(&new.key).is_some());
        if commits {
            outer.commit()
        } else {
            drop(outer)
        }
        assert_eq!(observe(&mut cache) != before, commits);
    }
}
