//! The report, for people.

use super::report::{Group, Heat, Report, Stacking};
use super::summary::unit;
use crate::doctor::GIVE_RULES;
use crate::output::{plain, table};
use crate::spell::{count, percent};

/// How many workloads are listed. `-o json` has the others.
const SHOWN: usize = 10;

/// A sentence, or the title of a table whose first row is its header.
pub(crate) struct Block {
    pub(crate) text: String,
    pub(crate) rows: Vec<Vec<String>>,
}

impl Block {
    fn sentence(text: String) -> Self {
        Self { text, rows: Vec::new() }
    }

    fn table<const N: usize>(
        title: &str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self {
            text: title.into(),
            rows: [header.map(String::from)].into_iter().chain(rows).map(Vec::from).collect(),
        }
    }
}

impl Report {
    pub(super) fn text(&self) -> String {
        let opening = [self.summary.as_str()].into_iter().chain(self.remarks()).map(plain);
        let blocks = self.blocks().into_iter().map(|Block { text, rows }| {
            if rows.is_empty() { plain(&text) } else { format!("{}\n{}", plain(&text), table(rows)) }
        });
        [opening.collect::<Vec<_>>().join("\n")].into_iter().chain(blocks).collect::<Vec<_>>().join("\n\n")
    }

    /// What qualifies its summary.
    pub(crate) fn remarks(&self) -> impl Iterator<Item = &str> {
        let scope = (!self.in_shadow)
            .then_some("Plimsoll places pods, and goes on reviewing those of other schedulers.");
        scope.into_iter().chain(self.cautions.iter().map(String::as_str))
    }

    /// The evidence.
    pub(crate) fn blocks(&self) -> Vec<Block> {
        let warning = self
            .unknown_rules
            .as_ref()
            .map(|found| Block::sentence(format!("Warning: {found}. {GIVE_RULES}")));
        warning.into_iter().chain(heat(self)).chain(reviews(self)).collect()
    }
}

fn heat(report: &Report) -> Option<Block> {
    let all = report.heat.filter(|all| all.hot + all.added > 0.0)?;
    let (unit, to_the_hour) = unit(all.hot.max(all.added));
    let spell = |hours: f64| format!("{:.1}", (hours * to_the_hour).max(0.0));
    let row = |name, it: Heat| [name, spell(it.hot), spell(it.avoided), spell(it.added)];
    // Less than this would be a row of zeros.
    let shows = |it: &Heat| it.hot.max(it.added) * to_the_hour >= 0.05;
    let shown = report.workloads.iter().filter(|it| shows(&it.heat)).take(SHOWN);
    let rest = shown.clone().fold(all, |rest, it| Heat {
        hot: rest.hot - it.heat.hot,
        avoided: rest.avoided - it.heat.avoided,
        added: rest.added - it.heat.added,
    });
    let rows = shown.map(|it| row(format!("{}/{}/{}", it.namespace, it.kind, it.name), it.heat));
    let rest = shows(&rest).then(|| row("anything else on those nodes".into(), rest));
    Some(Block::table(
        &format!("Hot {unit}s (above 90% of CPU or memory), and what Plimsoll's choices would have changed:"),
        ["WORKLOAD", "HOT", "AVOIDED", "ADDED ELSEWHERE"],
        rows.chain(rest),
    ))
}

fn reviews(report: &Report) -> Vec<Block> {
    if report.pods == 0 {
        return Vec::new();
    }
    let groups = |title: &str, groups: &[(&str, &Group)]| {
        let rows = groups.iter().map(|(name, Group { pods, examples })| {
            [(*name).into(), pods.to_string(), percent(*pods as f64 / report.pods as f64), examples.join(" ")]
        });
        Block::table(title, ["WHAT", "PODS", "SHARE", "LATEST"], rows)
    };
    let cpu = report.actual_cpu.zip(report.proposed_cpu).map(|(actual, proposed)| {
        Block::sentence(format!(
            "Their nodes' CPU was at {} on average, and that of Plimsoll's choices at {}.",
            percent(actual),
            percent(proposed)
        ))
    });
    let pods = count(report.pods, "pod");
    let mut blocks = vec![
        Block::sentence(format!(
            "Other schedulers have placed {pods}. Below, each is judged alone, at the moment when it was placed."
        )),
        groups(
            "Limits:",
            &[
                ("went to a node over a limit", &report.over_limit),
                ("of those, Plimsoll had a node within limits", &report.avoidable),
            ],
        ),
        groups(
            "Choice:",
            &[("the same node, or one as good", &report.agreed), ("another node", &report.differed)],
        ),
        groups(
            "Cost:",
            &[
                ("would have been held for load", &report.held),
                ("not supported (new fields, some gangs)", &report.unsupported),
                ("would have found no node", &report.unplaced),
            ],
        ),
    ];
    blocks.extend(report.stacking.as_ref().filter(|it| it.replicas > 0).map(stacking));
    blocks.extend(cpu);
    blocks.push(Block::sentence("`plimsoll explain POD` shows any one of them.".into()));
    blocks
}

fn stacking(Stacking { replicas, actual, proposed }: &Stacking) -> Block {
    let rows = [
        ("on a node that had one", actual.by_node, proposed.by_node),
        ("in a zone that had more than another", actual.by_zone, proposed.by_zone),
    ];
    Block::table(
        &format!("Stacking, of {} with a replica already placed:", count(*replicas, "pod")),
        ["WHERE", "THEIRS", "PLIMSOLL'S"],
        rows.map(|(place, actual, proposed)| [place.into(), actual.to_string(), proposed.to_string()]),
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plimsoll_load::Time;
    use plimsoll_load::profile::Workload;
    use plimsoll_load::trial::{Heat, Record};
    use plimsoll_protos::v1;

    use super::*;

    fn text(trial: v1::Trial) -> String {
        let mut answer = v1::GetTrialResponse::default();
        (answer.trial, answer.in_shadow) = (Some(trial), true);
        Report::new(answer, None, Time::default() + Duration::from_hours(72)).unwrap().text()
    }

    #[test]
    fn the_workloads_and_the_rest_add_up_to_all_the_heat() {
        let mut record = Record::default();
        record.tally.heat = Heat::new(6.0, 4.0, 0.5);
        for (name, heat) in [("render", Heat::new(4.5, 3.5, 0.5)), ("tiny", Heat::new(0.01, 0.0, 0.0))] {
            record.tally.blame(Workload::of("ci", "", Some(("Job", name)), ""), heat);
        }
        let expected = "\
Hot node-hours (above 90% of CPU or memory), and what Plimsoll's choices would have changed:
WORKLOAD                       HOT   AVOIDED   ADDED ELSEWHERE
ci/Job/render                  4.5   3.5       0.5
anything else on those nodes   1.5   0.5       0.0";
        assert_eq!(text(v1::Trial::new(&record, &[])).split_once("\n\n").unwrap().1, expected);
    }

    #[test]
    fn an_older_schedulers_counts_are_shown_with_no_claim_about_heat() {
        let since = Some(plimsoll_protos::timestamp(Time::default()));
        let reviews = v1::GetShadowReportResponse { since, pods: 1, ..Default::default() };
        let text = text(v1::Trial::of_reviews(reviews, None));
        assert!(text.starts_with("To learn whether") && text.contains("have placed 1 pod."), "{text}");
    }
}
