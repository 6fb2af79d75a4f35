//! The sizer, and the watches that keep it told.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Node, Pod, ResourceQuota};
use kube::{Api, Client};
use plimsoll_engine::model::Key;
use plimsoll_kube::sizing::{Fact, VerticalPodAutoscaler};
use plimsoll_kube::{Slim, convert};
use plimsoll_load::sizing::Sizer;
use plimsoll_runtime::watch::{Event, Watch};
use plimsoll_runtime::{Check, Status};
use tokio::sync::{Mutex, OwnedMutexGuard};

const KINDS: usize = 7;

#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) sizer: Sizer,
    /// The kinds whose watches are up to date. Without any one, a size might do harm.
    current: BTreeSet<String>,
    pub(super) is_surveyed: bool,
    /// When a new pod was last seen to reach a webhook of ours.
    pub(super) webhook_seen_at: Option<Instant>,
}

impl Facts {
    pub(super) fn is_current(&self) -> bool {
        self.current.len() == KINDS
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.is_current() && self.is_surveyed
    }

    pub(crate) fn note_webhook(&mut self) {
        self.webhook_seen_at = Some(Instant::now());
    }
}

/// A survey holds the lock for long, so it is one that tasks can wait for.
#[derive(Clone, Default)]
pub(crate) struct SharedFacts(Arc<Mutex<Facts>>);

impl SharedFacts {
    pub(crate) async fn lock(&self) -> OwnedMutexGuard<Facts> {
        self.0.clone().lock_owned().await
    }

    /// The watches' checks, and a future that runs them for ever.
    pub(super) fn watch(
        &self,
        client: &Client,
        status: &Status,
    ) -> (Vec<Check>, impl Future<Output = Vec<()>> + use<>) {
        let watches: [_; KINDS] = [
            self.follow::<Pod>(client, status),
            self.follow::<Slim<Node>>(client, status),
            self.follow::<Namespace>(client, status),
            self.follow::<HorizontalPodAutoscaler>(client, status),
            self.follow::<VerticalPodAutoscaler>(client, status),
            self.follow::<LimitRange>(client, status),
            self.follow::<ResourceQuota>(client, status),
        ];
        let (checks, futures): (_, Vec<_>) = watches.into_iter().unzip();
        (checks, join_all(futures))
    }

    fn follow<K: Fact>(&self, client: &Client, status: &Status) -> (Check, BoxFuture<'static, ()>) {
        let (facts, kind) = (self.clone(), K::plural(&()).into_owned());
        let check = status.optional(&format!("sizing/{kind}"));
        let events = Watch::new(Api::<K>::all(client.clone()), check.clone()).optional().events();
        let follow = async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                let Facts { sizer: Sizer { cluster, .. }, current, .. } = &mut *facts.lock().await;
                match event {
                    Event::Applied(object) => K::tell(cluster, &convert::key(object.meta()), Some(&object)),
                    Event::Deleted((namespace, name)) | Event::Unreadable((namespace, name), _) => {
                        K::tell(cluster, &Key::new(namespace, name), None)
                    }
                    Event::Behind => drop(current.remove(&kind)),
                    Event::Listed(_) | Event::Resumed | Event::Absent => drop(current.insert(kind.clone())),
                    _ => {}
                }
            }
        };
        (check, follow.boxed())
    }
}
