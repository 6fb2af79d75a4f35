//! `plimsoll top`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use k8s_openapi::api::core::v1::Node;
use plimsoll_load::{Time, balance};
use plimsoll_protos::{time, v1};
use serde::Serialize;

use crate::output::{Format, describe, remark, table};
use crate::services::Access;
use crate::spell::{Excess, age, now, percent, word};

const REFRESH: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print it again every two seconds
    #[arg(short, long, env = "PLIMSOLL_WATCH")]
    watch: bool,
    /// The order of the nodes
    #[arg(long, env = "PLIMSOLL_SORT_BY", default_value = "name")]
    sort_by: Order,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Name,
    Cpu,
    Memory,
}

#[derive(Serialize)]
struct Report {
    nodes: Vec<Row>,
    balance: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    load_data: String,
    age_seconds: Option<u64>,
    requested: Shares,
    signals: BTreeMap<String, Windows>,
    arriving_pods: u32,
    arriving: Shares,
    over_limit: Option<Excess>,
}

#[derive(Serialize)]
struct Shares {
    cpu: f64,
    memory: f64,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Windows {
    now: Option<f64>,
    average: Option<f64>,
    peak: Option<f64>,
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let mut scheduler = access.inspector::<Node>().await?;
    format.print(&Report::new(access.nodes(&mut scheduler).await?, args.sort_by), Report::text)?;
    if !args.watch {
        return Ok(());
    }
    loop {
        tokio::time::sleep(REFRESH).await;
        match access.nodes(&mut scheduler).await {
            Ok(nodes) => {
                writeln!(io::stdout(), "{}", if format == Format::Yaml { "---" } else { "" })?;
                format.print(&Report::new(nodes, args.sort_by), Report::text)?;
            }
            // A watch outlasts a restart of the scheduler.
            Err(error) => {
                remark(&describe(&error));
                scheduler = access.inspector::<Node>().await.unwrap_or(scheduler);
            }
        }
    }
}

impl Report {
    fn new(nodes: Vec<v1::NodeState>, order: Order) -> Self {
        let mut nodes: Vec<_> = nodes.into_iter().map(|node| Row::new(node, now())).collect();
        let key = |row: &Row| match order {
            Order::Name => None,
            Order::Cpu => row.of("cpu").average,
            Order::Memory => row.of("memory").average,
        };
        nodes.sort_by(|a, b| key(b).unwrap_or(-1.0).total_cmp(&key(a).unwrap_or(-1.0)));
        Self { balance: balance(nodes.iter().filter_map(Row::averages)), nodes }
    }

    fn text(&self) -> String {
        let header = [
            "NODE",
            "CPU REQUESTED",
            "NOW/AVG/PEAK",
            "MEMORY REQUESTED",
            "NOW/AVG/PEAK",
            "DISK",
            "ON THEIR WAY",
            "AGE",
            "OVER LIMIT",
        ];
        let rows = [header.map(String::from)].into_iter().chain(self.nodes.iter().map(Row::cells));
        let (all, known) = (self.nodes.len(), self.nodes.iter().filter_map(Row::averages).count());
        let balance = self.balance.map_or_else(|| "unknown".into(), |balance| format!("{balance:.1}"));
        let advice = if known < all || all == 0 { " `plimsoll doctor` says why." } else { "" };
        format!(
            "{}\n\nBalance is {balance} (lower is better), from {known} of {all} nodes.{advice}",
            table(rows)
        )
    }
}

impl Row {
    fn new(node: v1::NodeState, now: Time) -> Self {
        let shares = |shares: Option<v1::Shares>| {
            shares.map_or(Shares { cpu: 0.0, memory: 0.0 }, |shares| Shares {
                cpu: shares.cpu,
                memory: shares.memory,
            })
        };
        let signals = node.load.iter().flat_map(|load| &load.signals).map(|windows| {
            (
                word(windows.signal().as_str_name(), "SIGNAL_"),
                Windows { now: windows.now, average: windows.average, peak: windows.peak },
            )
        });
        let sampled_at = node.load.as_ref().and_then(|load| time(load.sampled_at, "sampled_at").ok());
        Self {
            load_data: word(node.load_data().as_str_name(), "LOAD_DATA_"),
            age_seconds: sampled_at.map(|at| now.since(at).as_secs()),
            requested: shares(node.requested),
            signals: signals.collect(),
            arriving_pods: node.arriving_pods,
            arriving: shares(node.arriving),
            over_limit: node.excess.map(|excess| Excess::new(excess, now)),
            name: node.name,
        }
    }

    fn of(&self, signal: &str) -> Windows {
        self.signals.get(signal).copied().unwrap_or_default()
    }

    fn averages(&self) -> Option<[f64; 3]> {
        Some([self.of("cpu").average?, self.of("memory").average?, self.of("disk").average?])
    }

    fn cells(&self) -> [String; 9] {
        let windows = |Windows { now, average, peak }| [now, average, peak].map(percent).join("/");
        let arriving = format!("{} (+{} cpu)", self.arriving_pods, percent(self.arriving.cpu));
        [
            self.name.clone(),
            percent(self.requested.cpu),
            windows(self.of("cpu")),
            percent(self.requested.memory),
            windows(self.of("memory")),
            percent(self.of("disk").average),
            if self.arriving_pods > 0 { arriving } else { "-".into() },
            self.age_seconds.map_or_else(|| "no data".into(), |seconds| age(Duration::from_secs(seconds))),
            self.over_limit.as_ref().map_or_else(|| "-".into(), Excess::spell),
        ]
    }
}
