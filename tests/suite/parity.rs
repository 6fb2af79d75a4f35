//! With no load data, Plimsoll places pods as kube-scheduler does.

use anyhow::Result;
use plimsoll_sandbox::objects::With;
use plimsoll_sandbox::parity::{Trial, compare_files};
use serde_json::json;

#[tokio::test]
async fn both_schedulers_agree_on_fit_reasons_and_scores() -> Result<()> {
    let report = Trial::new(400, 1).run(|_| {}).await?;
    assert!(report.differences.is_empty(), "{}", report.differences.join("\n"));
    assert!(report.cases == 400 && (100..300).contains(&report.fitted) && report.retried < 20, "{report:?}");
    let scores = report.grounds.keys().filter(|ground| ground.starts_with("score ")).count();
    assert!(
        scores == 7 && report.grounds.len() >= 30,
        "the generator has lost its reach: {:#?}",
        report.grounds
    );
    Ok(())
}

#[test]
fn both_accept_the_same_files_and_each_refusal_names_its_field() -> Result<()> {
    let report = compare_files(0..200)?;
    assert!(report.differences.is_empty(), "{}", report.differences.join("\n"));
    assert!((60..140).contains(&report.accepted), "{}", report.accepted);
    for refusal in report.refusals {
        let field = refusal.trim_start_matches("plimsoll-scheduler: ").trim_start_matches("--config FILE: ");
        assert!(field.split_once(": ").is_some_and(|(field, _)| !field.contains(' ')), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn the_comparison_notices_a_broken_score_and_a_broken_filter() -> Result<()> {
    let blind_to_taints = |pod: serde_json::Value| {
        pod.spec(json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}))
    };
    for trial in [
        Trial { policy: "scores: {nodeAffinity: 0}", ..Trial::new(50, 1) },
        Trial { sabotage: blind_to_taints, ..Trial::new(50, 1) },
    ] {
        assert!(!trial.run(|_| {}).await?.differences.is_empty());
    }
    Ok(())
}
