//! One decision, for people and for programs.

use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_protos::{time, v1};
use serde::Serialize;

use super::answer::Answer;
pub(super) use super::answer::Tense;
use super::fit::{self, Fit, Remedy};
use super::scores::Scores;
use crate::forecast::Expected;
use crate::moves::Move;
use crate::output::{facts, plain, section};
use crate::spell::{Excess, age, bytes, millicores, now, stated, word};

/// What is known of a pod besides its decision.
#[derive(Default)]
pub(crate) struct Circumstances {
    pub(crate) tense: Tense,
    pub(crate) notes: Vec<String>,
    pub(crate) jaeger: Option<String>,
    /// The move that has evicted it, and the one for which it was made.
    pub(crate) moved: Option<Move>,
    pub(crate) replaces: Option<Move>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) answer: String,
    pub(crate) namespace: String,
    pub(crate) pod: String,
    outcome: String,
    pub(crate) node: Option<String>,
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
    pub(crate) remedies: Vec<Remedy>,
    fit: Option<Fit>,
    #[serde(rename = "move")]
    moved: Option<Move>,
    replaces: Option<Move>,
    pub(crate) rejections: Vec<Rejection>,
    pub(crate) over_limit: Vec<Excess>,
    #[serde(flatten)]
    pub(crate) scores: Scores,
    pub(crate) victims: Vec<Victim>,
    awaited: Vec<String>,
    trace_id: Option<String>,
    pub(crate) trace_url: Option<String>,
    notes: Vec<String>,
    /// `None` for a rehearsal.
    #[serde(skip)]
    pub(crate) at: Option<Time>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Estimate {
    cpu_millicores: i64,
    memory_bytes: i64,
    origin: String,
}

#[derive(Serialize)]
pub(crate) struct Rejection {
    pub(crate) filter: String,
    pub(crate) reason: String,
    pub(crate) nodes: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Victim {
    pub(crate) namespace: String,
    pub(crate) pod: String,
    pub(crate) node: String,
    pub(crate) priority: i32,
    budget: Option<String>,
    breaks_budget: bool,
}

impl Victim {
    pub(crate) fn budget(&self) -> String {
        format!(
            "{}{}",
            self.budget.as_deref().unwrap_or("-"),
            if self.breaks_budget { " (broken)" } else { "" }
        )
    }
}

impl Report {
    pub(crate) fn new(response: v1::ExplainResponse, circumstances: Circumstances) -> Self {
        let Circumstances { tense, mut notes, jaeger, moved, replaces } = circumstances;
        let (decision, ranking, fit) =
            (response.decision.unwrap_or_default(), &response.ranking.unwrap_or_default(), response.fit);
        let answer = Answer { decision: &decision, ranking, fit: fit.as_ref(), moved: moved.as_ref(), tense }
            .sentence();
        if let Some(node) =
            fit.iter().filter(|_| tense == Tense::Present).find_map(|fit| fit.placed.keys().next())
        {
            notes.push(format!("{node} would take it now, unless an extender objects."));
        }
        let decided_at = time(decision.decided_at, "decided_at").ok();
        let at = decided_at.unwrap_or_default();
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
            answer,
            scores: Scores::new(&decision, ranking),
            fit: fit.as_ref().filter(|_| tense == Tense::Conditional).map(Fit::new),
            remedies: fit.into_iter().flat_map(|fit| fit.remedies).map(Remedy::from).collect(),
            moved,
            replaces,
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
            victims: decision.evicted.into_iter().chain(decision.victims).map(victim).collect(),
            awaited: decision.awaited,
            trace_url: jaeger
                .zip(trace_id.as_ref())
                .map(|(url, id)| format!("{}/trace/{id}", url.trim_end_matches('/'))),
            trace_id,
            notes,
            at: decided_at.filter(|_| tense != Tense::Conditional),
        }
    }

    pub(super) fn text(&self, candidates: usize) -> String {
        let rejections = self.rejections.iter().map(|rejection| {
            [rejection.nodes.to_string(), rejection.filter.clone(), rejection.reason.clone()]
        });
        let excesses = self.over_limit.iter().map(|excess| {
            let age = excess.age_seconds.map(Duration::from_secs).map(age);
            [excess.node.clone(), excess.spell(), age.unwrap_or_default()]
        });
        let victims = self.victims.iter().map(|victim| {
            let pod = format!("{}/{}", victim.namespace, victim.pod);
            [pod, victim.node.clone(), victim.priority.to_string(), victim.budget()]
        });
        let several = self.fit.as_ref().filter(|fit| fit.replicas > 1);
        [
            plain(&self.answer),
            several.map(Fit::text).unwrap_or_default(),
            fit::nearest(&self.remedies),
            format!("\n\n{}", facts(&self.facts())),
            if several.is_some() { "\n\nThe rest is about its first pod." } else { "" }.into(),
            self.scores.text(candidates),
            section("Rejected:", ["NODES", "FILTER", "REASON"], rejections),
            section("Over a limit:", ["NODE", "FIGURE", "AGE THEN"], excesses),
            section("Victims:", ["POD", "NODE", "PRIORITY", "BUDGET"], victims),
        ]
        .concat()
    }

    pub(crate) fn facts(&self) -> Vec<(&'static str, String)> {
        let estimate = self.estimate.as_ref().map(|Estimate { cpu_millicores, memory_bytes, origin }| {
            format!(
                "{} and {}, from {origin}",
                millicores(*cpu_millicores as f64),
                bytes(*memory_bytes as f64)
            )
        });
        let decided =
            self.at.map(|at| format!("{at} ({} ago), at attempt {}", age(now().since(at)), self.attempt));
        let message = self.fit.as_ref().and_then(|fit| fit.message.as_ref()).unwrap_or(&self.message);
        let facts = [
            (
                "Replaces",
                self.replaces.as_ref().map(|moved| format!("{}, which {}", moved.pod, moved.story())),
            ),
            ("Message", stated(message.clone()).filter(|it| !self.answer.contains(it.trim_end_matches('.')))),
            ("Decided", decided),
            ("Load data", Some(self.load_data.clone()).filter(|data| data != "unspecified")),
            ("Estimate", estimate),
            ("Pod's forecast", self.forecast.as_ref().map(Expected::spell_pod)),
            ("Node's forecast", self.forecast.as_ref().map(|it| it.spell_node(self.at.unwrap_or_else(now)))),
            ("Limit gave way", self.relaxed.clone()),
            ("Waits for", stated(self.awaited.join(", "))),
            ("Trace", self.trace_url.clone().or_else(|| self.trace_id.clone())),
        ];
        let notes = self.notes.iter().map(|note| ("Note", Some(note.clone())));
        facts.into_iter().chain(notes).filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
