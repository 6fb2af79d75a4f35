//! Shows that each of the checker's rules can fail, by giving the real scheduler a bug that breaks it.
//!
//! The bugs are planted in what passes between it and the API server, so that the product needs no switch for them.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;

use super::checker::{Rule, Violation};
use super::run::Run;
use super::system::{AGGREGATORS, Meddling, System};
use crate::Meddle;

/// A bug that is not found in this time counts as missed.
const LIMIT: Duration = Duration::from_mins(3);

/// The rule that it breaks, what it is, and how it is planted.
struct Bug(Rule, &'static str, Vec<Meddling>);

fn bugs() -> Vec<Bug> {
    let in_pods = |texts| {
        vec![(
            (|line| line.starts_with("GET") && line.contains("/pods?")) as fn(&str) -> bool,
            Meddle::Rewrite(texts),
        )]
    };
    let in_nodes =
        |texts| vec![((|line| line.contains("/nodes?")) as fn(&str) -> bool, Meddle::Rewrite(texts))];
    vec![
        Bug(Rule::Requests, "nodes seem larger", in_nodes(&[(r#""cpu":"8""#, r#""cpu":"9""#)])),
        Bug(Rule::NodeSelector, "node selectors are ignored", in_pods(&[("nodeSelector", "ignored")])),
        Bug(Rule::HostPorts, "host ports are ignored", in_pods(&[("hostPort", "ignored")])),
        Bug(
            Rule::AntiAffinity,
            "anti-affinity is about a label that no node has",
            in_pods(&[(r#""topologyKey":"kubernetes.io/"#, r#""topologyKey":"example.com/"#)]),
        ),
        Bug(Rule::Spread, "a skew of 1 is taken for 9", in_pods(&[(r#""maxSkew":1"#, r#""maxSkew":9"#)])),
        Bug(
            Rule::Budget,
            "victims are deleted, and budgets ignored",
            vec![
                (
                    |line| line.contains("/poddisruptionbudgets?"),
                    Meddle::Rewrite(&[(r#""app":"guarded""#, r#""app":"other""#)]),
                ),
                (|line| line.contains("/eviction"), Meddle::Refuse(403)),
            ],
        ),
        Bug(
            Rule::DeviceGivenOnce,
            "a device in use seems free",
            vec![(
                |line| line.contains("/resourceclaims"),
                Meddle::Rewrite(&[(r#""device":"gpu-0""#, r#""device":"gpu-9""#)]),
            )],
        ),
        Bug(
            Rule::DeviceOnItsNode,
            "devices seem to be on another node",
            vec![(
                |line| line.contains("/resourceslices"),
                Meddle::Rewrite(&[(r#""nodeName":"n4"#, r#""nodeName":"n3"#)]),
            )],
        ),
        Bug(
            Rule::GangHeldBack,
            "one member passes for a gang",
            vec![(
                |line| line.contains("/podgroups"),
                Meddle::Rewrite(&[(r#""minMember":4"#, r#""minMember":1"#)]),
            )],
        ),
        Bug(
            Rule::GangWhole,
            "one member of each gang is never bound",
            vec![(|line| line.contains("/pods/gang") && line.contains("-0/binding"), Meddle::Refuse(403))],
        ),
        Bug(
            Rule::Restorable,
            "the original requests are not stored",
            vec![(
                |line| {
                    line.starts_with("PATCH")
                        && line.contains("/sized/pods/")
                        && line.matches('/').count() == 6
                },
                Meddle::Divert("?", "?dryRun=All&"),
            )],
        ),
        Bug(Rule::NotStranded, "nodes seem smaller", in_nodes(&[(r#""cpu":"8""#, r#""cpu":"7""#)])),
        Bug(Rule::LoadRemembered, "the aggregators' checkpoints are lost", Vec::new()),
    ]
}

/// Plants each bug whose rule has `name` in its own, in a system of its own.
/// `found` is told of the bug, and of what the checker has said.
pub async fn run(name: &str, mut found: impl FnMut(&str, &str)) -> Result<()> {
    for Bug(rule, bug, meddling) in
        bugs().into_iter().filter(|Bug(rule, ..)| format!("{rule:?}").contains(name))
    {
        // With this, a victim whose eviction is refused is deleted.
        let policy = if rule == Rule::Budget { "preemption: {breakBudgetsAbove: 0}" } else { "" };
        let mut run = Run::new(System::start(policy, &meddling).await?, Rng::with_seed(1));
        run.patience = Duration::from_secs(10);
        let provoked = tokio::time::timeout(LIMIT, run.watched(async |run| provoke(run, rule).await));
        let Err(error) = provoked.await.with_context(|| format!("the checker has missed that {bug}"))?;
        match error.downcast_ref() {
            Some(violation @ Violation(broken, _)) if *broken == rule => found(bug, &violation.to_string()),
            _ => bail!("that {bug} should have broken {rule:?}: {error:#}"),
        }
    }
    Ok(())
}

async fn provoke(run: &mut Run, rule: Rule) -> Result<std::convert::Infallible> {
    if rule == Rule::LoadRemembered {
        run.give_a_peak("witness").await?;
        let System { nats, replicas, .. } = &mut run.system;
        for index in AGGREGATORS {
            replicas[index].service.process.kill();
        }
        nats.servers.iter_mut().for_each(|server| server.process.kill());
        nats.servers.iter_mut().try_for_each(crate::Nats::wipe)?;
        AGGREGATORS.iter().try_for_each(|index| replicas[*index].service.process.restart())?;
        run.patience = LIMIT;
        run.has_its_peak("witness").await?;
    }
    // A bug that breaks a rule of every moment may leave pods waiting too, which is not what it is meant to show.
    if matches!(rule, Rule::DeviceOnItsNode | Rule::GangWhole | Rule::NotStranded) {
        loop {
            run.recover().await?;
        }
    }
    std::future::pending().await
}
