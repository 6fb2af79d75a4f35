//! Remembers which objects exist, to tell which went unseen, and which cannot be read.

use std::collections::{BTreeMap, HashSet};

use kube::Resource;
use serde::de::DeserializeOwned;

use super::Event;
use super::decode::Item;
use super::event::Key;
use crate::Check;

/// So many objects that cannot be read are enough to name.
const NAMED: usize = 100;

pub(super) struct Known {
    keys: HashSet<Key>,
    /// During a list: the objects that were known before it, and have not come up yet.
    unconfirmed: HashSet<Key>,
    /// Each with the cause.
    unreadable: BTreeMap<Key, String>,
    watch_check: Check,
    /// It is made when there is first something to say.
    unreadable_check: Option<Check>,
}

impl Known {
    pub(super) fn new(watch_check: Check) -> Self {
        Self {
            keys: HashSet::new(),
            unconfirmed: HashSet::new(),
            unreadable: BTreeMap::new(),
            watch_check,
            unreadable_check: None,
        }
    }

    pub(super) fn begin_list(&mut self) {
        self.unconfirmed.extend(self.keys.drain());
    }

    /// The objects that have gone.
    pub(super) fn end_list(&mut self) -> HashSet<Key> {
        let gone = std::mem::take(&mut self.unconfirmed);
        for key in &gone {
            self.absolve(key);
        }
        gone
    }

    pub(super) fn apply<K: Resource + DeserializeOwned>(&mut self, item: Item<K>) -> Event<K> {
        let key = item.key();
        self.unconfirmed.remove(&key);
        let event = match item {
            Item::Read(object) => {
                self.absolve(&key);
                Event::Applied(object)
            }
            Item::Unreadable { json, cause, .. } => {
                if self.unreadable.len() < NAMED {
                    self.unreadable.insert(key.clone(), cause);
                    self.report();
                }
                Event::Unreadable(key.clone(), json)
            }
        };
        self.keys.insert(key);
        event
    }

    pub(super) fn delete<K>(&mut self, key: Key) -> Event<K> {
        self.absolve(&key);
        self.keys.remove(&key);
        if self.keys.capacity() > 1024 + 8 * self.keys.len() {
            self.keys.shrink_to_fit();
        }
        Event::Deleted(key)
    }

    fn absolve(&mut self, key: &Key) {
        if self.unreadable.remove(key).is_some() {
            self.report();
        }
    }

    fn report(&mut self) {
        let problems = self.unreadable.iter().map(|((namespace, name), cause)| {
            format!("{} ({cause})", format!("{namespace}/{name}").trim_start_matches('/'))
        });
        let check = self.unreadable_check.get_or_insert_with(|| self.watch_check.detail_check("unreadable"));
        check.list("cannot read", problems, "all can be read");
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use serde_json::{Value, json};

    use super::*;
    use crate::Status;
    use crate::watch::decode::page;

    fn list(known: &mut Known, nodes: &[(&str, Value)]) -> Vec<Event<Node>> {
        let items = nodes.iter().map(|(name, spec)| json!({"metadata": {"name": name}, "spec": spec}));
        let text = json!({"metadata": {}, "items": items.collect::<Vec<_>>()}).to_string();
        known.begin_list();
        page(&text).unwrap().items.unwrap().into_iter().map(|item| known.apply(item)).collect()
    }

    #[test]
    fn what_went_during_a_gap_is_reported_as_deleted() {
        let mut known = Known::new(Status::default().optional("nodes"));
        list(&mut known, &[("a", json!({})), ("b", json!({}))]);
        assert!(known.end_list().is_empty());
        // This list is interrupted.
        list(&mut known, &[("b", json!({}))]);
        list(&mut known, &[("a", json!({}))]);
        assert_eq!(known.end_list(), [(String::new(), "b".to_owned())].into());
    }

    #[test]
    fn an_object_that_cannot_be_read_is_named_for_as_long_as_it_lasts_and_spoils_no_other() {
        let status = Status::default();
        let mut known = Known::new(status.required("nodes"));
        let never =
            json!({"taints": [{"key": "k", "effect": "NoExecute", "timeAdded": "9999-12-31T23:59:59Z"}]});
        let events = list(&mut known, &[("a", never), ("b", json!({"taints": 7})), ("c", json!({}))]);
        assert!(matches!(events[..], [Event::Applied(_), Event::Unreadable(..), Event::Applied(_)]));
        let check = || status.checks().into_iter().find(|it| it.name == "nodes/unreadable").unwrap();
        assert!(check().detail.starts_with("cannot read: b (invalid type") && !check().required);
        known.delete::<Node>((String::new(), "b".into()));
        assert!(check().passing);
    }
}
