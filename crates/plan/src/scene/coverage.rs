//! Whether a history is of its cluster, and how much of that it covers.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::inventory::Inventory;
use super::period::Period;
use super::succession::{self, Records};
use super::tenant::{Origin, Role, Tenant, Tie};
use crate::snapshot::{History, PodUse};
use crate::{Error, Question, Snapshot};

pub(crate) struct Coverage {
    /// How many of the running pods have a history: their own, or that of a pod whose place they may have taken.
    pub(crate) found: usize,
    pub(crate) running: usize,
}

/// Whether a snapshot's history is of its cluster, and enough for a plan.
pub(crate) fn inspect(snapshot: &Snapshot) -> Result<Period, Error> {
    let (question, history) = (Question::default(), &snapshot.history);
    Coverage::of(&Inventory::read(snapshot, &question)?, history, &succession::records(history))?;
    Period::of(history)
}

impl Coverage {
    pub(super) fn of(inventory: &Inventory, history: &History, records: &Records) -> Result<Self, Error> {
        let is_measurable =
            |it: &&Tenant| it.origin == Origin::Running && it.role != Role::Stays(Tie::NodeLeftOut);
        let tenants: Vec<_> = inventory.tenants.iter().filter(is_measurable).collect();
        let running = tenants.len();
        if running == 0 {
            return Err(Error::Empty("running pods"));
        }
        let names: FxHashSet<_> =
            history.pods.iter().map(|pod| (pod.namespace.as_str(), pod.name.as_str())).collect();
        let found =
            tenants.iter().filter(|it| names.contains(&(&it.pod.key.namespace, &it.pod.key.name))).count();
        let is_ours = |node: &String| inventory.indexes.contains_key(node.as_str());
        let mut stays = history.pods.iter().flat_map(|pod| &pod.stays).peekable();
        // Two clusters may run pods of the same names, but hardly on nodes of the same names.
        let is_other = match stays.peek() {
            Some(_) => !stays.any(|stay| is_ours(&stay.node)),
            None => !history.nodes.iter().any(|node| is_ours(&node.name)) && 2 * found < running,
        };
        if is_other {
            return Err(Error::OtherCluster { found, running });
        }
        let mut replicas = BTreeMap::<_, usize>::new();
        for tenant in &tenants {
            *replicas.entry(Some(tenant.workload().clone())).or_default() += 1;
        }
        let found = replicas
            .iter()
            .filter_map(|(workload, count)| Some(most_at_once(records.get(workload)?).min(*count)))
            .sum();
        if 2 * found < running { Err(Error::Partial { found, running }) } else { Ok(Self { found, running }) }
    }
}

fn most_at_once(pods: &[&PodUse]) -> usize {
    let mut changes: Vec<_> =
        pods.iter().map(|pod| pod.span()).flat_map(|span| [(span.start, 1), (span.end, -1)]).collect();
    changes.sort_unstable();
    let counts = changes.into_iter().scan(0_usize, |count, (_, change)| {
        *count = count.saturating_add_signed(change);
        Some(*count)
    });
    counts.max().unwrap_or(0)
}
