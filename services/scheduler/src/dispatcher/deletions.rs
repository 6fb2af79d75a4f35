//! Does for a deletion what the Eviction API does for an eviction: it asks the budget, and spends it.
//!
//! The engine's ledger keeps each plan within its budgets. But a budget can shrink while a plan is carried out,
//! and its controller can take longer to count a deletion than that ledger waits.

use std::num::NonZeroUsize;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use lru::LruCache;
use plimsoll_engine::model::Key;

const BUDGETS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// For each budget, a resourceVersion and the deletions that it cannot have counted, as they came after it.
pub(crate) struct Deletions(LruCache<Key, (Option<String>, i32)>);

impl Default for Deletions {
    fn default() -> Self {
        Self(LruCache::new(BUDGETS))
    }
}

impl Deletions {
    fn uncounted(&self, key: &Key, budget: &PodDisruptionBudget) -> i32 {
        let noted = self.0.peek(key).filter(|(version, _)| *version == budget.metadata.resource_version);
        noted.map_or(0, |(_, deletions)| *deletions)
    }

    pub(super) fn allows(&self, key: &Key, budget: &PodDisruptionBudget) -> bool {
        budget.status.as_ref().is_some_and(|status| {
            status.observed_generation >= budget.metadata.generation
                && status.disruptions_allowed > self.uncounted(key, budget)
        })
    }

    pub(super) fn spend(&mut self, key: &Key, budget: &PodDisruptionBudget) {
        self.0.put(key.clone(), (budget.resource_version(), self.uncounted(key, budget) + 1));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn budget(version: &str, generation: i64, allowed: i32) -> PodDisruptionBudget {
        let metadata = json!({"resourceVersion": version, "generation": generation});
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": allowed});
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    #[test]
    fn a_status_is_spent_once_and_one_that_is_behind_its_spec_allows_nothing() {
        let (mut deletions, key) = (Deletions::default(), Key::new("shop", "db"));
        let mut delete = |budget| {
            let is_allowed = deletions.allows(&key, &budget);
            deletions.spend(&key, &budget);
            is_allowed
        };
        assert_eq!([0; 3].map(|_| delete(budget("7", 1, 2))), [true, true, false]);
        assert_eq!([delete(budget("8", 1, 1)), delete(budget("9", 2, 5))], [true, false]);
    }
}
