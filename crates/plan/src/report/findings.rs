//! The workloads behind the saving and the heat, and what has been left alone.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Workload;
use serde::Serialize;

use super::outcome::{Amount, Outcome};
use super::spell::rounded;
use crate::placing::Arrangement;
use crate::scene::{Origin, Role, Scene, Standing, Tie};

/// A workload that accounts for fewer nodes or hours is not listed.
const LEAST: f64 = 0.005;
/// The workloads that are named for the saving are the fewest that make this share of it.
const MOST: f64 = 0.5;

/// A workload. Its amounts are those of all its pods together.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Share {
    pub(super) namespace: String,
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) pods: usize,
    pub(super) requested: Amount,
    /// On average.
    pub(super) used: Amount,
    pub(super) sized: Amount,
    pub(super) nodes_saved: f64,
    pub(super) hot_node_hours: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LeftAlone {
    pub(super) what: Left,
    pub(super) reason: String,
    /// Of workloads, or of nodes.
    pub(super) names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Left {
    Requests,
    Place,
    Node,
}

/// The workloads that save nodes, and those that have made heat. In each list, those that do so most come first.
pub(super) fn shares(
    scene: &Scene,
    arrangement: &Arrangement,
    [placed, sized]: [&Outcome; 2],
) -> [Vec<Share>; 2] {
    let mut sums = BTreeMap::<&Workload, (usize, [Usage; 3])>::new();
    for (tenant, pod) in scene.tenants.iter().zip(&arrangement.pods) {
        if tenant.origin == Origin::Running && tenant.role != Role::Stays(Tie::NodeLeftOut) {
            let (pods, sums) = sums.entry(tenant.workload()).or_default();
            let amounts =
                [tenant.pod.requests.usage(), tenant.track.mean(0..scene.period.len()), pod.requests.usage()];
            sums.iter_mut().zip(amounts).for_each(|(sum, amount)| sum.add(amount, 1.0));
            *pods += 1;
        }
    }
    scene.heat.keys().for_each(|workload| _ = sums.entry(workload).or_default());
    let mut shares: Vec<_> = sums
        .into_iter()
        .map(|(workload, (pods, sums))| {
            let ([requested, used, sized], Workload { namespace, kind, name }) =
                (sums.map(Amount::from), workload.clone());
            let hot_node_hours = rounded(scene.heat.get(workload).copied().unwrap_or(0.0));
            Share { namespace, kind, name, pods, requested, used, sized, nodes_saved: 0.0, hot_node_hours }
        })
        .collect();

    // The nodes that sizing saves are divided by what each workload gives back of the resource that filled them.
    let fullness = [0, 1].map(|it| placed.requested.pair()[it] / placed.allocatable.pair()[it]);
    let given = |it: &Share| {
        let resource = usize::from(fullness[1] > fullness[0]);
        (it.requested.pair()[resource] - it.sized.pair()[resource]).max(0.0)
    };
    let (all, saved) =
        (shares.iter().map(given).sum::<f64>().max(1.0), placed.nodes.saturating_sub(sized.nodes) as f64);
    for share in &mut shares {
        share.nodes_saved = rounded(saved * given(share) / all);
    }
    let figures: [fn(&Share) -> f64; 2] = [|it| it.nodes_saved, |it| it.hot_node_hours];
    figures.map(|figure| {
        shares.sort_by(|a, b| figure(b).total_cmp(&figure(a)));
        shares.iter().filter(|it| figure(it) >= LEAST).cloned().collect()
    })
}

/// How many of the first savers are worth naming, and the nodes that they save.
pub(super) fn main_savers(savers: &[Share], saved: usize) -> (usize, f64) {
    let sums = savers.iter().scan(0.0, |sum, share| {
        (*sum < MOST * saved as f64).then(|| {
            *sum += share.nodes_saved;
            *sum
        })
    });
    (1..).zip(sums).last().unwrap_or_default()
}

pub(super) fn left_alone(scene: &Scene) -> Vec<LeftAlone> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    let mut note =
        |what, reason: String, name: String| groups.entry((what, reason)).or_default().insert(name);
    for tenant in scene.tenants.iter().filter(|it| it.origin == Origin::Running) {
        if tenant.home.is_some_and(|home| scene.hosts[home].standing == Standing::Outside) {
            continue;
        }
        if let Some(reason) = &tenant.unsized_for {
            note(Left::Requests, reason.clone(), tenant.workload().to_string());
        }
        if let Role::Stays(tie) = tenant.role {
            note(Left::Place, tie.to_string(), tenant.workload().to_string());
        }
    }
    for host in scene.hosts.iter().filter(|_| scene.may_shrink()) {
        if let Standing::Held(reason) = host.standing {
            note(Left::Node, reason.into(), host.node.name.to_string());
        }
    }
    groups
        .into_iter()
        .map(|((what, reason), names)| LeftAlone { what, reason, names: Vec::from_iter(names) })
        .collect()
}
