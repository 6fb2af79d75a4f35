//! One extender under both schedulers.

use anyhow::{Context, Result, ensure};
use plimsoll_credentials::Authority;
use plimsoll_sandbox::objects::{With, condition, container, node, pod};
use plimsoll_sandbox::preemption::Contender::{self, KubeScheduler, Plimsoll};
use plimsoll_sandbox::preemption::priority_classes;
use plimsoll_sandbox::{Cluster, until};
use serde_json::{Value, json};

use crate::preemption::{is_terminating, low, ranked};
use crate::support::extender::Extender;
use crate::support::static_pod::{StaticPod, by_default};
use crate::support::{mutual_tunnel, on};

/// A verb, how the extender is to answer it, and what comes of that: if it is not ignorable, and if it is.
type Case = (&'static str, &'static str, [&'static str; 2]);

const ERROR: &str = "SchedulerError";
const WAITS: &str = "Unschedulable";
/// Each pod prefers `b`. Left alone, the schedulers take victims from `c`.
const CASES: [Case; 21] = [
    ("filter", "", ["c", "c"]),
    ("filter", "none", ["0/3 nodes are available: 1 no licence, 2 busy"; 2]),
    ("filter", "error", [ERROR, "c"]),
    ("filter", "500", [ERROR, "c"]),
    ("filter", "garbage", [ERROR, "c"]),
    ("filter", "hang", [ERROR, "c"]),
    ("prioritize", "500", ["b", "b"]),
    ("prioritize", "garbage", ["b", "b"]),
    ("prioritize", "hang", ["b", "b"]),
    ("bind", "error", [ERROR, "c, by the scheduler"]),
    ("bind", "500", [ERROR, "c, by the scheduler"]),
    ("bind", "garbage", [ERROR, "c, by the scheduler"]),
    ("bind", "hang", [ERROR, "c, by the scheduler"]),
    ("preempt", "", ["evicts from b"; 2]),
    ("preempt", "none", [WAITS; 2]),
    ("preempt", "nobody", [WAITS; 2]),
    ("preempt", "stranger", [WAITS, "evicts from c"]),
    ("preempt", "500", [WAITS, "evicts from c"]),
    ("preempt", "garbage", [WAITS, "evicts from c"]),
    ("preempt", "hang", [WAITS, "evicts from c"]),
    // Only one that answers with names can give this one.
    ("filter", "stranger", [ERROR, "c"]),
];

/// kube-scheduler overlooks the pods on a Node that an extender has sent back whole, so they cannot settle a choice.
fn fond_of(node: &str) -> Value {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}}})
}

fn residents() -> [Value; 3] {
    let resident =
        |node: &str, cpu, class| on(node, low(node, cpu)).spec(json!({"priorityClassName": class}));
    [resident("a", "1", "high"), resident("b", "2", "medium"), resident("c", "3", "low")]
}

async fn start() -> Result<(Cluster, Extender)> {
    let cluster = Cluster::start().await?;
    cluster
        .create_all(priority_classes().into_iter().chain(["a", "b", "c"].map(node)).chain(residents()))
        .await?;
    let extender = Extender::start(&cluster).await?;
    Ok((cluster, extender))
}

/// Where the pod goes, whose room it takes, or why it waits. The cluster is left as it was.
async fn outcome(cluster: &Cluster, pod: &Value) -> Result<String> {
    cluster.create(pod).await?;
    let outcome = until(async || {
        let pod = cluster.get(pod).await?;
        let scheduled = condition(&pod, "PodScheduled");
        if let Some(node) = pod["spec"]["nodeName"].as_str() {
            let is_by_extender = pod["metadata"]["annotations"]["bound-by"] == "extender";
            return Ok(if is_by_extender { node.into() } else { format!("{node}, by the scheduler") });
        } else if let Some(node) = pod["status"]["nominatedNodeName"].as_str() {
            ensure!(is_terminating(cluster, &low(node, "0")).await?, "its victim still runs");
            return Ok(format!("evicts from {node}"));
        }
        let message = scheduled["message"].as_str().context("it is not decided")?;
        let tally =
            message.split_once(". ").map(|(tally, _)| tally).filter(|tally| tally.contains("licence"));
        Ok(tally.or(scheduled["reason"].as_str()).unwrap_or_default().to_owned())
    })
    .await?;
    cluster.delete(pod).await?;
    for resident in residents() {
        if is_terminating(cluster, &resident).await? {
            cluster.delete(&resident).await?;
            cluster.create(&resident).await?;
        }
    }
    Ok(outcome)
}

