//! What a reader must know before trusting a plan.

use std::collections::BTreeSet;

use plimsoll_engine::model::ZONE;

use super::spell::{agree, count, minute, percent, span};
use crate::error::some;
use crate::placing::{Arrangement, Requests};
use crate::scene::{Host, Origin, Period, Role, Scene, Standing, Tenant, Tie, inspect};
use crate::{Error, Snapshot};

/// A share that is worth a word.
const NOTABLE: f64 = 0.05;

impl Snapshot {
    /// Sees that its history is of its cluster, and enough for a plan. Returns what it lacks, in sentences.
    pub fn check(&self) -> Result<Vec<String>, Error> {
        Ok([gaps(&inspect(self)?), unseen(self)].into_iter().flatten().collect())
    }
}

pub(super) fn cautions(snapshot: &Snapshot, scene: &Scene, arrangements: [&Arrangement; 2]) -> Vec<String> {
    let all = [
        gaps(&scene.period),
        short_history(scene),
        unseen(snapshot),
        unmeasured_pods(scene),
        unmeasured_nodes(scene),
        lost_nodes(scene),
        few_replicas(scene),
        gone(scene),
        passing(scene),
        spares(scene, arrangements),
        retreats(arrangements),
        lost_domains(scene),
    ];
    all.into_iter().flatten().collect()
}

fn workloads<'a>(tenants: impl Iterator<Item = &'a Tenant>) -> String {
    some(tenants.map(|tenant| tenant.workload().to_string()).collect::<BTreeSet<_>>())
}

fn unseen(Snapshot { unseen, .. }: &Snapshot) -> Option<String> {
    (!unseen.is_empty())
        .then(|| format!("You may not list {}, so the plan cannot take them into account.", some(unseen)))
}

fn gaps(period: &Period) -> Option<String> {
    // The last step or two may not have been scraped yet.
    let longest = period
        .gaps()
        .max_by_key(ExactSizeIterator::len)
        .filter(|_| period.timeline.steps() - period.len() > 2)?;
    let [from, until] = [longest.start, longest.end].map(|step| minute(period.timeline.start_of(step)));
    let which = match period.gaps().count() {
        1 => "The gap".into(),
        gaps => format!("The longest of {gaps} gaps"),
    };
    let asked = span(period.hours(period.timeline.steps()));
    let verb = if asked.ends_with('s') { "were" } else { "was" };
    Some(format!(
        "The history covers only {} of the {asked} that {verb} asked for, and every figure is for that time. {which} is from {from} to {until} UTC.",
        span(period.hours(period.len())),
    ))
}

fn short_history(Scene { period, .. }: &Scene) -> Option<String> {
    (!period.knows_a_day()).then(|| {
        "The plan has had less than a day to learn from, so it does not know the daily peak, and removes no node of its own accord.".into()
    })
}

fn unmeasured_pods(scene: &Scene) -> Option<String> {
    let pods = scene.tenants.iter().filter(|it| !it.is_measured && it.role != Role::Stays(Tie::NodeLeftOut));
    let number = Some(pods.clone().count()).filter(|number| *number > 0)?;
    Some(format!(
        "For want of a history, the requests of {} stand for {} use: {}.",
        count(number, "pod"),
        agree(number, "its", "their"),
        workloads(pods)
    ))
}

fn unmeasured_nodes(scene: &Scene) -> Option<String> {
    let nodes = scene.measured.nodes.iter().filter(|node| node.unmeasured > NOTABLE);
    let nodes =
        nodes.filter(|node| node.host.is_some_and(|host| scene.hosts[host].standing != Standing::Outside));
    let number = Some(nodes.clone().count()).filter(|number| *number > 0)?;
    let astray = if scene.measured.knows_places() {
        ""
    } else {
        " The series of earlier pods name no node, so those are left out too."
    };
    Some(format!(
        "Neither node-exporter nor cAdvisor has figures of the whole machine for {} ({}), for some or all of the time. The sum of the pods that were measured stands in, so today may have been hotter than it shows.{astray}",
        count(number, "node"),
        some(nodes.map(|node| &node.name)),
    ))
}

