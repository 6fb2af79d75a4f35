//! What each workload requests, uses and should request, and the nodes that this saves.

use std::time::Duration;

use anyhow::Result;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;
use plimsoll_load::sizing::{Advice, Pod, Request, Resource, Saving};
use serde::Serialize;

use super::gpus::{Holding, Holdings};
use super::survey::Survey;
use crate::output::{plain, section, table};
use crate::services::Access;
use crate::spell::{Amount, age, bytes, count, millicores, percent};

pub(crate) struct Report {
    pub(crate) rows: Vec<Row>,
    savings: Vec<Saving>,
    gpus: Option<Holding>,
}

/// Every amount but `idle` is for one pod.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    pub(crate) namespace: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) pods: usize,
    pub(crate) requested: Amount,
    #[serde(flatten)]
    pub(crate) measured: Option<Measured>,
    pub(crate) containers: Vec<Container>,
    /// By how much its pods together request less than their owner wrote. It is negative for what was raised.
    pub(crate) given_back: Amount,
    /// Those that its pods hold, if any is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gpus: Option<Holding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Measured {
    pub(crate) typical: Amount,
    pub(crate) peak: Amount,
    pub(crate) suggested: Amount,
    /// What its pods together request beyond their typical use.
    pub(crate) idle: Amount,
    pub(crate) readings: u64,
    pub(crate) data_seconds: u64,
    pub(crate) has_enough_data: bool,
    pub(crate) requests_too_little: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) cpu: Sized,
    pub(crate) memory: Sized,
}

/// In millicores or bytes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sized {
    pub(crate) requested: i64,
    /// What its owner wrote, which differs once Plimsoll has sized it.
    pub(crate) declared: i64,
    /// The mean of the CPU, and the peak of memory.
    pub(crate) used: Option<f64>,
    pub(crate) suggested: Option<i64>,
    /// Why Plimsoll would not change it.
    pub(crate) left_alone: Option<String>,
    pub(crate) notes: Vec<&'static str>,
}

impl Sized {
    fn new(pod: &Pod, request: &Request, advice: Option<Advice>) -> Self {
        let notes = advice.iter().flat_map(|advice| {
            let changes = advice.size != pod.declared(request);
            [
                (advice.size > request.current && advice.size > pod.declared(request), "requests too little"),
                (advice.has_runaway, "one replica uses far more"),
                (advice.is_kept && !advice.has_runaway, "still growing"),
                (advice.is_withheld, "covers for pods that request too little"),
                (changes && !advice.is_ripe && advice.exemption.is_none(), "needs more data"),
            ]
        });
        Self {
            requested: request.current,
            declared: pod.declared(request),
            used: advice.map(|advice| advice.used.round()),
            suggested: advice.map(|advice| advice.size),
            left_alone: advice.map_or(pod.exemption, |advice| advice.exemption).map(|why| why.to_string()),
            notes: notes.filter(|(holds, _)| *holds).map(|(_, note)| note).collect(),
        }
    }

    fn cell(&self, spell: fn(f64) -> String) -> String {
        let [_, amounts @ ..] = self.amounts();
        amounts.map(|amount| amount.map_or_else(|| "-".into(), spell)).join("/")
    }

    /// What was declared, is requested, is used, and is suggested.
    pub(crate) fn amounts(&self) -> [Option<f64>; 4] {
        [
            Some(self.declared as f64),
            Some(self.requested as f64),
            self.used,
            self.suggested.map(|it| it as f64),
        ]
    }

    pub(crate) fn largest(&self) -> f64 {
        self.amounts().into_iter().flatten().fold(0.0, f64::max)
    }

    pub(crate) fn note(&self) -> String {
        let left_alone = self.left_alone.iter().map(|why| format!("left alone, as {why}"));
        self.notes.iter().map(|note| (*note).into()).chain(left_alone).collect::<Vec<_>>().join(", ")
    }
}

impl Container {
    fn note(&self) -> String {
        let [cpu, memory] = [&self.cpu, &self.memory].map(Sized::note);
        if cpu == memory {
            return cpu;
        }
        let named = [("CPU", cpu), ("memory", memory)].into_iter().filter(|(_, note)| !note.is_empty());
        named.map(|(resource, note)| format!("{resource}: {note}")).collect::<Vec<_>>().join("; ")
    }
}