async fn goes_as_expected(contender: Contender, has_cache: bool, is_ignorable: bool) -> Result<()> {
    let (cluster, extender) = start().await?;
    let entry = extender.entry().with(json!({"nodeCacheCapable": has_cache, "ignorable": is_ignorable}));
    let _scheduler = StaticPod::configured(&cluster, contender, json!({"extenders": [entry]})).await?;
    for (index, (verb, wish, expected)) in
        CASES.into_iter().take(CASES.len() - usize::from(!has_cache)).enumerate()
    {
        let pod = ranked(&format!("p{index}"), if verb == "preempt" { "8" } else { "1" }, "high");
        let pod = by_default(pod).spec(fond_of("b")).with(json!({"metadata": {"annotations": {verb: wish}}}));
        let got = outcome(&cluster, &pod).await?;
        assert_eq!(
            got,
            expected[usize::from(is_ignorable)],
            "{contender:?}, when {verb} answers with {wish:?}"
        );
    }

    // What the engine has no use for is sent all the same.
    let (filter, preempt) = (
        extender.heard("filter", "p0").context("no filter")?,
        extender.heard("preempt", "p13").context("no preempt")?,
    );
    assert_eq!(filter["Pod"]["spec"]["dnsPolicy"], "ClusterFirst");
    assert_eq!(
        [filter["NodeNames"][2].is_string(), filter["Nodes"]["items"][2]["status"]["nodeInfo"].is_object()],
        [has_cache, !has_cache]
    );
    let victim = |form: &str| &preempt[form]["c"]["Pods"][0];
    assert_eq!(
        [victim("NodeNameToMetaVictims")["UID"].is_string(), victim("NodeNameToVictims")["spec"].is_object()],
        [has_cache, !has_cache]
    );
    Ok(())
}

async fn both_go_as_expected(has_cache: bool, is_ignorable: bool) -> Result<()> {
    let run = |contender| goes_as_expected(contender, has_cache, is_ignorable);
    tokio::try_join!(run(KubeScheduler), run(Plimsoll)).map(drop)
}

#[tokio::test]
async fn each_verb_and_failure_has_the_same_outcome_with_names() -> Result<()> {
    both_go_as_expected(true, false).await
}

#[tokio::test]
async fn each_verb_and_failure_has_the_same_outcome_with_whole_objects() -> Result<()> {
    both_go_as_expected(false, false).await
}

#[tokio::test]
async fn each_verb_and_failure_has_the_same_outcome_if_it_is_ignorable() -> Result<()> {
    both_go_as_expected(true, true).await
}

