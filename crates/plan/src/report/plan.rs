use std::collections::BTreeSet;

use plimsoll_load::estimate::Usage;
use serde::Serialize;

use super::cautions::cautions;
use super::findings::{self, LeftAlone, Share};
use super::outcome::{Amount, Outcome};
use super::spell::rounded;
use crate::placing::{Requests, arrange};
use crate::scene::{Origin, Period, Scene, Standing, Track};
use crate::{Error, Question, Snapshot};

/// What Plimsoll would do for a cluster. Serialize it for its figures.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub(super) conclusion: String,
    pub(super) cautions: Vec<String>,
    /// What the question has supposed.
    pub(super) what_if: Vec<String>,
    pub(super) history: Timespan,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) currency: Option<String>,
    pub(super) used: Used,
    pub(super) saving: Vec<Share>,
    pub(super) heat: Vec<Share>,
    pub(super) left_alone: Vec<LeftAlone>,
    pub(super) today: Outcome,
    pub(super) placed: Outcome,
    pub(super) sized: Outcome,
    /// Whether the question has fixed the nodes.
    #[serde(skip)]
    pub(super) has_given_nodes: bool,
    #[serde(skip)]
    pub(super) has_own_policy: bool,
    /// Those whose pods the plan moves or sizes.
    #[serde(skip)]
    pub(super) namespaces: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Timespan {
    #[serde(flatten)]
    pub(super) asked: Span,
    pub(super) step_seconds: u64,
    pub(super) learnt_hours: f64,
    pub(super) judged_hours: f64,
    gaps: Vec<Span>,
    /// The share of the timeline that lies before the later history.
    #[serde(skip)]
    pub(super) divide: f64,
}

#[derive(Debug, Serialize)]
pub(super) struct Span {
    pub(super) from: String,
    pub(super) until: String,
}

/// What today's pods have used together.
#[derive(Debug, Serialize)]
pub(super) struct Used {
    pub(super) mean: Amount,
    pub(super) peak: Amount,
}

impl Timespan {
    fn of(period: &Period) -> Self {
        let span = |steps: std::ops::Range<usize>| {
            let [from, until] =
                [steps.start, steps.end].map(|step| period.timeline.start_of(step).to_string());
            Span { from, until }
        };
        Self {
            asked: span(0..period.timeline.steps()),
            step_seconds: period.timeline.step().as_secs(),
            learnt_hours: rounded(period.hours(period.earlier().len())),
            judged_hours: rounded(period.hours(period.later().len())),
            gaps: period.gaps().map(span).collect(),
            divide: period.steps[period.later().start] as f64 / period.timeline.steps() as f64,
        }
    }
}

impl Used {
    fn of(Scene { tenants, hosts, period, .. }: &Scene) -> Self {
        let mut sum = Track::filled(period.len(), 0.0);
        let planned =
            tenants.iter().filter(|it| it.home.is_none_or(|home| hosts[home].standing != Standing::Outside));
        planned.filter(|it| it.origin.has_run()).for_each(|tenant| sum.add(&tenant.track, [1.0; 2]));
        let [mean, peak]: [Usage; 2] = [sum.mean(0..period.len()), sum.high(0..period.len(), 0.0)];
        Self { mean: mean.into(), peak: peak.into() }
    }
}

impl Plan {
    /// Answers a question about a snapshot. Its cost follows the number of pods and the length of the history.
    pub fn make(snapshot: &Snapshot, question: &Question) -> Result<Self, Error> {
        let scene = Scene::new(snapshot, question)?;
        let today = Outcome::today(&scene)?;
        let arrangements = [Requests::AsToday, Requests::Sized].map(|requests| arrange(&scene, requests));
        let [placed, sized] =
            [Outcome::planned(&scene, &arrangements[0])?, Outcome::planned(&scene, &arrangements[1])?];
        let [saving, heat] = findings::shares(&scene, &arrangements[1], [&placed, &sized]);
        let new = scene.tenants.iter().filter(|tenant| tenant.origin == Origin::New).count();
        let additions = (!question.additions.is_empty())
            .then(|| format!("you added {}", super::spell::count(new, "pod")));
        let moving = scene.tenants.iter().filter(|tenant| tenant.role == crate::scene::Role::Moves);
        let mut plan = Self {
            conclusion: String::new(),
            cautions: cautions(snapshot, &scene, arrangements.each_ref()),
            what_if: scene.changes.iter().cloned().chain(additions).collect(),
            history: Timespan::of(&scene.period),
            currency: question.prices.as_ref().and_then(|prices| prices.currency.clone()),
            used: Used::of(&scene),
            saving,
            heat,
            left_alone: findings::left_alone(&scene),
            today,
            placed,
            sized,
            has_given_nodes: !scene.changes.is_empty(),
            has_own_policy: question.policy.fingerprint() != plimsoll_load::Policy::default().fingerprint(),
            namespaces: moving.map(|tenant| tenant.pod.key.namespace.to_string()).collect(),
        };
        plan.conclusion = plan.conclude().join(" ");
        Ok(plan)
    }

    pub(super) fn outcomes(&self) -> [(&'static str, &Outcome); 3] {
        [("Today", &self.today), ("Placed", &self.placed), ("Sized as well", &self.sized)]
    }
}
