//! Surveys the cluster again and again, and as the leader resizes the pods that are due.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::Mode;
use plimsoll_load::profile::Workload;
use plimsoll_load::sizing::{Cause, Pod, Resize, Rules, Sizer};
use plimsoll_runtime::Check;

use super::Sizing;
use super::attempt::Failure;

/// The least time between two surveys.
const INTERVAL: Duration = Duration::from_secs(1);
/// Surveys take at most one part in so many of the time.
const DUTY: u32 = 30;
/// How long a pod that could not be resized is left alone.
const RETRY: Duration = Duration::from_mins(30);
/// How soon the webhook is tried again.
const PAUSE: Duration = Duration::from_secs(30);
/// How often an Event that still holds is written again. The API server keeps one for an hour.
const REPEAT: Duration = Duration::from_hours(1);

pub(super) struct Resizer<'a> {
    sizing: &'a Sizing,
    /// By UID, until when.
    failed: HashMap<String, Time>,
    /// The workloads that are not lowered, with when that is tried again and why.
    paused: BTreeMap<Workload, (Time, String)>,
    /// Until when a workload gets no further Event of a dry run or of a pause.
    told: HashMap<Workload, Time>,
}

/// What one survey has found.
struct Round {
    plan: Vec<(Pod, Resize)>,
    /// What all pods request less than they declare, and more.
    sized: [Usage; 2],
}

impl<'a> Resizer<'a> {
    pub(super) fn new(sizing: &'a Sizing) -> Self {
        Self { sizing, failed: HashMap::new(), paused: BTreeMap::new(), told: HashMap::new() }
    }

    pub(super) async fn run(mut self, check: &Check) {
        let Sizing { policy, leader, metrics, follower, .. } = self.sizing;
        loop {
            let (began, (settings, rules)) = (Instant::now(), {
                let policy = policy.borrow();
                (policy.sizing, Rules::of(&policy))
            });
            let round = self.survey(rules, settings.mode).await;
            let interval = INTERVAL.max(began.elapsed() * DUTY);
            let Some(Round { plan, sized: [lowered, raised] }) = round else {
                check.fail("nothing is sized until every check sizing/* passes");
                tokio::time::sleep(INTERVAL).await;
                continue;
            };
            metrics.set_sized(lowered, raised);
            for (pod, resize) in plan {
                // A plan that is older than this is made anew.
                if !leader.holds()
                    || began.elapsed() > interval + INTERVAL * 5
                    || policy.borrow().sizing != settings
                {
                    break;
                }
                self.carry_out(&pod, &resize, settings.mode, PAUSE.min(settings.min_history)).await;
                tokio::time::sleep(Duration::from_mins(1) / settings.max_per_minute as u32).await;
            }
            metrics.paused.set(self.paused.len() as i64);
            let paused = self.paused.iter().map(|(workload, (_, why))| format!("{workload} ({why})"));
            match follower {
                Some(_) => check.list(
                    "lowering is paused for",
                    paused,
                    if settings.mode == Mode::Apply { "on" } else { "a dry run" },
                ),
                None => check.fail("nothing is sized without --aggregator-url"),
            }
            tokio::time::sleep(interval.saturating_sub(began.elapsed())).await;
        }
    }

    /// `None` while some watch is behind. Only the leader gets a plan.
    async fn survey(&mut self, rules: Rules, mode: Mode) -> Option<Round> {
        let (now, leads) = (self.sizing.clock.now(), self.sizing.leader.holds());
        self.failed.retain(|_, until| now < *until);
        self.told.retain(|_, until| now < *until);
        // One that is not tried again for long has nothing left to lower.
        self.paused.retain(|_, (until, _)| leads && now < *until + PAUSE * 2);
        let failed: HashSet<_> = self.failed.keys().cloned().collect();
        let told: HashSet<_> = self.told.keys().filter(|_| mode == Mode::DryRun).cloned().collect();
        let paused = self.paused.iter().filter(|(_, (until, _))| now < *until);
        let paused: HashSet<_> = paused.map(|(workload, _)| workload.clone()).collect();

        let mut facts = Some(self.sizing.facts.lock().await).filter(|facts| facts.is_current())?;
        let survey = move || {
            facts.sizer.survey(rules, now);
            facts.is_surveyed = true;
            let may_lower = |pod: &Pod| {
                (leads && !failed.contains(&pod.uid) && !told.contains(&pod.workload))
                    .then(|| !paused.contains(&pod.workload))
            };
            let plan =
                facts.sizer.plan(may_lower, now).into_iter().map(|(pod, resize)| (pod.clone(), resize));
            Round { plan: plan.collect(), sized: sized(&facts.sizer) }
        };
        tokio::task::spawn_blocking(survey).await.ok()
    }

    async fn carry_out(&mut self, pod: &Pod, resize: &Resize, mode: Mode, pause: Duration) {
        let Sizing { clock, events, metrics, .. } = self.sizing;
        let tell = |type_, reason, text: String| {
            tracing::info!(namespace = pod.workload.namespace, pod = pod.name, "{text}");
            events.resizing(pod, type_, reason, text);
        };
        if mode != Mode::Apply {
            self.told.insert(pod.workload.clone(), clock.now() + REPEAT);
            metrics.count("dry_run");
            return tell("Normal", "WouldResize", format!("Would change the {resize}"));
        }
        let lowers = resize.lowerings().next().is_some();
        match self.sizing.attempt(pod, resize).await {
            Ok(()) if resize.changes.iter().any(|change| change.cause == Cause::Refused) => {
                metrics.count("taken_back");
                tell(
                    "Warning",
                    "ResizeTakenBack",
                    format!("Changed the {resize}. This pod will not be raised again"),
                );
            }
            Ok(()) => {
                self.paused.retain(|workload, _| !lowers || *workload != pod.workload);
                metrics.count(if lowers { "lowered" } else { "raised" });
                tell("Normal", "Resized", format!("Changed the {resize}"));
            }
            Err(Failure::Outdated) => {}
            Err(Failure::Unmatched(why)) => {
                if self.told.insert(pod.workload.clone(), clock.now() + REPEAT).is_none() {
                    tell("Warning", "SizingPaused", format!("Not lowered, because {why}"));
                }
                self.paused.insert(pod.workload.clone(), (clock.now() + pause, why));
            }
            Err(failure) => {
                let wait = if matches!(failure, Failure::Unanswered(_)) { pause } else { RETRY };
                self.failed.insert(pod.uid.clone(), clock.now() + wait);
                metrics.count("failed");
                tell("Warning", "FailedResize", format!("Not resized: {failure}"));
            }
        }
    }
}

fn sized(sizer: &Sizer) -> [Usage; 2] {
    let mut sums = [Usage::default(); 2];
    for (request, declared) in sizer.cluster.pods().flat_map(Pod::sized) {
        sums[usize::from(request.current > declared)]
            .add(request.resource.amount(request.current.abs_diff(declared) as f64), 1.0);
    }
    sums
}
