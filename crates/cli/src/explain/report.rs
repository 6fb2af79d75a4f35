//! One decision, for people and for programs.

use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_protos::{time, v1};
use serde::Serialize;

use crate::output::{plain, section, table};
use crate::spell::{Excess, age, bytes, millicores, now, points, word};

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
    relaxed: Option<String>,
    rejections: Vec<Rejection>,
    over_limit: Vec<Excess>,
    candidates: Vec<Candidate>,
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
struct Candidate {
    node: String,
    total: f64,
    terms: Vec<Term>,
}

#[derive(Serialize)]
struct Term {
    name: String,
    score: f64,
    weight: i64,
    points: f64,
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
    Some(text).filter(|it| !it.is_empty())
}

impl Report {
    pub(super) fn new(decision: v1::Decision, notes: Vec<String>, jaeger: Option<&str>) -> Self {
        let at = time(decision.decided_at, "decided_at").unwrap_or_default();
        let term =
            |v1::Term { name, score, weight }| Term { name, score, weight, points: score * weight as f64 };
        let candidate = |it: v1::Candidate| Candidate {
            node: it.node,
            total: it.total,
            terms: it.terms.into_iter().map(term).collect(),
        };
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
            relaxed: stated(decision.relaxed),
            rejections: decision.rejections.into_iter().map(rejection).collect(),
            over_limit: decision.excesses.into_iter().map(|it| Excess::new(it, at)).collect(),
            candidates: decision.candidates.into_iter().map(candidate).collect(),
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
        let rejections =
            self.rejections.iter().map(|it| [it.nodes.to_string(), it.filter.clone(), it.reason.clone()]);
        let excesses = self.over_limit.iter().map(|it| {
            [
                it.node.clone(),
                it.spell(),
                it.age_seconds.map(Duration::from_secs).map(age).unwrap_or_default(),
            ]
        });
        let victims = self.victims.iter().map(|it| {
            let budget = it.budget.as_deref().unwrap_or("-").to_owned()
                + if it.breaks_budget { " (broken)" } else { "" };
            [format!("{}/{}", it.namespace, it.pod), it.node.clone(), it.priority.to_string(), budget]
        });
        [
            format!("{}\n\n{}", plain(&self.headline()), table(self.facts())),
            section("Rejected:", ["NODES", "FILTER", "REASON"], rejections),
            section("Over a limit:", ["NODE", "FIGURE", "AGE THEN"], excesses),
            self.scores(candidates),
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
        let estimate = self.estimate.as_ref().map(|it| {
            format!(
                "{} and {}, from {}",
                millicores(it.cpu_millicores as f64),
                bytes(it.memory_bytes as f64),
                it.origin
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
            ("Limit gave way:", self.relaxed.clone()),
            ("Waits for:", stated(self.awaited.join(", "))),
            ("Trace:", self.trace_url.clone().or_else(|| self.trace_id.clone())),
        ];
        let notes = self.notes.iter().map(|note| ("Note:", Some(note.clone())));
        facts.into_iter().chain(notes).filter_map(|(name, value)| Some([name.into(), value?]))
    }

    fn scores(&self, shown: usize) -> String {
        let Some(best) = self.candidates.first() else { return String::new() };
        let row = |head: [&str; 2], cell: &dyn Fn(&Candidate) -> String| {
            head.map(String::from)
                .into_iter()
                .chain(self.candidates.iter().take(shown).map(cell))
                .collect::<Vec<_>>()
        };
        let terms = best.terms.iter().enumerate().map(|(index, term)| {
            row([&term.name, points(term.weight as f64).trim_end_matches(".0")], &|it| {
                it.terms
                    .get(index)
                    .map(|it| format!("{} ({:.1})", points(it.points), it.score))
                    .unwrap_or_default()
            })
        });
        let sums = [
            row(["Total", ""], &|it| points(it.total)),
            row(["Behind by", ""], &|it| points(best.total - it.total)),
        ];
        let rows = [row(["TERM", "WEIGHT"], &|it| it.node.clone())].into_iter().chain(terms).chain(sums);
        format!("\n\nPoints, and the scores that they are weighted from:\n{}", table(rows))
    }
}
