//! `plimsoll plan` and `plimsoll snapshot`, on the real API server and a real store of metrics.

mod azure;
mod checker;
mod faults;
mod forwarding;
mod offline;

use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_load::Time;
use plimsoll_plan::Timeline;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, named};
use plimsoll_sandbox::planning::Estate;
use plimsoll_sandbox::{Cli, Cluster, Prometheus, User};
use plimsoll_tools::Tool;
use serde_json::json;

use self::checker::Checker;
use crate::support::{ensure_holds, on_each};

const STEP: Duration = Duration::from_mins(5);
const DAY: Duration = Duration::from_hours(24);

on_each!({prometheus: PROMETHEUS, victoria_metrics: VICTORIA_METRICS} [
    a_plan_keeps_every_constraint_and_stays_cool_on_a_day_that_it_never_saw,
]);

/// A cluster with the estate's objects, and the command of a user who may only list.
async fn populated(estate: &Estate) -> Result<(Cluster, Cli)> {
    let (cluster, rbac) = (Cluster::start().await?, "rbac.authorization.k8s.io/v1");
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]);
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "lister"}, "subjects": [{"kind": "User", "name": "lister"}]});
    let rights = [
        named(rbac, "ClusterRole", "lister").with(json!({"rules": rules})),
        named(rbac, "ClusterRoleBinding", "lister").with(binding),
    ];
    cluster.create_all(rights.into_iter().chain(estate.objects.iter().cloned())).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_AS", "lister");
    Ok((cluster, cli))
}

async fn a_plan_keeps_every_constraint_and_stays_cool_on_a_day_that_it_never_saw(server: Tool) -> Result<()> {
    let (estate, past) = (Estate::generate(30, 210, 1)?, Timeline::until(now(), 4 * DAY, STEP));
    let ((cluster, cli), scrapes) = (populated(&estate).await?, estate.scrapes(&past, ""));
    // Neither would answer for the whole time at once, and VictoriaMetrics not for every namespace.
    let limits: &[_] = if server.name() == Tool::PROMETHEUS.name() {
        &["--query.max-samples=20000"]
    } else {
        &["-search.maxPointsPerTimeseries=300", "-search.maxUniqueTimeseries=200"]
    };
    let store = Prometheus::backfilled(
        server,
        &cluster.sandbox,
        &(scrapes.cadvisor + &scrapes.node_exporter),
        limits,
    )
    .await?;
    let (source, file) =
        (format!("--prometheus-url {} --since 4d", store.url), cluster.sandbox.write("saved.json.gz", "")?);

    let plan = cli.json(&format!("plan {source}")).await?;
    ensure!(plan["cautions"] == json!([]), "{}", plan["cautions"]);
    let checker = Checker::new(&estate);
    let times =
        |timeline: &Timeline| (0..timeline.steps()).map(|step| timeline.end_of(step)).collect::<Vec<Time>>();
    let (measured, stated) =
        (checker.hot_steps(&plan["today"], &times(&past)) as f64 / 12.0, &plan["today"]["hotNodeHours"]);
    ensure!(
        measured > 10.0 && stated.as_f64().is_some_and(|it| (it / measured - 1.0).abs() < 0.05),
        "{stated}, and not {measured}"
    );

    let unseen = times(&Timeline::until(now() + DAY, DAY, STEP));
    let mut most = 30;
    for outcome in [&plan["placed"], &plan["sized"]] {
        checker.check(outcome)?;
        let nodes = outcome["nodes"].as_u64().unwrap_or_default();
        let hot = checker.hot_steps(outcome, &unseen) as f64 / (nodes * unseen.len() as u64) as f64;
        println!("{nodes} nodes are hot for {:.3}% of the unseen day", 100.0 * hot);
        ensure!(hot < 0.005 && nodes < std::mem::replace(&mut most, nodes), "{nodes} nodes, hot for {hot}");
    }

    cli.text(&format!("snapshot {file} {source}")).await?;
    let shared = cli.text(&format!("snapshot - --anonymize {source}")).await?;
    ensure!(["shop", "node-01", "eu-west", "gateway"].iter().all(|name| !shared.contains(name)));
    drop(store);
    let shared =
        cli.json(&format!("plan --snapshot {}", cluster.sandbox.write("shared.json", shared)?)).await?;
    let needed = |plan: &serde_json::Value| plan["sized"]["nodes"].as_u64().unwrap_or_default();
    ensure!(needed(&shared).abs_diff(needed(&plan)) <= 2, "{} and {}", needed(&shared), needed(&plan));
    let (offline, args) = (Cli::new("/nowhere"), format!("plan --snapshot {file} -o json"));
    assert_eq!(offline.text(&args).await?, offline.text(&args).await?);
    let lost = offline.json(&format!("plan --snapshot {file} --lose-zone eu-west-1b")).await?;
    ensure_holds(&lost["sized"]["pods"].to_string(), "didn't match PersistentVolume's node affinity")?;
    checker.check(&offline.json(&format!("plan --snapshot {file}")).await?["sized"])
}
