//! What a history comes to, and how fast.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

#[test]
fn cpu_falls_after_a_day_and_memory_after_a_week_each_by_at_most_half_a_day() {
    let mut scene = Scene::new(Sizer::default()).with("web", 2, 4000, 4096);
    let days: Vec<_> = (0..9).map(|_| scene.pass(DAY, steady(120.0, 800.0)).settle()[1]).collect();
    let cpu = [4000, 2000, 1000, 500, 250, 200, 200, 200, 200];
    let memory = [4096, 4096, 4096, 4096, 4096, 4096, 4096, 2048, 1024];
    assert_eq!(days, cpu.into_iter().zip(memory).collect::<Vec<_>>());
    assert_eq!(scene.admit(new("web", 4000, 4096)), (200, 1024));
}

#[test]
fn a_raise_comes_after_an_hour_and_a_change_of_under_a_tenth_never() {
    let mut scene = Scene::new(Sizer::default()).with("short", 1, 100, 100).with("near", 1, 950, 1100);
    assert_eq!(scene.pass(11, steady(600.0, 1000.0)).settle(), [(100, 100), (950, 1100)]);
    assert_eq!(scene.pass(2, steady(600.0, 1000.0)).settle(), [(1000, 1152), (950, 1100)]);
}

#[test]
fn one_runaway_replica_sizes_no_sibling_and_keeps_what_it_has_declared() {
    for runaway in [0, 5, 11] {
        let mut scene = Scene::new(Sizer::settled()).with("web", 12, 2000, 4096);
        assert_eq!(scene.pass(2 * DAY, steady(540.0, 1000.0)).settle()[runaway], (900, 1152));
        let uses = |pod, _| if pod == runaway { (6500.0, 9000.0) } else { (540.0, 1000.0) };
        let mut sizes = scene.pass(DAY, uses).settle();
        assert_eq!((sizes.remove(runaway), sizes), ((2000, 4096), vec![(900, 1152); 11]));

        // The same if it has run away from the start. Its memory is then not lowered, as another may take its role.
        let mut scene = Scene::new(Sizer::settled()).with("web", 12, 2000, 4096);
        assert_eq!(scene.pass(2 * DAY, uses).admit(new("web", 2000, 4096)), (900, 4096));
    }
}

#[test]
fn bursts_that_every_replica_has_count_and_the_more_the_larger_they_are() {
    let size = |height: f64| {
        let uses = |pod, step| (if (step + 17 * pod) % 100 < 3 { height } else { 10.0 }, 100.0);
        Scene::new(Sizer::settled()).with("web", 4, 4000, 128).pass(2 * DAY, uses).settle()[0].0
    };
    let (small, large) = (size(1000.0), size(4000.0));
    assert!((100..400).contains(&small) && large > 6 * small, "{small} and {large}");
}

#[test]
fn workloads_that_peak_together_get_more_than_the_same_ones_apart() {
    let size = |hours_apart: usize| {
        let scene = (0..6)
            .fold(Scene::new(Sizer::settled()), |scene, app| scene.with(&app.to_string(), 3, 4000, 128));
        let is_busy = |pod: usize, step: usize| (step + pod / 3 * hours_apart * 12) % DAY < 48;
        { scene }.pass(3 * DAY, |pod, step| (if is_busy(pod, step) { 1000.0 } else { 50.0 }, 100.0)).settle()
            [0]
        .0
    };
    let (together, apart) = (size(0), size(4));
    assert!(together >= 1100 && apart < 700, "{together} and {apart}");
}

#[test]
fn a_jvm_keeps_the_cpu_of_its_start_and_its_memory_while_that_grows() {
    let mut scene = Scene::new(Sizer::settled()).with("jvm", 1, 4000, 8192);
    let heap = |step: usize| 1000.0 + 200.0 * (step.min(8 * DAY) / DAY) as f64;
    let uses = |_, step| (if step == 1 { 3000.0 } else { 100.0 }, heap(step));
    assert_eq!(scene.pass(9 * DAY, uses).settle(), [(3000, 8192)]);
    assert_eq!(scene.pass(2 * DAY, uses).settle(), [(3000, 2992)]);
    // A start raises nothing.
    assert_eq!(Scene::new(Sizer::settled()).with("jvm", 1, 500, 64).pass(2 * DAY, uses).settle()[0].0, 500);
}

#[test]
fn lowering_stops_where_it_would_leave_the_pool_short_for_pods_that_cannot_be_raised() {
    let mut scene = Scene::new(Sizer::settled()).with("idle", 2, 4000, 128).with("short", 2, 100, 128);
    for pod in &mut scene.pods[2..] {
        pod.exemption = Some(Exemption::DaemonSet);
    }
    let sizes = scene.pass(2 * DAY, |pod, _| (if pod < 2 { 60.0 } else { 1240.0 }, 100.0)).settle();
    // 2,600m are used, which is 65% of 4,000m.
    assert_eq!(sizes.iter().map(|(cpu, _)| cpu).collect::<Vec<_>>(), [&1900, &1900, &100, &100]);
}

