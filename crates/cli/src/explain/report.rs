//! One decision, for people and for programs.

use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_protos::{time, v1};
use serde::Serialize;

use super::scores::Scores;
use crate::forecast::Expected;
use crate::output::{plain, section, table};
use crate::spell::{Excess, age, bytes, millicores, now, word};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    namespace: String,
    pod: String,
    outcome: String,
    node: Option<String>,
    /// In shadow, where the pod really went.
    actual_node: Option<String>,
    nominated_node: Option<String>,
    message: String,
    decided_at: String,
    attempt: u32,
    load_data: String,
    estimate: Option<Estimate>,
    forecast: Option<Expected>,
    relaxed: Option<String>,
    rejections: Vec<Rejection>,
    over_limit: Vec<Excess>,
    #[serde(flatten)]
    scores: Scores,
    victims: Vec<Victim>,
    awaited: Vec<String>,
    trace_id: Option<String>,
    trace_url: Option<String>,
    notes: Vec<String>,
    /// `None` for a rehearsal.
    #[serde(skip)]
    at: Option<Time>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Estimate {
    cpu_millicores: i64,
    memory_bytes: i64,
    origin: String,
}

#[derive(Serialize)]
struct Rejection {
    filter: String,
    reason: String,
    nodes: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Victim {
    namespace: String,
    pod: String,
    node: String,
    priority: i32,
    budget: Option<String>,
    breaks_budget: bool,
}

fn stated(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

impl Report {
    pub(super) fn new(
        decision: v1::Decision,
        ranking: &v1::Ranking,
        notes: Vec<String>,
        jaeger: Option<&str>,
    ) -> Self {
        let at = time(decision.decided_at, "decided_at").unwrap_or_default();
        let victim = |v1::Victim { namespace, pod, node, priority, budget, breaks_budget }| Victim {
            namespace,
            pod,
            node,
            priority,
            budget: stated(budget),
            breaks_budget,
        };
        let rejection = |v1::Rejection { filter, reason, nodes }| Rejection { filter, reason, nodes };
        let trace_id = stated(decision.trace_id.clone());
        Self {
            outcome: word(decision.outcome().as_str_name(), "OUTCOME_"),
            load_data: word(decision.load_data().as_str_name(), "LOAD_DATA_"),
            namespace: decision.namespace,
            pod: decision.pod,
            node: stated(decision.node),
            actual_node: stated(decision.actual_node),
            nominated_node: stated(decision.nominated_node),
            message: decision.message,
            decided_at: at.to_string(),
            attempt: decision.attempt,
            estimate: decision.estimate.map(|v1::Estimate { cpu_millicores, memory_bytes, origin }| {
                Estimate { cpu_millicores, memory_bytes, origin }
            }),
            forecast: ranking.expected.as_ref().and_then(Expected::new),
            relaxed: stated(decision.relaxed),
            rejections: decision.rejections.into_iter().map(rejection).collect(),
            over_limit: decision.excesses.into_iter().map(|excess| Excess::new(excess, at)).collect(),
            scores: Scores::new(decision.candidates, ranking),
            victims: decision.evicted.into_iter().chain(decision.victims).map(victim).collect(),
            awaited: decision.awaited,
            trace_url: jaeger
                .zip(trace_id.as_ref())
                .map(|(url, id)| format!("{}/trace/{id}", url.trim_end_matches('/'))),
            trace_id,
            notes,
            at: Some(at),
        }
    }

    pub(super) fn rehearsed(self) -> Self {
        Self { at: None, ..self }
    }

    pub(super) fn text(&self, candidates: usize) -> String {
        let rejections = self.rejections.iter().map(|rejection| {
            [rejection.nodes.to_string(), rejection.filter.clone(), rejection.reason.clone()]
        });
        let excesses = self.over_limit.iter().map(|excess| {
            [
                excess.node.clone(),
                excess.spell(),
                excess.age_seconds.map(Duration::from_secs).map(age).unwrap_or_default(),
            ]
        });
        let victims = self.victims.iter().map(|victim| {
            let budget = victim.budget.as_deref().unwrap_or("-").to_owned()
                + if victim.breaks_budget { " (broken)" } else { "" };
            [
                format!("{}/{}", victim.namespace, victim.pod),
                victim.node.clone(),
                victim.priority.to_string(),
                budget,
            ]
        });
        [
            format!("{}\n\n{}", plain(&self.headline()), table(self.facts())),
            section("Rejected:", ["NODES", "FILTER", "REASON"], rejections),
            section("Over a limit:", ["NODE", "FIGURE", "AGE THEN"], excesses),
            self.scores.text(candidates),
            section("Victims:", ["POD", "NODE", "PRIORITY", "BUDGET"], victims),
        ]
        .concat()
    }

    fn headline(&self) -> String {
        let is_real = self.at.is_some() && self.actual_node.is_none();
        let what = match (&self.node, &self.nominated_node, self.outcome.as_str()) {
            (Some(node), _, "bound") => format!("went to {node}"),
            (Some(node), _, "proposed") => format!("would go to {node}"),
            (Some(node), ..) => format!("was meant for {node}, but was not bound"),
            (None, Some(node), _) if is_real => format!("waits for room that is being made on {node}"),
            (None, Some(node), _) => format!("would preempt pods to get {node}"),
            (None, None, _) => if is_real { "waits" } else { "would wait" }.into(),
        };
        let actual = self.actual_node.as_ref().map(|node| format!(" Another scheduler put it on {node}."));
        format!("{}/{} {what}.{}", self.namespace, self.pod, actual.unwrap_or_default())
    }

    fn facts(&self) -> impl Iterator<Item = [String; 2]> {
        let estimate = self.estimate.as_ref().map(|estimate| {
            format!(
                "{} and {}, from {}",
                millicores(estimate.cpu_millicores as f64),
                bytes(estimate.memory_bytes as f64),
                estimate.origin
            )
        });
        let facts = [
            ("Why:", Some(self.message.clone())),
            (
                "Decided:",
                self.at.map(|at| format!("{at} ({} ago), at attempt {}", age(now().since(at)), self.attempt)),
            ),
            ("Load data:", Some(self.load_data.clone())),
            ("Estimate:", estimate),
            ("Pod's forecast:", self.forecast.as_ref().map(Expected::spell_pod)),
            ("Node's forecast:", self.forecast.as_ref().map(|it| it.spell_node(self.at.unwrap_or_else(now)))),
            ("Limit gave way:", self.relaxed.clone()),
            ("Waits for:", stated(self.awaited.join(", "))),
            ("Trace:", self.trace_url.clone().or_else(|| self.trace_id.clone())),
        ];
        let notes = self.notes.iter().map(|note| ("Note:", Some(note.clone())));
        facts.into_iter().chain(notes).filter_map(|(name, value)| Some([name.into(), value?]))
    }
}
