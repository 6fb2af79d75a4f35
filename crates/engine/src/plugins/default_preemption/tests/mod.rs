mod exhaustive;
mod refusals;

use std::time::Duration;

use plimsoll_load::Signal;

use crate::model::{
    AccessModes, Claim, DisruptionBudget, HOSTNAME, Key, Owner, OwnerKind, Placement, Pod, PodExtras,
    PodVolume, SpreadConstraint, ZONE,
};
use crate::testing::{at, load, node, pod, term};
use crate::{Decision, Engine, Eviction, Nomination, Outcome, StorageUpdate, Update};

fn ranked(name: &str, cpu: i64, priority: i32) -> Pod {
    let mut pod = Pod { priority, ..pod(name, cpu) };
    (pod.life.is_ready, pod.life.grace_period) = (true, Duration::from_secs(30));
    pod
}

fn high(cpu: i64) -> Pod {
    ranked("high", cpu, 100)
}

fn terminating(mut pod: Pod, second: i64) -> Pod {
    pod.life.ends_at = Some(at(second));
    pod
}

/// Nodes `a` and `b` in one zone, with these pods.
fn engine(policy: &str, pods: impl IntoIterator<Item = (Pod, &'static str)>) -> Engine {
    let mut engine = Engine::with(policy, ["a", "b"].map(|name| node(name, &[(ZONE, "1")])));
    for (pod, node) in pods {
        engine.run(pod, node);
    }
    engine
}

impl Engine {
    fn set_budget(&mut self, name: &str, app: &str, allowed: i32) {
        let budget =
            DisruptionBudget { selector: term(app, "").selector, allowed, ..DisruptionBudget::default() };
        self.apply(Update::Budget(Key::new("default", name), Some(budget)));
    }

    fn next_plan(&mut self, second: i64) -> String {
        self.schedule_next(at(second), drop).unwrap().1.plan()
    }
}

impl Decision {
    fn nomination(&self) -> Option<&Nomination> {
        if let Outcome::Wait(wait) = &self.outcome { wait.nomination.as_ref() } else { None }
    }

    /// The node and the victims, with a `!` for each that breaks a budget; or else the answer.
    fn plan(&self) -> String {
        let Some(nomination) = self.nomination() else { return self.answer().into() };
        let victims = nomination
            .victims
            .iter()
            .map(|it| format!(" {}{}", it.pod.key.name, if it.breaks_budget { "!" } else { "" }));
        format!("{}:{}", nomination.node, victims.collect::<String>())
    }
}

#[test]
fn the_lowest_priorities_go_and_no_more_than_are_needed() {
    let pods = [
        (ranked("tiny", 100, 0), "a"),
        (ranked("low", 3900, 1), "a"),
        (ranked("medium", 4000, 50), "a"),
        (ranked("big", 8000, 2), "b"),
    ];
    assert_eq!(engine("", pods.clone()).submit(high(3000), 0).plan(), "a: low");
    assert_eq!(engine("", pods).submit(high(5000), 0).plan(), "b: big");
}

fn owned(name: &str, kind: OwnerKind) -> Pod {
    Pod { owner: Some(Owner { kind, name: "x".into() }), ..ranked(name, 4000, 0) }
}

#[test]
fn equals_mirrors_and_system_pods_are_never_victims() {
    let pods = [
        (owned("mirror", OwnerKind::Node), "a"),
        (ranked("dns", 4000, 2_000_000_000), "a"),
        (ranked("equal", 8000, 2_000_001_000), "b"),
    ];
    let message = engine("", pods).submit(ranked("top", 1000, 2_000_001_000), 0).plan();
    assert!(
        message.ends_with(
            "preemption: 0/2 nodes are available: 2 No preemption victims found for incoming pod."
        ),
        "{message}"
    );
}

/// The plan of a pod of this priority, when only `spared` and a pod of the `other` priority could go.
fn plan_beside(spared: &Pod, extras: PodExtras, priority: i32, other: i32) -> String {
    let pods =
        [(spared.clone(), "a"), (ranked("other", 4000, other), "a"), (ranked("top", 8000, i32::MAX), "b")];
    let mut engine = engine("", pods);
    engine.apply(Update::PodExtras(spared.key.clone(), Some(extras)));
    engine.submit(ranked("agent", 1000, priority), 0).plan()
}

#[test]
fn a_daemon_goes_only_for_a_system_critical_pod_and_as_the_last_resort() {
    let daemon = owned("daemon", OwnerKind::DaemonSet);
    let plan = |priority, other| plan_beside(&daemon, PodExtras::default(), priority, other);
    assert_eq!([plan(2_000_001_000, 500), plan(2_000_001_000, i32::MAX)], ["a: other", "a: daemon"]);
    assert!(plan(1_000_000_000, i32::MAX).contains("No preemption victims"));
}

#[test]
fn a_groups_member_is_never_a_victim() {
    let extras = PodExtras { is_in_group: true, ..PodExtras::default() };
    let plan = plan_beside(&ranked("member", 4000, 0), extras, 2_000_001_000, i32::MAX);
    assert!(plan.contains("No preemption victims"), "{plan}");
}

#[test]
fn it_can_be_turned_off_by_the_policy_or_the_pod() {
    let full = || [(ranked("one", 8000, 0), "a"), (ranked("two", 8000, 0), "b")];
    assert_eq!(
        engine("preemption: {enabled: false}", full()).submit(high(1), 0).plan(),
        "0/2 nodes are available: 2 Insufficient cpu."
    );
    assert!(
        engine("", full())
            .submit(Pod { never_preempts: true, ..high(1) }, 0)
            .plan()
            .ends_with("preemptionPolicy=Never.")
    );
}

#[test]
fn room_that_is_being_freed_is_waited_for_unless_that_takes_much_longer() {
    let plan = |ends| {
        engine("", [(terminating(ranked("old", 8000, 500), ends), "a"), (ranked("low", 8000, 0), "b")])
            .submit(high(1), 0)
            .plan()
    };
    assert_eq!([plan(20), plan(80), plan(3600), plan(-11)], ["a:", "a:", "b: low", "b: low"]);
}

#[test]
fn between_equal_plans_the_needed_pod_is_spared_and_then_the_cooler_node_wins() {
    let full = || [(ranked("one", 8000, 0), "a"), (ranked("two", 8000, 0), "b")];
    for (hot, cool, expected) in [("a", "b", "b: two"), ("b", "a", "a: one")] {
        let mut engine = engine("", full());
        for (node, cpu) in [(hot, 0.9), (cool, 0.8)] {
            engine.apply(Update::StreamedLoad(node.into(), Some(load(0, &[(Signal::Cpu, cpu)]))));
        }
        assert_eq!(engine.decide(&high(1), at(0)).plan(), expected);
        let mut client = ranked("client", 0, 500);
        client.affinity.required.push(term(&expected[3..], HOSTNAME));
        engine.run(client, cool);
        assert_ne!(engine.decide(&high(1), at(0)).plan(), expected);
    }
}

#[test]
fn load_causes_no_preemption() {
    let mut engine = engine("relaxAfter: 1h", [(ranked("low", 8000, 0), "a")]);
    for (node, cpu) in [("a", 0.1), ("b", 0.9)] {
        engine.apply(Update::StreamedLoad(node.into(), Some(load(0, &[(Signal::Cpu, cpu)]))));
    }
    assert!(engine.submit(high(1000), 0).plan().ends_with("1 node(s) were over a load limit."));
}

#[test]
fn a_budget_is_broken_only_as_the_last_resort_and_by_those_who_may() {
    let plan = |policy, priority, other| {
        let mut engine = engine(policy, [(ranked("db", 8000, 0), "a"), (ranked("other", 8000, other), "b")]);
        engine.set_budget("db", "db", 0);
        engine.submit(ranked("high", 1, priority), 0).plan()
    };
    assert!(plan("", 100, 100).contains("PodDisruptionBudget default/db protects"));
    assert_eq!(plan("preemption: {budgets: bestEffort}", 100, 100), "a: db!");
    assert_eq!(plan("preemption: {budgets: bestEffort}", 100, 99), "b: other");
    assert_eq!(plan("preemption: {breakBudgetsAbove: 99}", 100, 100), "a: db!");
    assert_eq!(plan("", 2_000_000_000, 2_000_000_000), "a: db!");
}

#[test]
fn a_pod_under_two_budgets_cannot_be_evicted_and_one_that_is_not_running_always_can() {
    let mut engine = engine("", [(ranked("db-1", 8000, 0), "a"), (ranked("top", 8000, 500), "b")]);
    engine.set_budget("first", "db", 5);
    engine.set_budget("second", "db", 5);
    assert!(engine.decide(&high(1), at(0)).plan().contains("PodDisruptionBudget default/first"));
    engine.apply(Update::Placed(Placement { pod: ranked("db-1", 8000, 0).into(), node: "a".into() }));
    assert_eq!(engine.decide(&high(1), at(0)).plan(), "a: db-1");
}

#[test]
fn the_ledger_holds_a_budget_until_its_status_has_counted_the_eviction() {
    let mut engine = engine("", [(ranked("db-1", 8000, 0), "a"), (ranked("db-2", 8000, 0), "b")]);
    engine.set_budget("db", "db", 1);
    assert_eq!(engine.submit(ranked("first", 8000, 100), 0).plan(), "a: db-1");
    assert!(engine.submit(ranked("second", 8000, 100), 0).plan().contains("protects"));
    assert_eq!(engine.queue_summary().blocked_by_budget, 1);
    let counted = DisruptionBudget {
        selector: term("db", "").selector,
        allowed: 1,
        disrupted: vec!["db-1".into()],
        frees_unready: false,
    };
    engine.apply(Update::Budget(Key::new("default", "db"), Some(counted)));
    assert_eq!(engine.next_plan(0), "b: db-2");
}

#[test]
fn a_refusal_leads_to_a_plan_without_that_pod() {
    let mut engine = engine("", [(ranked("low", 8000, 0), "a"), (ranked("medium", 8000, 50), "b")]);
    let decision = engine.submit(high(1), 0);
    engine.eviction_ended(
        &high(1).key,
        &decision.nomination().unwrap().victims[0],
        Eviction::Refused { by_budget: false },
        at(0),
    );
    assert_eq!(engine.next_plan(0), "b: medium");
}

#[test]
fn the_holder_of_an_exclusive_claim_goes_wherever_it_is() {
    let using = |pod| Pod { volumes: vec![PodVolume::Claim("data".into())], ..pod };
    let mut engine = engine("", [(using(ranked("low", 1, 0)), "b")]);
    let access_modes: AccessModes = ["ReadWriteOncePod"].into_iter().collect();
    let claim = Claim { access_modes, volume: Some("v".into()), is_bind_completed: true, ..Claim::default() };
    engine.apply(Update::Storage(StorageUpdate::Claim(Key::new("default", "data"), Some(claim))));
    engine.apply(Update::Storage(StorageUpdate::Volume("v".into(), Some(crate::model::Volume::default()))));
    assert_eq!(
        engine
            .submit(Pod { node_selector: [(HOSTNAME, "a")].into_iter().collect(), ..using(high(1)) }, 0)
            .plan(),
        "a: low"
    );
}

#[test]
fn a_nominees_spread_holds_across_its_zone_until_it_is_placed() {
    let mut engine = engine("", [(ranked("web-old", 1, 0), "b"), (ranked("slow", 8000, 0), "a")]);
    engine.set_node(node("c", &[(ZONE, "2")]));
    engine.run(ranked("top", 8000, 500), "c");
    engine.run(ranked("keeper", 7000, 500), "b");
    let spread = SpreadConstraint {
        selector: term("web", "").selector,
        topology_key: ZONE.into(),
        is_required: true,
        ..Default::default()
    };
    assert_eq!(
        engine.submit(Pod { spread: vec![spread], ..ranked("web-high", 8000, 100) }, 0).plan(),
        "a: web-old slow"
    );
    engine.delete("web-old");
    assert!(
        engine
            .submit(ranked("web-new", 1, 0), 0)
            .plan()
            .contains("would break the topology spread of a nominated pod")
    );
    engine.delete("slow");
    assert_eq!([engine.next_plan(0), engine.next_plan(0)], ["a", "b"]);
}

#[test]
fn a_nomination_yields_only_to_a_higher_priority_and_satisfies_no_affinity() {
    let mut engine = engine("", [(ranked("top", 8000, 500), "b")]);
    engine.apply(Update::Nominated(Placement { pod: high(7000).into(), node: "a".into() }, Vec::new()));
    assert!(engine.decide(&ranked("equal", 2000, 100), at(0)).plan().contains("2 Insufficient cpu"));
    assert_eq!(engine.decide(&ranked("higher", 2000, 101), at(0)).plan(), "a");
    let mut friend = ranked("friend", 1, 0);
    friend.affinity.required.push(term("high", HOSTNAME));
    assert!(engine.decide(&friend, at(0)).plan().contains("didn't match pod affinity rules"));
}

#[test]
fn a_recorded_plan_is_resumed_although_another_is_now_cheaper() {
    let pods = [
        (terminating(ranked("gone", 4000, 9), 30), "a"),
        (ranked("next", 4000, 9), "a"),
        (ranked("cheap", 8000, 0), "b"),
    ];
    let mut engine = engine("", pods);
    assert_eq!(engine.decide(&high(8000), at(0)).plan(), "b: cheap");
    engine.apply(Update::Nominated(
        Placement { pod: high(8000).into(), node: "a".into() },
        vec!["gone".into(), "next".into()],
    ));
    assert_eq!(engine.submit(high(8000), 0).plan(), "a: next");
}