impl Row {
    fn new(survey: &Survey, gpus: &Holdings, workload: &Workload, pods: &[&Pod]) -> Option<Self> {
        let (pod, mut requested) = (*pods.first()?, Usage::default());
        for pod in pods {
            requested.add(pod.total, 1.0 / pods.len() as f64);
        }
        let advice = |request| survey.advise(pod, request);
        let mut pairs = Vec::from_iter(pod.requests.as_chunks().0);
        pairs.sort_by_key(|[cpu, _]| cpu.is_sidecar);
        let containers = pairs.into_iter().map(|[cpu, memory]| Container {
            name: cpu.container.clone(),
            cpu: Sized::new(pod, cpu, advice(cpu)),
            memory: Sized::new(pod, memory, advice(memory)),
        });
        let measured = survey.profiles.get(workload).and_then(|profile| {
            let typical = profile.typical()?;
            let suggested =
                pod.total_with(|request| survey.advise(pod, request).map_or(request.current, |it| it.size));
            let histories = pod.requests.iter().filter(|it| it.resource == Resource::Cpu).filter_map(advice);
            Some(Measured {
                typical: typical.into(),
                peak: profile.peak().into(),
                suggested: suggested.into(),
                idle: pods.iter().map(|pod| pod.total.above(typical)).sum::<Usage>().into(),
                readings: profile.readings,
                data_seconds: profile.sampled_at.since(profile.since).as_secs(),
                has_enough_data: histories
                    .map(|it| it.history)
                    .max()
                    .is_some_and(|it| it >= survey.sizer.min_history()),
                requests_too_little: pod.requests.iter().any(|it| {
                    advice(it).is_some_and(|advice| advice.size > it.current.max(pod.declared(it)))
                }),
            })
        });
        let Workload { namespace, kind, name } = workload.clone();
        let (requested, containers) = (requested.into(), containers.collect());
        let mut given_back = Usage::default();
        for pod in pods {
            given_back.add(pod.total_with(|request| pod.declared(request)), 1.0);
            given_back.add(pod.total, -1.0);
        }
        Some(Self {
            namespace,
            kind,
            name,
            pods: pods.len(),
            requested,
            measured,
            containers,
            given_back: given_back.into(),
            gpus: gpus.of(pods.iter().copied()),
        })
    }

    /// Those that lack most come first, and then those with most to give.
    fn rank(&self) -> (u8, f64) {
        match &self.measured {
            Some(it) if it.requests_too_little => {
                (0, self.pods as f64 * (self.requested.cpu_millicores - it.suggested.cpu_millicores))
            }
            Some(it) => (1, -it.idle.cpu_millicores),
            None => (2, 0.0),
        }
    }

    /// How much it has been measured.
    pub(crate) fn data(&self) -> String {
        match &self.measured {
            None => "not measured".into(),
            Some(Measured { readings, data_seconds: 0, .. }) => count(*readings, "reading"),
            Some(it) => format!(
                "{} over {}",
                count(it.readings, "reading"),
                age(Duration::from_secs(it.data_seconds))
            ),
        }
    }

    fn lines(&self) -> impl Iterator<Item = [String; 8]> {
        let data = self.data();
        self.containers.iter().map(move |container| {
            [
                self.namespace.clone(),
                format!("{}/{}", self.kind, self.name),
                self.pods.to_string(),
                container.name.clone(),
                container.cpu.cell(millicores),
                container.memory.cell(bytes),
                data.clone(),
                container.note(),
            ]
        })
    }
}

impl Report {
    pub(crate) async fn fetch(access: &Access, namespace: Option<&str>) -> Result<Self> {
        Ok(Self::new(&Survey::take(access, namespace).await?, &Holdings::fetch(access).await?))
    }

