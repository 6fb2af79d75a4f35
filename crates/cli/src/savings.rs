//! `plimsoll savings`.

use anyhow::Result;
use plimsoll_protos::MAX_MOVES;
use serde::Serialize;

use crate::moves::{self, Move};
use crate::output::{Format, plain, section};
use crate::services::Access;
use crate::spell::{Amount, count};
use crate::waste;

/// How many workloads are named.
const SHOWN: usize = 15;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) answer: String,
    /// By how much the pods that run request less than their owners wrote, all told.
    pub(crate) given_back: Amount,
    /// What they still request beyond their typical use.
    pub(crate) idle: Amount,
    /// What more sizing would save, in sentences.
    pub(crate) outlook: Vec<String>,
    /// Those with most given back, or most to give.
    pub(crate) workloads: Vec<Workload>,
    pub(crate) moves: Vec<Move>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Workload {
    pub(crate) namespace: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) pods: usize,
    pub(crate) given_back: Amount,
    pub(crate) idle: Amount,
}

pub(crate) async fn run(access: &Access, format: Format) -> Result<()> {
    format.print(&Report::fetch(access).await?, Report::text)
}

impl Report {
    /// Of the namespace that `-n` names, or else of all.
    pub(crate) async fn fetch(access: &Access) -> Result<Self> {
        let namespace = access.flags.namespace.as_deref();
        let waste = waste::Report::fetch(access, namespace).await?;
        let moves = moves::list(access, namespace).await?;
        let outlook = waste.footer().lines().map(String::from).collect();
        let mut workloads: Vec<_> = waste.rows.into_iter().map(Workload::from).collect();
        let sum = |amount: fn(&Workload) -> Amount| Amount {
            cpu_millicores: workloads.iter().map(|it| amount(it).cpu_millicores).sum(),
            memory_bytes: workloads.iter().map(|it| amount(it).memory_bytes).sum(),
        };
        let (given_back, idle) = (sum(|it| it.given_back), sum(|it| it.idle));
        let weight = |it: &Workload| it.given_back.cpu_millicores.abs() + it.idle.cpu_millicores;
        let is_sized =
            |it: &&Workload| it.given_back.cpu_millicores != 0.0 || it.given_back.memory_bytes != 0.0;
        let answer = sentence(workloads.iter().filter(is_sized).count(), given_back, moves.len());
        workloads.retain(|it| is_sized(&it) || weight(it) > 0.0);
        workloads.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        workloads.truncate(SHOWN);
        Ok(Self { answer, given_back, idle, outlook, workloads, moves })
    }

    pub(crate) fn moved_pods(&self) -> String {
        count(self.moves.len() as u64, "pod")
    }

    fn text(&self) -> String {
        let rows = self.workloads.iter().map(|it| {
            let both = |amount: Amount| format!("{}/{}", amount.cpu(), amount.memory());
            let name = format!("{}/{}", it.kind, it.name);
            [it.namespace.clone(), name, it.pods.to_string(), both(it.given_back), both(it.idle)]
        });
        let header = ["NAMESPACE", "WORKLOAD", "PODS", "GIVEN BACK", "STILL IDLE"];
        let workloads = section("CPU and memory, over all of a workload's pods:", header, rows);
        format!(
            "{}\n{}{workloads}{}",
            plain(&self.answer),
            self.outlook.join("\n"),
            moves::table(&self.moves)
        )
    }
}

impl From<waste::Row> for Workload {
    fn from(waste::Row { namespace, kind, name, pods, given_back, measured, .. }: waste::Row) -> Self {
        Self { namespace, kind, name, pods, given_back, idle: measured.map(|it| it.idle).unwrap_or_default() }
    }
}

fn sentence(sized: usize, given_back: Amount, moves: usize) -> String {
    let change = |amount: f64, spelt: String| {
        let direction = if amount > 0.0 { "less" } else { "more" };
        (amount != 0.0).then(|| format!("{} {direction}", spelt.trim_start_matches('-')))
    };
    let changes = [
        change(given_back.cpu_millicores, given_back.cores()),
        change(given_back.memory_bytes, given_back.gibibytes()),
    ];
    let changes = changes.into_iter().flatten().collect::<Vec<_>>().join(" and ");
    let are_both_less = given_back.cpu_millicores > 0.0 && given_back.memory_bytes > 0.0;
    let changes = if are_both_less { changes.replacen(" less", "", 1) } else { changes };
    let sizing = match sized {
        0 => "No pod that runs has been sized".into(),
        _ if changes.is_empty() => "Sizing has raised as much as it has lowered".into(),
        _ => format!(
            "The pods of {} request {changes} than their owners wrote",
            count(sized as u64, "sized workload")
        ),
    };
    let moved = match moves {
        0 => "no pod has".into(),
        1 => "1 pod has".into(),
        MAX_MOVES.. => format!("at least {moves} pods have"),
        _ => format!("{moves} pods have"),
    };
    format!("{sizing}, and {moved} been moved in the last week.")
}
