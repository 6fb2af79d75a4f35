//! `plimsoll top`.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use k8s_openapi::api::core::v1::Node;
use plimsoll_load::{Time, balance};
use plimsoll_protos::v1::forecast_service_client::ForecastServiceClient;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use plimsoll_protos::{time, v1};
use serde::Serialize;
use tonic::Code;
use tonic::transport::Channel;

use crate::forecast::Peaks;
use crate::output::{Format, describe, remark, table};
use crate::services::{Access, SCHEDULER, unless};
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
    Forecast,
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
    forecast: Option<Peaks>,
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
    let mut scheduler = access.scheduler_for::<Node>().await?;
    format.print(&Report::fetch(access, &scheduler, args.sort_by).await?, Report::text)?;
    if !args.watch {
        return Ok(());
    }
    loop {
        tokio::time::sleep(REFRESH).await;
        match Report::fetch(access, &scheduler, args.sort_by).await {
            Ok(report) => {
                writeln!(io::stdout(), "{}", if format == Format::Yaml { "---" } else { "" })?;
                format.print(&report, Report::text)?;
            }
            // A watch outlasts a restart of the scheduler.
            Err(error) => {
                remark(&describe(&error));
                scheduler = access.scheduler_for::<Node>().await.unwrap_or(scheduler);
            }
        }
    }
}

/// By node. A scheduler of an earlier release has none.
async fn forecasts(access: &Access, scheduler: Channel) -> Result<HashMap<String, Peaks>> {
    let (mut client, mut forecasts) = (ForecastServiceClient::new(scheduler), HashMap::new());
    let list = client.list_node_forecasts(v1::ListNodeForecastsRequest::default());
    if let Some(pages) = access.call(SCHEDULER, async { unless(Code::Unimplemented, list.await) }).await? {
        let take = |page: v1::ListNodeForecastsResponse| {
            forecasts
                .extend(page.nodes.iter().filter_map(|node| Some((node.node.clone(), Peaks::new(node)?))));
            false
        };
        access.read(SCHEDULER, pages, take).await?;
    }
    Ok(forecasts)
}

impl Report {
    async fn fetch(access: &Access, scheduler: &Channel, order: Order) -> Result<Self> {
        let nodes = access.nodes(&mut InspectServiceClient::new(scheduler.clone())).await?;
        let mut forecasts = forecasts(access, scheduler.clone()).await?;
        let row = |node: v1::NodeState| Row::new(forecasts.remove(&node.name), node, now());
        let mut nodes: Vec<_> = nodes.into_iter().map(row).collect();
        let key = |row: &Row| match order {
            Order::Name => None,
            Order::Cpu => row.of("cpu").average,
            Order::Memory => row.of("memory").average,
            Order::Forecast => row.forecast.as_ref().map(|peaks| peaks.cpu.value.max(peaks.memory.value)),
        };
        nodes.sort_by(|a, b| key(b).unwrap_or(-1.0).total_cmp(&key(a).unwrap_or(-1.0)));
        Ok(Self { balance: balance(nodes.iter().filter_map(Row::averages)), nodes })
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
            "CPU FORECAST",
            "MEMORY FORECAST",
        ];
        // The last two would be empty until some workload has a day of history.
        let shown = header.len() - if self.nodes.iter().any(|row| row.forecast.is_some()) { 0 } else { 2 };
        let rows = [header.map(String::from)].into_iter().chain(self.nodes.iter().map(Row::cells));
        let rows = rows.map(|cells| cells[..shown].to_vec());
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
    fn new(forecast: Option<Peaks>, node: v1::NodeState, now: Time) -> Self {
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
            forecast,
            name: node.name,
        }
    }

    fn of(&self, signal: &str) -> Windows {
        self.signals.get(signal).copied().unwrap_or_default()
    }

    fn averages(&self) -> Option<[f64; 3]> {
        Some([self.of("cpu").average?, self.of("memory").average?, self.of("disk").average?])
    }

    fn cells(&self) -> [String; 11] {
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
            self.forecast.as_ref().map_or_else(|| "-".into(), |peaks| peaks.cpu.spell(now())),
            self.forecast.as_ref().map_or_else(|| "-".into(), |peaks| peaks.memory.spell(now())),
        ]
    }
}
