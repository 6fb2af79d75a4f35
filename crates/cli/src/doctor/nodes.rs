//! Judges which nodes have load data.

use std::collections::HashSet;

use plimsoll_protos::v1;

use super::causes;
use super::finding::{Fault, Finding, Part};
use crate::spell::some;

/// `uncovered` are the nodes whose own collector does not run.
pub(super) fn examine(
    nodes: &Result<Vec<v1::NodeState>, String>,
    uncovered: &HashSet<String>,
) -> Vec<Finding> {
    let nodes = match nodes {
        Ok(nodes) if nodes.is_empty() => {
            let advice = "Add Linux nodes without the label plimsoll.dev/measure=false.";
            return vec![Finding::problem(Part::Nodes, "none is meant to be measured", advice)];
        }
        Ok(nodes) => nodes,
        Err(error) => {
            let finding =
                Finding::unknown(Part::Nodes, error, "Only a scheduler can say which nodes have data.");
            return vec![
                finding.explained_by([Fault::Down(Part::Scheduler), Fault::Unheard(Part::Scheduler)]),
            ];
        }
    };
    let mut findings = Vec::new();
    let mut report = |test: &dyn Fn(&v1::NodeState) -> bool, what, advice| {
        let names = nodes.iter().filter(|node| test(node)).map(|node| node.name.as_str());
        let (explained, others): (Vec<_>, Vec<_>) = names.partition(|name| uncovered.contains(*name));
        for (names, cause) in [(others, None), (explained, Some(Fault::Short(Part::Collector)))] {
            if !names.is_empty() {
                let detail = format!("{} {what}: {}", have(names.len(), nodes.len()), some(names));
                let causes = causes::of_missing_load().into_iter().chain(cause);
                findings.push(Finding::problem(Part::Nodes, detail, advice).explained_by(causes));
            }
        }
    };
    report(
        &|node| node.load.is_none(),
        "no load data",
        "See that a collector covers each, or label it plimsoll.dev/measure=false.",
    );
    // Under the classic preset, and without an aggregator, annotations are all that a scheduler reads.
    if nodes.iter().any(|node| node.load_data() == v1::LoadData::Live) {
        report(
            &|node| node.load_data() == v1::LoadData::Annotations,
            "only old data",
            "A collector has stopped lately: see its pod.",
        );
    }
    if findings.is_empty() {
        findings.push(Finding::ok(Part::Nodes, format!("{} load data", have(nodes.len(), nodes.len()))));
    }
    findings
}

fn have(some: usize, all: usize) -> String {
    match (some, all) {
        (1, 1) => "the only one has".into(),
        (2, 2) => "both have".into(),
        (1, _) => format!("1 of {all} has"),
        _ if some == all => format!("all {all} have"),
        _ => format!("{some} of {all} have"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collector_that_does_not_run_explains_only_its_own_node() {
        let nodes = ["a", "b", "c"].map(|name| v1::NodeState { name: name.into(), ..Default::default() });
        let findings = examine(&Ok(nodes.into()), &["b".into()].into());
        let short = Fault::Short(Part::Collector);
        let said: Vec<_> =
            findings.iter().map(|it| (&*it.detail, it.explained_by.contains(&short))).collect();
        assert_eq!(said, [("2 of 3 have no load data: a, c", false), ("1 of 3 has no load data: b", true)]);
    }
}
