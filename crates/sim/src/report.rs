use serde::Serialize;

use crate::contenders::ADAPTIVE;
use crate::{Figures, Run};

/// Every contender's runs through the same scenarios.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// The scenario, in words.
    pub scenario: String,
    /// In the order given. Ratios are to the first.
    pub contenders: Vec<ContenderResult>,
}

/// One contender's runs.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ContenderResult {
    /// What heads its row in tables.
    pub name: String,
    /// The mean of its runs' figures.
    pub mean: Figures,
    /// A run for each seed.
    pub runs: Vec<Run>,
}

impl Report {
    /// Sums up each contender's runs, which must be in the same order of seeds.
    pub fn new(scenario: String, contenders: impl IntoIterator<Item = (String, Vec<Run>)>) -> Self {
        let contenders: Vec<_> = contenders.into_iter().collect();
        let first = contenders.first().map(|(_, runs)| runs.clone()).unwrap_or_default();
        let standing = |(name, mut runs): (String, Vec<Run>)| {
            runs.iter_mut().zip(&first).for_each(|(run, first)| run.compare_with(first));
            ContenderResult {
                name,
                mean: Figures::mean(&runs.iter().map(|run| run.figures).collect::<Vec<_>>()),
                runs,
            }
        };
        Self { scenario, contenders: contenders.into_iter().map(standing).collect() }
    }

    /// The report as tables, each with its title, and with its header as the first row.
    pub fn tables(&self) -> Vec<(String, Vec<Vec<String>>)> {
        let Some(first) = self.contenders.first() else { return Vec::new() };
        let row = |head: String, cell: &dyn Fn(&ContenderResult) -> String| {
            [head].into_iter().chain(self.contenders.iter().map(cell)).collect::<Vec<_>>()
        };
        let header = |corner: &str| row(corner.into(), &|contender| contender.name.clone());

        let by_seed = first.runs.iter().enumerate().map(|(index, run)| {
            row(run.seed.to_string(), &|contender| {
                contender.runs.get(index).map(|run| format!("{:.2}", run.figures.balance)).unwrap_or_default()
            })
        });
        let seeds = if first.runs.len() == 1 { "seed" } else { "seeds" };
        let mut tables = vec![
            (format!("Means over {} {seeds}; less is better", first.runs.len()), self.means(first)),
            ("Replicas that are stacked at the end".into(), self.stacking(first)),
            ("Balance for each seed".into(), [header("Seed")].into_iter().chain(by_seed).collect()),
        ];

        if let Some((run, batch)) = first.runs.first().and_then(|run| Some((run, run.batches.first()?))) {
            let batches = (0..run.batches.len()).map(|index| {
                row((index + 1).to_string(), &|contender| {
                    let Some(batch) = contender.runs.first().and_then(|run| run.batches.get(index)) else {
                        return String::new();
                    };
                    let pods: Vec<_> = batch.pods_per_node.values().map(usize::to_string).collect();
                    format!("{} ({:.2})", pods.join("/"), batch.balance)
                })
            });
            let nodes = batch.pods_per_node.keys().cloned().collect::<Vec<_>>().join("/");
            let title = format!("Pods on {nodes}, and balance, after each batch of seed {}", run.seed);
            tables.push((title, [header("Batch")].into_iter().chain(batches).collect()));
        }
        tables.extend(self.machines().or_else(|| self.rebalancing()));
        tables
    }

    /// Only where nodes or requests change.
    fn machines(&self) -> Option<(String, Vec<Vec<String>>)> {
        let mut runs = self.contenders.iter().flat_map(|contender| &contender.runs);
        runs.find(|run| run.autoscales || run.figures.resized > 0.0)?;
        let header =
            ["Contender", "Mean nodes", "Above 90%", "Highest memory", "Pods moved a day", "Resizes"];
        let rows = self.contenders.iter().map(|ContenderResult { name, mean, .. }| {
            vec![
                name.clone(),
                format!("{:.1}", mean.mean_nodes),
                format!("{:.3}%", 100.0 * mean.overloaded),
                format!("{:.0}%", 100.0 * mean.highest_memory),
                format!("{:.1}%", 100.0 * mean.moved_daily),
                format!("{:.0}", mean.resized),
            ]
        });
        Some((
            "Machines, and what they cost".into(),
            [header.map(String::from).into()].into_iter().chain(rows).collect(),
        ))
    }

    fn rebalancing(&self) -> Option<(String, Vec<Vec<String>>)> {
        let baseline =
            self.contenders.iter().find(|it| [ADAPTIVE, "Plimsoll"].contains(&it.name.as_str()))?;
        let still = baseline.mean.overloaded;
        let moving = self.contenders.iter().filter(|contender| contender.mean.moved > 0.0).map(
            |ContenderResult { name, mean, .. }| {
                let avoided = if still > 0.0 {
                    format!("{:.0}%", 100.0 * (1.0 - mean.overloaded / still))
                } else {
                    "-".into()
                };
                vec![name.clone(), format!("{:.1}", mean.moved), avoided]
            },
        );
        let header = ["Contender", "Pods moved", "Time above 90% avoided"].map(String::from).into();
        let rows: Vec<_> = [header].into_iter().chain(moving).collect();
        (rows.len() > 1).then(|| (format!("Rebalancing, against {}", baseline.name), rows))
    }

    fn stacking(&self, first: &ContenderResult) -> Vec<Vec<String>> {
        let worse = format!("Applications worse than under {}", first.name);
        let header = ["Contender", "By node", "By zone", &worse].map(String::from).into();
        let rows = self.contenders.iter().map(|ContenderResult { name, mean, .. }| {
            let figures = [mean.stacked, mean.stacked_by_zone, mean.more_stacked];
            [name.clone()].into_iter().chain(figures.map(|figure| format!("{figure:.1}"))).collect()
        });
        [header].into_iter().chain(rows).collect()
    }

    fn means(&self, first: &ContenderResult) -> Vec<Vec<String>> {
        let header = [
            "Contender",
            "Balance",
            "Ratio",
            "Above 90%",
            "Out of memory",
            "Unmet CPU",
            "Unplaced",
            "Mean wait",
            "Nodes used",
        ];
        let rows = self.contenders.iter().map(|ContenderResult { name, mean, .. }| {
            vec![
                name.clone(),
                format!("{:.2}", mean.balance),
                if first.mean.balance > 0.0 {
                    format!("{:.3}", mean.balance / first.mean.balance)
                } else {
                    "-".into()
                },
                format!("{:.3}%", 100.0 * mean.overloaded),
                format!("{:.3}%", 100.0 * mean.out_of_memory),
                format!("{:.3}%", 100.0 * mean.unmet_cpu),
                format!("{:.1}", mean.unplaced),
                format!("{:.0}s", mean.waiting_seconds),
                format!("{:.1}", mean.nodes_used),
            ]
        });
        [header.map(String::from).into()].into_iter().chain(rows).collect()
    }
}
