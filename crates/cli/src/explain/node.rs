//! What makes a node as loaded as it is.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use plimsoll_load::PastDay;
use plimsoll_protos::v1;
use plimsoll_protos::v1::node_service_client::NodeServiceClient;
use plimsoll_protos::v1::past_day_service_client::PastDayServiceClient;
use serde::Serialize;
use tonic::Code;

use super::pod::Unknown;
use crate::moves::{self, Move};
use crate::output::{describe, facts, plain, section};
use crate::services::{AGGREGATOR, Access, SCHEDULER, unless};
use crate::spell::{Amount, Moment, age, bytes, count, millicores, now, percent, stated, word};
use crate::top::gpus::Gpus;
use crate::top::nodes::{Row, Shares, Used, conceal};
use crate::top::pods::{Pods, Scope};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) answer: String,
    pub(crate) node: Row,
    limits: Vec<Limit>,
    /// The highest `average` of each ten minutes.
    pub(crate) past_day: Vec<Step>,
    pub(crate) coming_day: Vec<Hour>,
    pub(crate) pods: Option<Pods>,
    /// `off`, `dryRun` or `on`.
    rebalancing: String,
    /// Why that does not cure it.
    obstacle: Option<String>,
    /// To it and from it.
    pub(crate) moves: Vec<Move>,
    /// What could not be read.
    pub(crate) notes: Vec<String>,
}

#[derive(Serialize)]
struct Limit {
    signal: String,
    window: String,
    value: f64,
}

#[derive(Serialize)]
pub(crate) struct Step {
    pub(crate) at: Moment,
    #[serde(flatten)]
    pub(crate) used: Used,
}

#[derive(Serialize)]
pub(crate) struct Hour {
    pub(crate) at: Moment,
    pub(crate) mean: Shares,
    /// The 95th percentile.
    pub(crate) high: Shares,
}

impl Report {
    pub(crate) async fn fetch(access: &Access, name: &str) -> Result<Self> {
        let (mut client, mut request) =
            (NodeServiceClient::new(access.scheduler_for::<Node>().await?), v1::GetNodeRequest::default());
        request.node = name.into();
        let answer =
            access.call(SCHEDULER, async { unless(Code::NotFound, client.get_node(request).await) }).await?;
        let answer = answer
            .ok_or_else(|| Unknown(format!("there is no node named {name}: `plimsoll top` lists them")))?;
        let mut node = Row::new(answer.facts.unwrap_or_default(), now());
        conceal(access, std::slice::from_mut(&mut node)).await;

        let scope = Scope {
            nodes: vec![name.into()],
            namespace: None,
            limit: None,
            by_memory: is_about_memory(&node),
        };
        let (pods, past_day, moves) =
            tokio::join!(Pods::fetch(access, scope), past_day(access, name), moves::list(access, None));
        let lacks = [("Its pods are", pods.as_ref().err()), ("Its past day is", past_day.as_ref().err())];
        let notes = lacks
            .into_iter()
            .filter_map(|(what, error)| Some(format!("{what} left out: {}", describe(error?))));
        let (notes, pods) = (notes.collect(), pods.ok());
        // Moves name pods of every namespace too.
        let mut moves = if pods.is_some() { moves? } else { Vec::new() };
        moves.retain(|it| it.from == name || it.replacement.as_ref().is_some_and(|new| new.node == name));

        let limit = |it: v1::Limit| Limit {
            signal: word(it.signal().as_str_name(), "SIGNAL_"),
            window: it.window,
            value: it.value,
        };
        let hour = |it: v1::ComingHour| {
            Some(Hour { at: Moment::of(it.at)?, mean: it.mean.into(), high: it.high.into() })
        };
        let limits: Vec<_> = answer.limits.into_iter().map(limit).collect();
        Ok(Self {
            answer: sentence(&node, &limits, pods.as_ref()),
            limits,
            past_day: past_day.unwrap_or_default(),
            coming_day: answer.coming_day.into_iter().filter_map(hour).collect(),
            rebalancing: answer.rebalancing,
            obstacle: stated(answer.obstacle),
            node,
            pods,
            moves,
            notes,
        })
    }

    pub(crate) fn limit(&self, signal: &str, window: &str) -> Option<f64> {
        self.limits.iter().find(|it| it.signal == signal && it.window == window).map(|it| it.value)
    }

    pub(super) fn text(&self) -> String {
        let notes = self.notes.iter().map(|note| ("Note", note.clone()));
        [
            plain(&self.answer),
            self.pods.as_ref().map(|pods| format!("\n\n{}", pods.text(false, false))).unwrap_or_default(),
            section(
                "Its figures, each beside its limit:",
                ["SIGNAL", "NOW", "AVERAGE", "PEAK"],
                self.figures(),
            ),
            format!("\n\n{}", facts(&self.facts().into_iter().chain(notes).collect::<Vec<_>>())),
            moves::table(&self.moves),
        ]
        .concat()
    }

    /// Each signal that has a limit, with each window's figure.
    pub(crate) fn figures(&self) -> Vec<[String; 4]> {
        let mut signals: Vec<_> = self.limits.iter().map(|limit| &limit.signal).collect();
        signals.dedup();
        let row = |signal: &String| {
            let cell = |window, figure| match self.limit(signal, window) {
                Some(limit) => format!("{} (limit {})", percent(figure), percent(limit)),
                None => percent(figure),
            };
            let windows = self.node.of(signal);
            [
                signal.clone(),
                cell("now", windows.now),
                cell("average", windows.average),
                cell("peak", windows.peak),
            ]
        };
        signals.into_iter().map(row).collect()
    }

