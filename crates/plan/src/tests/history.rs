use super::*;

#[test]
fn requests_bound_the_nodes_as_placed_and_sizes_free_the_rest() {
    let plan = wasteful().plan();
    assert_eq!(nodes(&plan), [8, 4, 2]);
    assert_eq!([&plan["placed"], &plan["sized"]].map(|it| &place(it, "web-0")["cpuMillicores"]), [2000, 335]);
    assert_eq!((&plan["saving"][0]["name"], &plan["saving"][0]["nodesSaved"]), (&json!("web"), &json!(2.0)));
}

#[test]
fn load_bounds_them_where_requests_are_too_low_and_heat_is_laid_at_its_workloads_door() {
    let plan = Cluster::of(8).app("greedy", &[0, 0, 1, 1, 2], "100m", steady(1900.0)).plan();
    assert_eq!(nodes(&plan), [8, 5, 5]);
    assert_eq!(["today", "placed", "sized"].map(|it| &plan[it]["hotNodeHours"]), [2.0 * HOURS, 0.0, 0.0]);
    assert_eq!(plan["heat"][0]["hotNodeHours"], 2.0 * HOURS);
}

#[test]
fn the_later_history_only_judges_and_a_plan_that_fails_there_is_not_advised() {
    let plan = Cluster::of(8)
        .app("web", &[0, 1, 2, 3, 4, 5, 6, 7], "2", |hour| Some(if hour < 84.0 { 200.0 } else { 1500.0 }))
        .plan();
    assert_eq!(nodes(&plan), [8, 4, 2]);
    // Two nodes are hot for half of the last day, which is a quarter of the history.
    assert_eq!(
        (&plan["sized"]["laterHotNodeHours"], &plan["sized"]["hotNodeHours"]),
        (&json!(24.0), &json!(96.0))
    );
    assert_says(&plan["conclusion"], "could run on 4 nodes instead of 8");
    assert_says(&plan["conclusion"], "With sized requests, 2 nodes would have been hotter");
}

#[test]
fn a_new_pod_has_the_history_of_the_one_that_it_replaced_and_a_rollout_needs_no_spare_room() {
    let mut cluster =
        Cluster::of(8).app("web", &[0, 1, 2, 3], "100m", |hour| (hour >= 90.0).then_some(100.0));
    for suffix in ["bbbbb", "ccccc", "ddddd", "fffff"] {
        cluster =
            cluster.earlier(&format!("web-5f6c4b8d97-{suffix}"), 0, |hour| (hour < 90.5).then_some(2000.0));
    }
    let plan = cluster.plan();
    assert_eq!(nodes(&plan), [8, 4, 4]);
    assert!(!plan["cautions"].to_string().contains("Room is kept"), "{}", plan["cautions"]);
}

#[test]
fn room_is_kept_for_the_replicas_of_the_daily_peak() {
    let mut cluster = Cluster::of(8).app("web", &[0, 1], "3", steady(200.0));
    for (node, suffix) in (2..).zip(["bbbbb", "ccccc", "ddddd"]) {
        cluster = cluster.earlier(&format!("web-7d9f8b6c5d-{suffix}"), node, |hour| {
            (58.0..64.0).contains(&hour).then_some(200.0)
        });
    }
    let plan = cluster.plan();
    assert_eq!((&plan["placed"]["nodes"], plan["placed"]["pods"].as_array().unwrap().len()), (&json!(5), 2));
    assert_says(&plan["cautions"], "Room is kept for 3 replicas more than run now");
}

#[test]
fn nightly_jobs_count_and_a_workload_that_is_gone_does_not() {
    let base = || Cluster::of(8).app("web", &[0, 1], "100m", steady(1000.0));
    let gone = (0..4).fold(base(), |it, node| {
        it.earlier(&format!("old-5f6c4b8d97-bbbb{}", 4 + node), node, |hour| (hour < 60.0).then_some(3000.0))
    });
    assert_eq!(gone.plan()["placed"]["nodes"], 2);
    assert_says(&gone.plan()["cautions"], "79% of the CPU that pods have used was used by earlier pods");
    let jobs = (0..16).fold(base(), |it, run| {
        let night = 24.0 * f64::from(run / 4);
        it.earlier(&format!("report-300000{run:02}-bbbbb"), run as usize % 4, move |hour| {
            (night..night + 2.0).contains(&hour).then_some(1900.0)
        })
    });
    assert_eq!(jobs.plan()["placed"]["nodes"], 4);
}

