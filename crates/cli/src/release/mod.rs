//! `plimsoll release`: shows a plan, and carries it out.

mod plan;
mod sizes;

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use plan::{LABEL, Plan, Scope, Waiting};
use plimsoll_client::Lenient;
use plimsoll_load::sizing::Scope as Sizing;
use serde_json::json;

use crate::cluster::{self, Cluster, code, found};
use crate::output::{Format, describe, remark};
use crate::services::Access;
use crate::spell::count;

const AT_ONCE: usize = 8;
/// How often pods are looked for again, and a Node that another writer has changed is read again.
const ROUNDS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The schedulerName to leave
    #[arg(long, env = "PLIMSOLL_SCHEDULER_NAME", default_value = "plimsoll", value_name = "NAME", value_parser = cluster::name)]
    scheduler_name: String,
    /// Also remove Plimsoll's annotations and taints from every Node
    #[arg(long, env = "PLIMSOLL_CLEAR_NODES")]
    clear_nodes: bool,
    /// Only show the plan
    #[arg(long, env = "PLIMSOLL_DRY_RUN")]
    dry_run: bool,
    /// Do not ask before carrying it out
    #[arg(short, long, env = "PLIMSOLL_YES")]
    yes: bool,
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    ensure!(
        args.scheduler_name != "default-scheduler",
        "pods of that name need no release: stop Plimsoll, and start kube-scheduler"
    );
    let cluster = access.cluster().await?;
    let scope =
        Scope { cluster, scheduler: &args.scheduler_name, namespace: access.flags.namespace.as_deref() };
    let plan = scope.plan(args.clear_nodes).await?;
    format.print(&plan, Plan::text)?;
    if args.dry_run || plan.changes_nothing() {
        return Ok(());
    }
    ensure!(args.yes || is_confirmed()?, "nothing was changed. Pass --yes to carry this out");

    let failures = each(&plan.namespaces, async |name| unlabel(cluster, name, LABEL).await).await;
    // While the routing goes on, a replacement would only come back to Plimsoll.
    ensure!(failures == 0, "the routing was not stopped everywhere, so no pod was deleted");
    let (recreated, mut failures) = recreate(&scope, &plan).await?;
    let (restored, unrestored) = unsize(&scope, &plan).await?;
    failures += unrestored + each(&plan.nodes, async |name| clear(cluster, name).await).await;
    ensure!(failures == 0, "{failures} steps have failed: run this again");
    let unlabelled: HashSet<_> = plan.namespaces.iter().chain(&plan.unsize).collect();
    let restored =
        if restored > 0 { format!(", {} restored", count(restored as u64, "pod")) } else { String::new() };
    let done = [(unlabelled.len(), "namespace"), (recreated, "pod"), (plan.nodes.len(), "Node")];
    let [namespaces, pods, nodes] = done.map(|(number, noun)| count(number as u64, noun));
    remark(&format!("Done: {namespaces} unlabelled, {pods} recreated{restored}, {nodes} cleared."));
    Ok(())
}

fn is_confirmed() -> Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        remark("Carry this out? [y/N]");
        io::stdin().read_line(&mut answer)?;
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Goes on after a failure, and returns how many there were.
async fn each<T>(items: &[T], step: impl AsyncFn(&T) -> Result<()>) -> usize {
    let results = stream::iter(items).map(|item| step(item)).buffer_unordered(AT_ONCE);
    results.filter_map(async |result| result.err().map(|error| remark(&describe(&error)))).count().await
}

async fn unlabel(cluster: &Cluster, name: &str, label: &str) -> Result<()> {
    let (namespaces, patch) = (
        Api::<Lenient<Namespace>>::all(cluster.client.clone()),
        json!({"metadata": {"labels": {label: null}}}),
    );
    found(cluster.call(namespaces.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await).map(drop)
}

/// Returns how many pods were deleted, and how many could not be.
///
/// Admission learns of a label a moment late, so it looks again for pods that were routed meanwhile.
async fn recreate(scope: &Scope<'_>, plan: &Plan) -> Result<(usize, usize)> {
    let (mut deleted, mut pods) = (HashSet::new(), Vec::new());
    for round in 0..=ROUNDS {
        tokio::time::sleep(Duration::from_secs(round.min(1) as u64)).await;
        pods = if round == 0 { plan.recreate.clone() } else { scope.waiting().await?.0 };
        if round == ROUNDS || (round > 0 && pods.is_empty()) {
            break;
        }
        let failures = each(&pods, async |pod| delete(scope.cluster, pod).await).await;
        deleted.extend(pods.iter().map(|pod| pod.uid.clone()));
        if failures > 0 {
            return Ok((deleted.len(), failures));
        }
    }
    if let Some(Waiting { namespace, name, .. }) = pods.first() {
        remark(&format!(
            "Something still gives pods to {}, such as {namespace}/{name}. Is the label put back?",
            scope.scheduler
        ));
    }
    Ok((deleted.len(), pods.len()))
}

/// Returns how many pods have got their requests back, and how many steps have failed.
async fn unsize(Scope { cluster, namespace, .. }: &Scope<'_>, plan: &Plan) -> Result<(usize, usize)> {
    if plan.unsize.is_empty() && plan.restore.is_empty() {
        return Ok((0, 0));
    }
    let failures = each(&plan.unsize, async |name| unlabel(cluster, name, Sizing::LABEL).await).await;
    // While sizing goes on, it would only undo this.
    ensure!(failures == 0, "sizing was not stopped everywhere, so no pod was resized");
    // The webhook and the leader learn of the label a moment late, and kubelets of a resize.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let pods = sizes::list(cluster, *namespace).await?;
    let failures = each(&pods, async |pod| sizes::restore(cluster, pod).await).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    for pod in sizes::waiting(cluster, *namespace, &pods).await? {
        remark(&format!(
            "{pod} has its requests back, but its node has no room for them. It runs on as it is."
        ));
    }
    Ok((pods.iter().filter(|pod| !pod.changes.is_empty()).count(), failures))
}

/// A pod that has been bound since it was read has another version, and stays.
async fn delete(cluster: &Cluster, pod: &Waiting) -> Result<()> {
    let params = DeleteParams::default()
        .preconditions(Preconditions { uid: pod.uid.clone(), resource_version: pod.version.clone() });
    let result = cluster.call(cluster.api::<Pod>(Some(&pod.namespace)).delete(&pod.name, &params)).await;
    result
        .map(drop)
        .or_else(|error| if matches!(code(&error), Some(404 | 409)) { Ok(()) } else { Err(error) })
}

async fn clear(cluster: &Cluster, name: &str) -> Result<()> {
    let (nodes, mut rounds) = (Api::<Lenient<Node>>::all(cluster.client.clone()), 1..ROUNDS);
    loop {
        let Some(patch) = found(cluster.get(&nodes, name).await)?.and_then(plan::clearing) else {
            return Ok(());
        };
        match cluster.call(nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await {
            Err(error) if code(&error) == Some(409) && rounds.next().is_some() => {}
            result => return result.map(drop),
        }
    }
}
