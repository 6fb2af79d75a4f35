use super::*;

fn at(second: u64) -> Time {
    Time::from_millis(1_800_000_000_000) + Duration::from_secs(second)
}

fn reading(uid: &str, revision: &str, started: u64, age: u64, cpu: f64) -> Reading {
    Reading {
        uid: uid.into(),
        revision: revision.into(),
        started_at: at(started),
        at: at(started + age),
        period: Duration::from_secs(30),
        usage: Usage { cpu, memory: 1e9 },
    }
}

/// Adds a pod's first `minutes`, in which it uses `cpu` of its age in seconds.
fn live(profile: &mut UsageProfile, revision: &str, started: u64, minutes: u64, cpu: impl Fn(u64) -> f64) {
    for age in (30..=minutes * 60).step_by(30) {
        profile.add(&reading(&format!("{revision}-{started}"), revision, started, age, cpu(age)));
    }
}

fn summary(profile: &UsageProfile) -> (i64, i64, u64) {
    (profile.typical().unwrap().cpu.round() as i64, profile.peak().cpu as i64, profile.warm_up().as_secs())
}

#[test]
fn the_idle_start_is_the_warm_up_and_is_not_typical() {
    let mut profile = UsageProfile::default();
    live(&mut profile, "a", 0, 10, |age| if age <= 240 { 10.0 } else { 3000.0 });
    assert_eq!(summary(&profile), (3000, 3000, 240));
}

#[test]
fn a_burst_at_the_start_is_no_warm_up() {
    let mut profile = UsageProfile::default();
    live(&mut profile, "a", 0, 60, |age| if age <= 30 { 1300.0 } else { 100.0 });
    assert_eq!(summary(&profile), (110, 1300, 0));
}

#[test]
fn a_profile_carries_over_to_the_next_revision_which_soon_takes_over() {
    let mut profile = UsageProfile::default();
    live(&mut profile, "a", 0, 600, |_| 100.0);
    live(&mut profile, "b", 36_000, 1, |_| 100.0);
    assert_eq!((summary(&profile).0, profile.revision.as_str()), (100, "b"));

    live(&mut profile, "c", 37_000, 60, |_| 900.0);
    profile.add(&reading("a-0", "a", 0, 40_600, 0.0));
    assert!((800..=900).contains(&summary(&profile).0), "{profile:?}");
}

#[test]
fn the_restart_of_an_old_pod_does_not_hold_the_profile_on_its_revision() {
    let mut profile = UsageProfile::default();
    profile.add(&reading("b-0", "b", 0, 30, 900.0));
    profile.add(&reading("old", "a", 10, 30, 100.0));
    assert_eq!(profile.revision, "a");
    live(&mut profile, "b", 0, 60, |_| 900.0);
    assert_eq!((summary(&profile).0, profile.revision.as_str()), (900, "b"));
}

#[test]
fn a_repeated_reading_counts_once_and_a_peak_lasts_a_week() {
    let mut profile = UsageProfile::default();
    assert_eq!([0, 1].map(|_| profile.add(&reading("x", "a", 0, 1000, 800.0))), [true, false]);
    let mut peak_after = |days: u64| {
        profile.add(&reading("x", "a", 0, 1000 + days * 86_400, 5.0));
        summary(&profile).1
    };
    assert_eq!([peak_after(6), peak_after(7)], [800, 5]);
}

#[test]
fn the_pods_that_are_kept_have_a_bound_and_departed_ones_make_room() {
    let mut profile = UsageProfile::default();
    for pod in 0..2 * UsageProfile::MAX_PODS {
        profile.add(&reading(&pod.to_string(), "a", 0, 30, 1.0));
    }
    assert_eq!(profile.pods.len(), UsageProfile::MAX_PODS);
    profile.add(&reading("new", "a", 0, 300, 1.0));
    assert_eq!(profile.pods.keys().collect::<Vec<_>>(), ["new"]);
}

#[test]
fn revisions_and_runs_belong_to_one_workload() {
    for (controller, expected) in [
        (Some(("ReplicaSet", "web-api-5d8f")), "shop/Deployment/web-api"),
        (Some(("ReplicaSet", "web-api")), "shop/ReplicaSet/web-api"),
        (Some(("Job", "backup-29968320")), "shop/CronJob/backup"),
        (Some(("Job", "migrate-2")), "shop/Job/migrate-2"),
        (Some(("Cluster", "db")), "shop/Controller/db"),
        (Some(("Node", "a")), "shop/Pod/pod"),
        (None, "shop/Pod/pod"),
    ] {
        assert_eq!(Workload::of("shop", "pod", controller, "5d8f").to_string(), expected);
    }
}