#[test]
fn a_pod_without_history_is_taken_to_use_what_it_requests() {
    let plan = wasteful().app("quiet", &[0, 1, 2], "2", |_| None).plan();
    assert_eq!(place(&plan["sized"], "quiet-0")["cpuMillicores"], 2000);
    assert_eq!(plan["sized"]["nodes"], 3);
    assert_says(&plan["cautions"], "the requests of 3 pods stand for their use: shop/Deployment/quiet");
}

#[test]
fn a_gap_is_stated_and_is_no_quiet_time() {
    let plan =
        Cluster::of(2).app("web", &[0], "1", |hour| (!(24.0..48.0).contains(&hour)).then_some(3900.0)).plan();
    assert_says(&plan["cautions"], "covers only 3 days of the 4 days that were asked for");
    assert_eq!(
        plan["history"]["gaps"],
        json!([{"from": "2027-01-13T00:00:00Z", "until": "2027-01-14T00:00:00Z"}])
    );
    assert_eq!(["today", "placed"].map(|it| &plan[it]["hotNodeHours"]), [72.0, 72.0]);
}

#[test]
fn less_than_a_day_removes_no_node_and_less_than_six_hours_gives_no_plan() {
    let since =
        |first: f64| Cluster::of(8).app("web", &[0], "2", move |hour| (hour >= first).then_some(200.0));
    assert_eq!(nodes(&since(76.0).plan()), [8, 8, 8]);
    assert_says(&since(93.0).try_to_ask(|_| {}).unwrap_err(), "covers only 3.0 hours");
}

#[test]
fn a_history_of_other_nodes_or_of_few_pods_gives_no_plan() {
    let mut other = wasteful();
    other.series.iter_mut().for_each(|(_, node, _)| node.insert_str(0, "staging-"));
    assert_says(&other.try_to_ask(|_| {}).unwrap_err(), "seems to be of another cluster");
    let partial = Cluster::of(2).app("web", &[0], "1", steady(1.0)).app("api", &[0, 1], "1", |_| None);
    assert_says(&partial.try_to_ask(|_| {}).unwrap_err(), "only 1 of 3 running pods");
}

#[test]
fn a_workload_that_has_only_seen_a_quiet_night_may_need_its_requests_by_day() {
    let young =
        Cluster::of(8)
            .app("web", &[0], "100m", steady(50.0))
            .app("new", &[0, 1, 2, 3], "1900m", |hour| (hour > 93.0).then_some(10.0));
    assert_eq!(nodes(&young.plan()), [8, 4, 4]);
}

#[test]
fn nothing_is_advised_that_gains_nothing_and_a_cluster_that_is_too_small_is_told_so() {
    let snug = Cluster::of(2).app("web", &[0, 1], "2", steady(1000.0)).snapshot();
    let plan = Plan::make(&snug, &Question::default()).unwrap();
    assert_says(&plan.conclusion(), "should keep its 2 nodes");
    assert!(!plan.html().contains("How to get there"));
    let small = Cluster::of(2).app("web", &[0, 0, 1, 1], "1", steady(1900.0)).plan();
    assert_says(&small["conclusion"], "more nodes");
}

#[test]
fn replicas_that_come_too_briefly_for_spares_still_count() {
    let base = Cluster::of(8).app("web", &[0, 1], "100m", steady(1000.0));
    let bursts = (0..12).fold(base, |it, number| {
        let name = format!("web-7d9f8b6c5d-bbb{}{}", ["b", "c"][number / 6], 4 + number % 6);
        it.earlier(&name, number % 8, |hour| (30.0..30.75).contains(&hour).then_some(1000.0))
    });
    let plan = bursts.plan();
    assert_says(&plan["cautions"], "Short-lived pods have used up to 38% of the pool default");
    assert_eq!(plan["placed"]["nodes"], 5);
}

#[test]
fn a_pool_is_kept_whole_for_a_job_that_takes_most_of_a_node() {
    let plan = wasteful().earlier("report-30000000-bbbbb", 0, |hour| (hour < 1.0).then_some(3000.0)).plan();
    assert_eq!(nodes(&plan), [8, 8, 8]);
    assert_says(&plan["leftAlone"], "short-lived pods that take most of a node");
}

#[test]
fn one_replica_with_a_history_does_not_speak_for_many() {
    let with = |known| {
        let mut cluster = wasteful();
        cluster.series.truncate(known);
        cluster.try_to_ask(|_| {})
    };
    assert_says(&with(1).unwrap_err(), "only 1 of 8 running pods");
    assert_says(&with(6).unwrap()["cautions"], "2 pods more than the history has ever seen");
}