#[test]
fn stale_or_lost_history_lowers_nothing_and_takes_nothing_back() {
    for is_lost in [false, true] {
        let mut scene = Scene::new(Sizer::default()).with("web", 1, 4000, 64);
        assert_eq!(scene.pass(DAY + 1, steady(60.0, 500.0)).settle(), [(2000, 576)]);
        scene.step += DAY;
        if is_lost {
            scene.histories.clear();
            scene.pass(2, steady(60.0, 500.0));
        }
        assert_eq!(
            (scene.survey().settle()[0], scene.admit(new("web", 4000, 64))),
            ((2000, 576), (4000, 576))
        );
    }
}

#[test]
fn newly_declared_requests_hold_until_they_have_a_history_and_unchanged_ones_go_on() {
    let mut scene = Scene::new(Sizer::default()).with("web", 1, 1000, 128);
    assert_eq!(scene.pass(2 * DAY, steady(300.0, 100.0)).settle(), [(500, 128)]);
    let revised = |cpu| Pod { revision: "2".into(), ..new("web", cpu, 128) };
    assert_eq!([scene.admit(revised(1000)), scene.admit(revised(3000))], [(500, 128), (3000, 128)]);

    let (name, node) = ("0".into(), Some("0".into()));
    (scene.pods[0], scene.started) =
        (Pod { name, uid: "next".into(), node, state: State::Running, ..revised(3000) }, scene.step);
    // It holds for a sizer that has only just started too.
    for sizer in [None, Some(Sizer::default())] {
        scene.sizer = sizer.map_or(scene.sizer, |sizer| Scene::new(sizer).sizer);
        assert_eq!(scene.pass(DAY / 3, steady(1200.0, 100.0)).settle(), [(3000, 128)]);
    }
    assert_eq!(scene.pass(DAY / 2, steady(1200.0, 100.0)).settle(), [(2000, 128)]);
}

#[test]
fn another_sizer_goes_on_from_the_records_and_applies_no_step_twice() {
    let mut scene = Scene::new(Sizer::default()).with("web", 2, 4000, 64);
    scene.pass(2 * DAY, steady(60.0, 50.0));
    let noted = scene.sizer.size(&scene.pods[0], time(scene.step)).unwrap().record.write();
    scene.pods[0].record = Record::read(&noted);
    scene.sizer = Scene::new(Sizer::default()).sizer;
    assert_eq!(scene.pass(12, steady(60.0, 50.0)).settle(), [(2000, 64); 2]);
    assert_eq!(scene.pods[1].sized().map(|(_, declared)| declared).collect::<Vec<_>>(), [4000]);
}

#[test]
fn a_record_from_the_future_sizes_no_sibling() {
    let mut scene = Scene::new(Sizer::default()).with("web", 2, 1000, 64);
    scene.pods[0].record = Record::read(
        r#"{"version":1,"writtenAt":"2200-01-01T00:00:00Z","requests":[{"container":"main","resource":"cpu","declared":1000,"size":25}]}"#,
    );
    assert!(scene.pods[0].record.is_some());
    scene.pass(2 * DAY, steady(600.0, 50.0)).survey();
    assert_eq!(scene.admit(new("web", 1000, 64)), (1000, 64));
}

#[test]
fn a_version_1_record_opens_whole_and_a_later_or_damaged_one_does_not() {
    let stored = r#"{"version":1,"writtenAt":"2026-01-02T03:04:05.678Z","requests":[{"container":"main","resource":"cpu","declared":1000,"size":500,"declaredAt":"2026-01-01T00:00:00Z","loweredAt":"2026-01-02T00:00:00Z"}],"outOfMemoryAt":"2026-01-01T12:00:00Z","wasRefused":true}"#;
    assert_eq!(Record::read(stored).unwrap().write(), stored);
    for (sound, damaged) in [(r#""version":1"#, r#""version":2"#), ("1000", "-1"), ("]", "")] {
        assert_eq!(Record::read(&stored.replace(sound, damaged)), None);
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn any_use_and_any_request_give_sizes_that_settle_within_a_node(
        powers in prop::collection::vec(-30..18_i32, 1..20),
        declared in (0..63_u32).prop_map(|power| 1_i64 << power),
    ) {
        let mut scene = Scene::new(Sizer::settled()).with("web", 3, declared, declared >> 21);
        let uses = |pod, step| { let used = 10_f64.powi(powers[(pod + step) % powers.len()]); (used, used / MIB) };
        for (cpu, _) in scene.pass(DAY + 1, uses).settle() {
            prop_assert!((declared.min(25)..=declared.max(6400)).contains(&cpu), "{cpu}");
        }
    }
}

#[test]
fn a_resize_counts_for_its_workload_even_if_its_pod_is_gone_before_the_next_survey() {
    let mut scene = Scene::new(Sizer::default()).with("web", 1, 1000, 1024);
    scene.pass(2 * DAY, steady(10.0, 900.0));
    let mut pod = scene.pods.remove(0);
    scene.sizer.size(&pod, time(scene.step)).unwrap().apply_to(&mut pod);
    scene.sizer.cluster.set_pod(pod.clone());
    scene.sizer.cluster.remove_pod("shop", &pod.name);
    // Only a pod that is told of the earlier lowering records its time.
    let lowered_at = |scene: &Scene| {
        let resize = scene.sizer.size(&new("web", 1000, 1024), time(scene.step) + STEP).unwrap();
        resize.record.requests[0].lowered_at
    };
    assert_eq!(lowered_at(&scene), time(2 * DAY));
    assert_eq!(lowered_at(scene.survey()), time(2 * DAY));
}
