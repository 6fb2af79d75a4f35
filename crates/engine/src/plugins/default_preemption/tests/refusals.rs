//! Searches that find nothing, and evictions that are refused.

use plimsoll_load::Policy;

use super::*;
use crate::Refusal;
use crate::plugins::default_preemption::search::{Rules, search};
use crate::plugins::registry;

/// Each node has sixteen pods of half a core, under a budget of three.
fn guarded() -> Engine {
    let pods = (0..32).map(|index| (ranked(&format!("db-{index}"), 500, 0), ["a", "b"][index % 2]));
    let mut engine = engine("", pods);
    engine.set_budget("db", "db", 3);
    engine
}

#[test]
fn a_search_that_a_budget_makes_hopeless_ends_at_its_first_step() {
    let (mut cache, profile) =
        (guarded().into_cache(), registry::profile(&crate::config::Profile::default(), &Policy::default()));
    let (pod, node, mut steps) = (high(4000), cache.nodes.id("a").unwrap(), 0);
    let rules = Rules {
        pod: &pod,
        filters: &profile.filters,
        recorded: &[],
        now: at(0),
        horizon: at(100),
        may_evict: true,
        may_break_budgets: false,
        may_delete: false,
        is_desperate: false,
        is_local: false,
    };
    assert!(search(&mut cache.begin(), rules, node, &mut steps).unwrap_err().met_budget);
    assert_eq!(steps, 1);
}

#[test]
fn replicas_are_judged_once_for_each_change_that_could_help() {
    let mut engine = guarded();
    for index in 0..10 {
        engine.apply(Update::Pending(ranked(&format!("web-{index}"), 4000, 100).into()));
    }
    let mut searches = |allowed| {
        engine.set_budget("db", "db", allowed);
        let decisions: Vec<_> = std::iter::from_fn(|| engine.schedule_next(at(0), drop)).collect();
        let blocked = decisions.iter().filter(|(_, it)| it.plan().contains("default/db protects")).count();
        let searched = decisions
            .iter()
            .filter(|(_, it)| matches!(&it.outcome, Outcome::Wait(wait) if wait.dead_end.is_some()));
        (blocked, searched.count())
    };
    assert_eq!([searches(3), searches(2), searches(8)], [(10, 1), (10, 1), (9, 1)]);
}

#[test]
fn a_refusal_is_named_and_tried_again_but_stops_only_those_who_may_not_delete() {
    let mut engine = engine("", [(ranked("low", 8000, 0), "a"), (ranked("top", 8000, i32::MAX), "b")]);
    let victim = |decision: Decision| decision.nomination().unwrap().victims[0].clone();
    let first = victim(engine.submit(high(1), 0));
    assert!(!first.may_be_deleted);
    engine.eviction_refused(&first, &Refusal::Failed("the webhook says no".into()), at(0));
    assert!(engine.next_plan(0).contains("eviction was refused (the webhook says no)"));

    let critical = ranked("dns", 1, 2_000_000_000);
    let second = victim(engine.submit(critical.clone(), 0));
    assert!(second.may_be_deleted && !second.breaks_budget);
    engine.eviction_refused(&second, &Refusal::Failed("nor may it be deleted".into()), at(0));
    assert!(engine.decide(&critical, at(0)).plan().contains("nor may it be deleted"));
    engine.advance(at(10));
    assert_eq!(engine.next_plan(10), "a: low");
}

/// The plan that follows when the first one, to evict `plain`, is refused.
fn plan_after(refusal: &Refusal, policy: &str, other: Pod, priority: i32) -> String {
    let pods = [(ranked("plain", 8000, 0), "a"), (other, "b"), (ranked("top", 4000, i32::MAX), "b")];
    let mut engine = engine(policy, pods);
    engine.set_budget("db", "db", 0);
    let first = engine.submit(ranked("high", 1000, priority), 0);
    assert_eq!(first.plan(), "a: plain");
    engine.eviction_refused(&first.nomination().unwrap().victims[0], refusal, at(0));
    engine.next_plan(0)
}

#[test]
fn an_eviction_that_has_failed_for_now_is_no_reason_to_do_worse() {
    let (denied, failed) = (Refusal::Denied("no".into()), Refusal::Failed("down".into()));
    let break_a_budget =
        |refusal| plan_after(refusal, "preemption: {budgets: bestEffort}", ranked("db-1", 4000, 0), 100);
    assert_eq!(break_a_budget(&denied), "b: db-1!");
    assert!(break_a_budget(&failed).contains("eviction was refused (down)"));

    let take_a_daemon =
        |refusal| plan_after(refusal, "", owned("daemon", OwnerKind::DaemonSet), 2_000_001_000);
    assert_eq!(take_a_daemon(&denied), "b: daemon");
    assert!(take_a_daemon(&failed).contains("eviction was refused (down)"));
}