fn lost_nodes(Scene { measured, question, .. }: &Scene) -> Option<String> {
    (!measured.lost.is_empty() && question.pool.is_none()).then(|| {
        format!("Today leaves out the heat of {}, which the cluster no longer has and the history has no figures of.", count(measured.lost.len(), "node"))
    })
}

fn few_replicas(Scene { coverage, tenants, .. }: &Scene) -> Option<String> {
    let unmeasured = tenants.iter().filter(|it| it.origin == Origin::Running && !it.is_measured).count();
    let lacking = coverage.running.saturating_sub(coverage.found + unmeasured);
    (lacking as f64 > NOTABLE * coverage.running as f64).then(|| {
        format!("Workloads now have {} more than the history has ever seen at once. {} taken to use what the other replicas have.", count(lacking, "pod"), agree(lacking, "It is", "Those are"))
    })
}

fn passing(scene: &Scene) -> Option<String> {
    let capacities = scene.capacities(&scene.hosts.iter().map(Host::is_available).collect::<Vec<_>>());
    let peaks = scene.pools.iter().zip(capacities).map(|(pool, capacity)| {
        let peak = pool.passing.high(0..scene.period.len(), 0.0).of(capacity);
        (peak.cpu.max(peak.memory), &pool.name)
    });
    let (peak, pool) = peaks.filter(|(peak, _)| *peak > NOTABLE).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!(
        "Short-lived pods have used up to {} of the pool {pool}. The plan spreads that evenly over the pool's nodes, so single nodes may be hotter than it shows.",
        percent(peak)
    ))
}

fn gone(Scene { gone, .. }: &Scene) -> Option<String> {
    (gone.share > NOTABLE).then(|| {
        format!(
            "{} of the CPU that pods have used was used by earlier pods whose names match no workload that runs now. The plan takes them to be gone: {}.",
            percent(gone.share),
            some(&gone.names)
        )
    })
}

fn spares(scene: &Scene, [placed, sized]: [&Arrangement; 2]) -> Option<String> {
    let spares = scene.tenants.iter().filter(|it| it.origin == Origin::Spare && it.role == Role::Moves);
    let number = Some(spares.clone().count()).filter(|number| *number > 0)?;
    let lacking = [placed, sized].map(|it| it.homeless_spares(scene).count());
    let lacking = match lacking {
        [0, 0] => String::new(),
        [placed, sized] => format!(
            " There is none for {} as placed, and {sized} as sized, so the peak needs more nodes.",
            count(placed, "replica")
        ),
    };
    Some(format!(
        "Room is kept for {} more than run now, since these workloads have had that many within a week: {}.{lacking}",
        count(number, "replica"),
        workloads(spares),
    ))
}

fn retreats([placed, sized]: [&Arrangement; 2]) -> Option<String> {
    let raises = (sized.requests == Requests::Lowered).then(|| {
        "The nodes have no room for the requests that sizing would raise, so the plan only lowers.".to_owned()
    });
    let pinned = Some(placed.pinned.max(sized.pinned)).filter(|pinned| *pinned > 0).map(|pinned| {
        format!(
            "Not every pod finds a place when all are placed anew, so the plan does not move {}.",
            count(pinned, "pod")
        )
    });
    [raises, pinned].into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
}

fn lost_domains(scene: &Scene) -> Option<String> {
    let is_held_up = |tenant: &&Tenant| {
        tenant.pod.spread.iter().any(|it| it.is_required && it.topology_key == ZONE && !it.honors_taints)
    };
    let pods = scene.tenants.iter().filter(is_held_up).filter(|_| !scene.question.lost_zones.is_empty());
    pods.clone().next()?;
    Some(format!(
        "The plan takes the lost Nodes to have been deleted. Until they are, their zone still counts for a required spread, and replacements for these would wait: {}.",
        workloads(pods)
    ))
}
