//! Finds the pods that must stay for their constraints' sake, and the nodes that are kept for them.

use plimsoll_engine::model::AffinityTerm;
use rustc_hash::FxHashSet;

use super::catalogue::Catalogue;
use super::host::{Host, Standing};
use super::tenant::{Role, Tenant, Tie};

pub(super) fn settle(tenants: &mut [Tenant], hosts: &mut [Host], catalogue: &mut Catalogue) {
    for tenant in tenants.iter_mut().filter(|tenant| tenant.role != Role::Daemon) {
        let standing = tenant.home.map(|home| hosts[home].standing);
        if standing == Some(Standing::Outside) {
            tenant.role = Role::Stays(Tie::NodeLeftOut);
            continue;
        }
        if standing == Some(Standing::Removed) && matches!(tenant.role, Role::Stays(tie) if tie.gives_way()) {
            tenant.role = Role::Moves;
        }
        catalogue.introduce(&tenant.pod, &tenant.extras);
        let choices = catalogue.choices(&tenant.pod);
        tenant.choices = choices.len();
        let has_only_home = tenant
            .home
            .is_some_and(|home| hosts[home].is_available() && choices.iter().all(|it| *it == home));
        if tenant.role == Role::Moves && has_only_home {
            tenant.role = Role::Stays(Tie::OnlyNode);
        }
    }
    let is_at_home =
        |tenant: &Tenant| tenant.home.is_some_and(|home| hosts[home].standing != Standing::Removed);
    loop {
        let staying = tenants.iter().filter(|tenant| tenant.role != Role::Moves && is_at_home(tenant));
        let terms = Neighbours::of(staying);
        let needed: Vec<_> = (0..tenants.len())
            .filter(|it| {
                tenants[*it].role == Role::Moves && is_at_home(&tenants[*it]) && terms.include(&tenants[*it])
            })
            .collect();
        if needed.is_empty() {
            break;
        }
        for index in needed {
            tenants[index].role = Role::Stays(Tie::Neighbour);
        }
    }
    for home in tenants.iter().filter(|tenant| matches!(tenant.role, Role::Stays(_))).filter_map(|it| it.home)
    {
        hosts[home].hold("a pod stays on it");
    }
}

/// The pods that some others must be near.
pub(crate) struct Neighbours(FxHashSet<AffinityTerm>);

impl Neighbours {
    pub(crate) fn of<'a>(tenants: impl Iterator<Item = &'a Tenant>) -> Self {
        Self(tenants.flat_map(|tenant| tenant.pod.affinity.required.iter().cloned()).collect())
    }

    /// A term that selects namespaces by their labels is taken to select all.
    pub(crate) fn include(&self, Tenant { pod, .. }: &Tenant) -> bool {
        self.0.iter().any(|term| {
            (term.namespace_selector.is_some() || term.namespaces.contains(&pod.key.namespace))
                && term.selector.matches(&pod.labels)
        })
    }
}
