//! Puts the root causes first, and folds what follows from each.

use std::iter::successors;

use serde::Serialize;

use super::finding::{Fault, Finding, State};
use crate::output::plain;
use crate::spell::count;

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) healthy: bool,
    /// How much needs attention, in one clause.
    pub(crate) summary: String,
    /// Each root cause is followed by its consequences. What is well comes last.
    pub(crate) findings: Vec<Finding>,
}

impl Report {
    pub(super) fn of(mut findings: Vec<Finding>) -> Self {
        let stops_a_part = |finding: &Finding| finding.shows.iter().any(|it| matches!(it, Fault::Down(_)));
        findings.sort_by_key(|finding| (finding.state, !stops_a_part(finding), finding.part));
        let roots: Vec<_> = (0..findings.len()).map(|index| root(&findings, index)).collect();
        for (index, &root) in roots.iter().enumerate().filter(|(index, root)| index != *root) {
            findings[index].follows_from = Some(findings[root].subject.clone());
        }
        let mut rooted: Vec<_> = roots.into_iter().zip(findings).collect();
        rooted.sort_by_key(|(root, finding)| (*root, finding.follows_from.is_some(), finding.part));
        let findings: Vec<_> = rooted.into_iter().map(|(_, finding)| finding).collect();
        Self {
            healthy: findings.iter().all(|it| it.state == State::Ok),
            summary: summary(&findings),
            findings,
        }
    }

    pub(super) fn text(&self) -> String {
        let mut lines = Vec::new();
        for group in self.findings.chunk_by(|_, next| next.follows_from.is_some()) {
            let [Finding { state, subject, detail, advice, .. }, consequences @ ..] = group else { continue };
            let mark = match state {
                State::Problem => "[problem]",
                State::Unknown => "[unknown]",
                State::Ok => "[ok]",
            };
            lines.push(format!("{mark:10}{subject}: {detail}"));
            lines.extend(advice.iter().chain(&folded(consequences)).map(|line| format!("{:10}{line}", "")));
        }
        lines.iter().map(|line| plain(line)).collect::<Vec<_>>().join("\n")
    }
}

/// Where the chain of causes ends that begins at this finding.
fn root(findings: &[Finding], index: usize) -> usize {
    let cause = |&index: &usize| {
        let effect = &findings[index];
        let explains = |cause: &Finding| cause.shows.iter().any(|fault| effect.explained_by.contains(fault));
        // One missing right, say, keeps every service from being asked.
        let repeats = |first: &Finding| effect.state == State::Unknown && first.detail == effect.detail;
        findings.iter().position(explains).or_else(|| findings[..index].iter().position(repeats))
    };
    successors(Some(index), cause).take(findings.len()).last().unwrap_or(index)
}

fn folded(consequences: &[Finding]) -> Option<String> {
    let lead = match consequences.len() {
        0 => return None,
        1 => "1 more finding follows".into(),
        more => format!("{more} more findings follow"),
    };
    let mut subjects: Vec<_> = consequences.iter().map(|finding| finding.subject.as_str()).collect();
    subjects.dedup();
    let service = |subject: &str| subject.split_once(", check ").map(|(service, _)| service.to_owned());
    let groups = subjects.chunk_by(|a, b| service(a).is_some() && service(a) == service(b)).map(|group| {
        let checks: Vec<_> = group.iter().filter_map(|subject| subject.rsplit(' ').next()).collect();
        match group {
            [first, _, ..] => format!("{}, checks {}", service(first).unwrap_or_default(), checks.join(", ")),
            _ => group.concat(),
        }
    });
    Some(format!("{lead} from this: {}.", groups.collect::<Vec<_>>().join("; ")))
}

fn summary(findings: &[Finding]) -> String {
    let unwell = findings.iter().filter(|finding| finding.state != State::Ok);
    let consequences = unwell.clone().filter(|finding| finding.follows_from.is_some()).count();
    let roots = unwell.count() - consequences;
    let (need, them) = if roots == 1 { ("needs", "it") } else { ("need", "them") };
    let attention = format!("{} {need} attention", count(roots as u64, "finding"));
    match (roots, consequences) {
        (0, _) => "all is well".into(),
        (_, 0) => attention,
        (_, 1) => format!("{attention}, and 1 more follows from {them}"),
        (_, more) => format!("{attention}, and {more} more follow from {them}"),
    }
}

#[cfg(test)]
mod tests {
    use super::super::finding::Part::{Aggregator, Collector, Nats, Nodes, Scheduler, Whole};
    use super::*;

    #[test]
    fn a_chain_of_causes_is_folded_into_its_first_and_what_is_unrelated_stays() {
        let report = Report::of(vec![
            Finding::ok(Collector, "well"),
            Finding::problem(Whole, "it differs", "Align it.").about("policy"),
            Finding::problem(Nodes, "silent", "").explained_by([Fault::Down(Aggregator)]),
            Finding::problem(Aggregator, "cut off", "")
                .showing([Fault::Down(Aggregator)])
                .explained_by([Fault::Down(Nats)]),
            Finding::problem(Nats, "Pending", "Bind it.").showing([Fault::Down(Nats)]),
        ]);
        let expected = "\
[problem] nats: Pending
          Bind it.
          2 more findings follow from this: aggregator; nodes.
[problem] policy: it differs
          Align it.
[ok]      collector: well";
        assert_eq!(report.text(), expected);
        assert_eq!(report.summary, "2 findings need attention, and 2 more follow from them");
        assert_eq!(report.findings[2].follows_from.as_deref(), Some("nats"));
    }

    #[test]
    fn what_could_not_be_seen_for_one_reason_is_said_once() {
        let report =
            Report::of([Scheduler, Collector].map(|it| Finding::unknown(it, "forbidden", "")).into());
        assert_eq!(report.summary, "1 finding needs attention, and 1 more follows from it");
        assert_eq!(report.findings[1].follows_from.as_deref(), Some("collector"));
    }
}
