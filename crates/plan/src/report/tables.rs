//! A plan's figures as tables, for the terminal and the page alike.

use std::collections::BTreeMap;

use super::findings::{Left, LeftAlone, Share};
use super::outcome::{Amount, Outcome};
use super::plan::Plan;
use super::spell::{cores, count, figure, gibibytes, hot_node_hours, whole};
use crate::error::some;
use crate::scene::Origin;

/// No table has more rows. JSON has them all.
const ROWS: usize = 12;

/// Rows of text under a title.
#[derive(Debug)]
#[non_exhaustive]
pub struct Table {
    /// A sentence without its full stop.
    pub title: String,
    /// What heads each column.
    pub header: Vec<&'static str>,
    /// Each has a cell for each column.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// `None` if it has no rows.
    fn new<const N: usize>(
        title: &str,
        header: [&'static str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Option<Self> {
        let mut rows: Vec<Vec<_>> = rows.map(Vec::from).collect();
        let more = rows.len().saturating_sub(ROWS);
        rows.truncate(ROWS);
        let title =
            if more > 0 { format!("{title} (the first {ROWS} of {})", ROWS + more) } else { title.into() };
        (!rows.is_empty()).then(|| Self { title, header: header.into(), rows })
    }
}

impl Share {
    fn title(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.kind, self.name)
    }

    /// Its requests, use and sizes of the CPU, and the same of memory.
    fn amounts(&self) -> [String; 2] {
        let all = [self.requested, self.used, self.sized].map(Amount::pair);
        [(0, cores as fn(f64) -> String), (1, gibibytes)].map(|(resource, spell)| {
            let [requested, used, sized] = all.map(|amounts| spell(amounts[resource]));
            let number = |text: &str| text.split(' ').next().unwrap_or_default().to_owned();
            if self.pods == 0 {
                "none runs now".into()
            } else {
                format!("{} / {} / {sized}", number(&requested), number(&used))
            }
        })
    }
}

impl Plan {
    /// A line for each of the three outcomes, with its figures lined up.
    pub fn summary(&self) -> String {
        let outcomes = self.outcomes();
        let nodes = outcomes.map(|(_, it)| whole(it.nodes as f64));
        let hours = outcomes.map(|(_, it)| figure(it.hot_node_hours));
        let costs = outcomes.map(|(_, it)| {
            it.monthly_cost.map(|cost| format!("{} a month   ", self.money(cost))).unwrap_or_default()
        });
        let remarks = [
            format!(" {}", hot_node_hours(self.today.hot_node_hours)),
            String::new(),
            self.attribution().map(|it| format!("    {it}")).unwrap_or_default(),
        ];
        let [n, c, h] = [&nodes, &costs, &hours]
            .map(|cells| cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0));
        let line = |row: usize| {
            let noun = if outcomes[row].1.nodes == 1 { "node " } else { "nodes" };
            format!(
                "{:<15}{:>n$} {noun}   {:>c$}{:>h$}{}",
                outcomes[row].0, nodes[row], costs[row], hours[row], remarks[row]
            )
        };
        [0, 1, 2].map(line).join("\n")
    }

    /// The pods that would wait, by workload and reason: a table for each outcome that has any.
    pub fn waiting(&self) -> Vec<Table> {
        let table = |(which, outcome): (&str, &Outcome)| {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for pod in outcome.waiting() {
                groups
                    .entry((pod.origin == Origin::Waiting, &pod.workload, &pod.reason))
                    .or_default()
                    .push(pod);
            }
            let rows = groups.into_iter().map(|((waits_today, workload, reason), pods)| {
                let pods = match pods[..] {
                    [pod] => format!("{}/{}", pod.namespace, pod.name),
                    _ => format!("{} of {}", pods.len(), workload.as_deref().unwrap_or_default()),
                };
                [pods + if waits_today { " (as today)" } else { "" }, reason.clone().unwrap_or_default()]
            });
            Table::new(&format!("Pods that would wait with {which} requests"), ["Pods", "Why"], rows)
        };
        [("today's", &self.placed), ("sized", &self.sized)].into_iter().filter_map(table).collect()
    }

    pub(super) fn workloads(&self) -> [Option<Table>; 2] {
        let table = |title, figure_name, shares: &[Share], of: fn(&Share) -> f64| {
            let header = [
                "Workload",
                figure_name,
                "Pods",
                "CPU requested / used / sized",
                "Memory requested / used / sized",
            ];
            let rows = shares.iter().filter(|share| of(share) >= 0.05).map(|share| {
                let [cpu, memory] = share.amounts();
                [share.title(), figure(of(share)), whole(share.pods as f64), cpu, memory]
            });
            Table::new(title, header, rows)
        };
        [
            table("The workloads that account for the saving", "Nodes saved", &self.saving, |it| {
                it.nodes_saved
            }),
            table("The workloads that account for today's heat", "Hot node-hours", &self.heat, |it| {
                it.hot_node_hours
            }),
        ]
    }

    pub(super) fn left_alone(&self) -> Option<Table> {
        let rows = self.left_alone.iter().map(|LeftAlone { what, reason, names }| {
            let what = match what {
                Left::Requests => format!("{} not sized in full", count(names.len(), "workload")),
                Left::Place => format!("{} not moved", count(names.len(), "workload")),
                Left::Node => format!("{} kept", count(names.len(), "node")),
            };
            [what, format!("Because {reason}"), some(names)]
        });
        Table::new("What is left alone, and why", ["What", "Why", "Which"], rows)
    }
}