#[tokio::test]
async fn only_its_own_pods_are_sent_and_one_is_placed_once_it_recovers_or_relents() -> Result<()> {
    let (cluster, extender) = start().await?;
    let managed = json!({"managedResources": [{"name": "example.com/licence", "ignoredByScheduler": true}]});
    let file = json!({"extenders": [extender.entry().with(managed)]});
    let scheduler = StaticPod::configured(&cluster, Plimsoll, file).await?;
    assert_eq!(cluster.place(&by_default(pod("plain", "1"))).await?, "a");
    assert!(extender.heard("filter", "plain").or(extender.heard("bind", "plain")).is_none());

    let licensed = container(json!({})).with(json!({"resources": {"limits": {"example.com/licence": 1}}}));
    let wishes = |verb: &str, wish: Value| json!({"metadata": {"annotations": {verb: wish}}});
    for (name, verb, wish, words) in [
        ("one", "filter", "error", "/api/filter has failed: out of licences"),
        ("two", "filter", "none", "2 busy"),
        ("three", "bind", "error", "/api/bind has failed: out of licences"),
        ("four", "bind", "hang", "no answer within 2s"),
    ] {
        let pod = by_default(pod(name, "0")).spec(json!({"containers": [licensed]}));
        cluster.create(&pod.clone().with(wishes(verb, wish.into()))).await?;
        cluster.waits_with(&pod, words).await?;
        cluster.patch(&pod, wishes(verb, Value::Null)).await?;
        assert_eq!(cluster.node_of(&pod).await?, "c");
    }
    assert!(scheduler.metric("scheduler_schedule_attempts_total", ["result", "error"]).await? >= 3.0);
    Ok(())
}

#[tokio::test]
async fn its_certificate_is_checked_against_the_given_authority_and_name() -> Result<()> {
    let (cluster, extender) = start().await?;
    let (authority, stranger) = (Authority::generate()?, Authority::generate()?);
    let (front, _tunnel) = mutual_tunnel(&authority, format!("127.0.0.1:{}", extender.port)).await?;
    let own = authority.issue(&["scheduler"], 1)?;
    let identity = json!({"certFile": cluster.sandbox.write("own.crt", own.certificate)?, "keyFile": cluster.sandbox.write("own.key", own.key)?});
    let trusting = |authority: &Authority, name: &str| {
        let data = k8s_openapi::ByteString(authority.certificate.clone().into());
        identity.clone().with(json!({"caData": data, "serverName": name}))
    };
    for (tls, expected) in [
        (trusting(&authority, "127.0.0.1"), "c"),
        (identity.clone(), "c"),
        (trusting(&authority, "other"), ERROR),
        (trusting(&stranger, "127.0.0.1"), ERROR),
        (json!({}), ERROR),
    ] {
        let url = format!("{front}/api");
        let entry = extender.entry().with(json!({"urlPrefix": url, "enableHTTPS": true, "tlsConfig": tls}));
        for contender in [KubeScheduler, Plimsoll] {
            let _scheduler =
                StaticPod::configured(&cluster, contender, json!({"extenders": [entry]})).await?;
            assert_eq!(
                outcome(&cluster, &by_default(pod("web", "1"))).await?,
                expected,
                "{contender:?}: {entry}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_that_waits_for_its_turn_with_an_extender_keeps_its_room_from_lower_ones() -> Result<()> {
    let (cluster, extender) = start().await?;
    let managed = json!({"managedResources": [{"name": "example.com/licence", "ignoredByScheduler": true}]});
    let _scheduler =
        StaticPod::configured(&cluster, Plimsoll, json!({"extenders": [extender.entry().with(managed)]}))
            .await?;
    let licence = json!({"name": "licence", "resources": {"limits": {"example.com/licence": 1}}});
    let licensed = json!({"initContainers": [container(json!({})).with(licence)]});
    let slow = by_default(pod("slow", "0")).spec(licensed.clone());
    cluster.create(&slow.with(json!({"metadata": {"annotations": {"filter": "hang"}}}))).await?;
    until(async || extender.heard("filter", "slow").context("it is not asked")).await?;

    let for_b = |pod: Value| by_default(pod).spec(json!({"nodeSelector": {"kubernetes.io/hostname": "b"}}));
    let (high, plain) = (for_b(ranked("high", "5", "high")).spec(licensed), for_b(pod("plain", "5")));
    cluster.create(&high).await?;
    cluster.waits_with(&cluster.create(&plain).await?, "Insufficient cpu").await?;
    cluster.node_of(&high).await.map(drop)
}