    fn new(survey: &Survey, gpus: &Holdings) -> Self {
        let workloads = survey.workloads();
        let mut rows: Vec<_> =
            workloads.iter().filter_map(|(workload, pods)| Row::new(survey, gpus, workload, pods)).collect();
        rows.sort_by(|a, b| a.rank().0.cmp(&b.rank().0).then(a.rank().1.total_cmp(&b.rank().1)));
        Self {
            rows,
            gpus: gpus.of(workloads.values().flatten().copied()),
            savings: survey.sizer.savings(|pod| survey.shows(pod), survey.now),
        }
    }

    pub(super) fn text(&self, namespace: Option<&str>) -> String {
        if self.rows.is_empty() {
            return namespace.map_or_else(
                || "No pod runs.".into(),
                |name| format!("No pod runs in the namespace {name}. Try -A."),
            );
        }
        let header = [
            "NAMESPACE",
            "WORKLOAD",
            "PODS",
            "CONTAINER",
            "CPU REQUESTED/TYPICAL/SUGGESTED",
            "MEMORY REQUESTED/PEAK/SUGGESTED",
            "DATA",
            "NOTE",
        ];
        let cells = [header.map(String::from)].into_iter().chain(self.rows.iter().flat_map(Row::lines));
        format!(
            "{}{}\n\n{}",
            table(cells.map(|row| row.into_iter().skip(namespace.iter().len()))),
            self.gpu_table(),
            self.footer()
        )
    }

    /// Those with most idle GPUs come first.
    fn gpu_table(&self) -> String {
        let mut holders: Vec<_> =
            self.rows.iter().filter_map(|row| Some((row, row.gpus.as_ref()?))).collect();
        holders.sort_by_key(|(_, gpus)| std::cmp::Reverse(gpus.idle));
        let rows = holders.into_iter().map(|(Row { namespace, kind, name, .. }, gpus)| {
            [
                namespace.clone(),
                format!("{kind}/{name}"),
                gpus.held.to_string(),
                percent(gpus.busy),
                gpus.idle.to_string(),
                gpus.idle_for(),
            ]
        });
        section(
            "GPUs that pods hold:",
            ["NAMESPACE", "WORKLOAD", "HELD", "BUSY", "IDLE", "FOR AT LEAST"],
            rows,
        )
    }

    /// What is idle, and then a line for each pool.
    pub(crate) fn footer(&self) -> String {
        let gpus = self.gpus.as_ref().map(|Holding { held, idle, .. }| {
            format!(
                "\nPods hold {}, of which {idle} {} idle.",
                count(*held as u64, "measured GPU"),
                if *idle == 1 { "is" } else { "are" }
            )
        });
        self.savings() + &gpus.unwrap_or_default()
    }

    fn savings(&self) -> String {
        let idle: Vec<_> = self.rows.iter().filter_map(|row| Some(row.measured.as_ref()?.idle)).collect();
        if idle.is_empty() {
            return "No pod is measured. That needs a collector with the source kubelet or prometheus: run `plimsoll doctor`.".into();
        }
        let (cpu, memory) =
            (idle.iter().map(|it| it.cpu_millicores).sum(), idle.iter().map(|it| it.memory_bytes).sum());
        let idle = format!("{} and {} are requested and typically idle.", millicores(cpu), bytes(memory));
        let in_use = self.savings.iter().filter(|saving| saving.filled.max(saving.sized) > 0.0);
        let savings = in_use.map(|Saving { pool, nodes, filled, sized, .. }| {
            let nodes = count(*nodes as u64, "node");
            let nodes = match pool.as_str() {
                "" if self.savings.len() == 1 => format!("the {nodes}"),
                "" => format!("the {nodes} in no pool"),
                pool => format!("the {nodes} of the pool {}", plain(pool)),
            };
            let change = match filled.ceil() as i64 - sized.ceil() as i64 {
                0 => "no node is saved".into(),
                saved @ 1.. => format!("that saves {}", count(saved.unsigned_abs(), "node")),
                lacking => format!("that takes {} more", count(lacking.unsigned_abs(), "node")),
            };
            format!("\nRequests fill {filled:.1} of {nodes}. Sized, they would fill {sized:.1}: {change}.")
        });
        idle + &savings.collect::<String>()
    }
}