    pub(crate) fn facts(&self) -> Vec<(&'static str, String)> {
        let Row { pool, zone, capacity, requested, arriving, arriving_pods, forecast, .. } = &self.node;
        let zone = zone.as_ref().map(|zone| format!(", in the zone {zone}")).unwrap_or_default();
        let both = |Shares { cpu, memory }: &Shares| {
            format!("{} of its CPU and {} of its memory", percent(*cpu), percent(*memory))
        };
        let highest = |figure: fn(&Used) -> Option<f64>| {
            let (value, at) = self
                .past_day
                .iter()
                .filter_map(|it| Some((figure(&it.used)?, it.at)))
                .max_by(|a, b| a.0.total_cmp(&b.0))?;
            let when =
                if at.0 + PastDay::STEP > now() { "lately".into() } else { format!("{} ago", at.age()) };
            Some(format!("{} ({when})", percent(value)))
        };
        let past = highest(|it| it.cpu).zip(highest(|it| it.memory));
        let rebalancing = match (self.rebalancing.as_str(), &self.obstacle) {
            ("off", _) => "off, so no pod will be moved".into(),
            (_, Some(obstacle)) => format!("it cannot help, as {obstacle}"),
            ("dryRun", _) => "a dry run, so no pod will be moved".into(),
            (mode, _) => mode.into(),
        };
        let facts = [
            ("Pool", Some(format!("{pool}{zone}"))),
            ("Size", Some(capacity.size())),
            ("Requested", Some(both(requested))),
            ("GPUs", self.node.gpus.map(Gpus::spell)),
            (
                "On their way",
                (*arriving_pods > 0)
                    .then(|| format!("{}, adding {}", count((*arriving_pods).into(), "pod"), both(arriving))),
            ),
            ("Cordoned", self.node.cordoned.then(|| "yes".into())),
            ("Data", self.node.staleness().map(|age| format!("from its annotations, and {age} old"))),
            (
                "Past day",
                past.map(|(cpu, memory)| format!("CPU was highest at {cpu}, and memory at {memory}")),
            ),
            (
                "Forecast",
                forecast.as_ref().map(|it| {
                    format!("CPU peaks at {}, and memory at {}", it.cpu.spell(now()), it.memory.spell(now()))
                }),
            ),
            ("Rebalancing", Some(rebalancing)),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

async fn past_day(access: &Access, node: &str) -> Result<Vec<Step>> {
    let (mut client, mut request) =
        (PastDayServiceClient::new(access.connect(AGGREGATOR).await?), v1::GetPastDayRequest::default());
    request.node = node.into();
    let day = access
        .call(AGGREGATOR, client.get_past_day(request))
        .await?
        .into_inner()
        .day
        .unwrap_or_default()
        .restore();
    Ok(day.steps().map(|(at, [cpu, memory])| Step { at: Moment(at), used: Used { cpu, memory } }).collect())
}

fn is_about_memory(node: &Row) -> bool {
    node.over_limit.as_ref().is_some_and(|excess| excess.signal.starts_with("memory"))
}

fn sentence(node: &Row, limits: &[Limit], pods: Option<&Pods>) -> String {
    let Row { name, used, requested, .. } = node;
    let Some(excess) = &node.over_limit else {
        return match node.age_seconds {
            None => format!(
                "{name} has no load data, so it counts as within its limits; `plimsoll doctor` says why."
            ),
            Some(_) => format!(
                "{name} is within its limits: {} of its CPU and {} of its memory are in use, where {} and {} are requested.",
                percent(used.cpu),
                percent(used.memory),
                percent(requested.cpu),
                percent(requested.memory)
            ),
        };
    };
    let lasted =
        node.over_limit_seconds.map(|seconds| format!(", for {}", age(Duration::from_secs(seconds))));
    let is_measured_over = limits.iter().any(|Limit { signal, window, value }| match window.as_str() {
        "now" => node.of(signal).now > Some(*value),
        "average" => node.of(signal).average > Some(*value),
        _ => false,
    });
    let cause = if node.arriving_pods > 0 && !is_measured_over {
        format!(
            ", once its {} counted",
            if node.arriving_pods == 1 {
                "new pod is".into()
            } else {
                format!("{} new pods are", node.arriving_pods)
            }
        )
    } else if excess.signal.starts_with("cpu") || excess.signal.starts_with("memory") {
        pods.map(|pods| culprit(node, pods)).unwrap_or_default()
    } else {
        String::new()
    };
    format!("{name} is over a limit ({}{}){cause}.", excess.spell(), lasted.unwrap_or_default())
}

/// Pods are blamed only as far as their readings add up to the node's.
fn culprit(node: &Row, pods: &Pods) -> String {
    let is_memory = is_about_memory(node);
    let amount = |it: Amount| if is_memory { it.memory_bytes } else { it.cpu_millicores };
    let spell = if is_memory { bytes } else { millicores };
    let share = node.of(if is_memory { "memory" } else { "cpu" });
    let Some((pod, used)) = pods.busiest.first().and_then(|pod| Some((pod, amount(pod.used?)))) else {
        return if pods.count == 0 {
            ", though no pod runs on it"
        } else {
            ", and its pods are not measured"
        }
        .into();
    };
    let all = share.now.or(share.average).unwrap_or_default() * amount(node.capacity);
    if amount(pods.used) < all / 2.0 {
        let rest =
            if pods.measured < pods.count { "outside the pods that are measured" } else { "outside any pod" };
        return format!(
            ", and most of that, {} of {}, is used {rest}",
            spell(all - amount(pods.used)),
            spell(all)
        );
    }
    let (pod, requested) = (format!("{}/{}", pod.namespace, pod.name), spell(amount(pod.requested)));
    format!(", and {pod} uses most: {}, where it requests {requested}", spell(used))
}
