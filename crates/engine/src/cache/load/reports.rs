//! What has been heard of one node's load, and how far it can still be believed.

use std::borrow::Cow;
use std::time::Duration;

use plimsoll_load::policy::Preset;
use plimsoll_load::{NodeLoad, Policy, Time};

/// How long streamed figures outlast their expiry, so that a restart of an aggregator releases no pod.
const GRACE: Duration = Duration::from_secs(30);
/// Figures that were sampled further ahead than this are from before a clock was set back.
const MAX_AHEAD: Duration = Duration::from_mins(1);

/// How good load data is, from worst to best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoadData {
    /// There is none that is fresh.
    #[default]
    None,
    /// It is from annotations, or is the last that was streamed.
    Annotations,
    /// It is being streamed.
    Live,
}

impl LoadData {
    /// The name in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Annotations => "annotations",
            Self::Live => "live",
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Reports {
    pub(super) streamed: Option<Box<NodeLoad>>,
    pub(super) annotated: Option<Box<NodeLoad>>,
    pub(super) watts: Option<f64>,
}

impl Reports {
    fn streamed(&self, policy: &Policy, now: Time) -> Option<&NodeLoad> {
        self.streamed.as_deref().filter(|load| policy.preset == Preset::Adaptive && is_usable(load, now))
    }

    fn annotated(&self, now: Time) -> Option<&NodeLoad> {
        self.annotated.as_deref().filter(|load| is_usable(load, now))
    }

    pub(super) fn grade(&self, policy: &Policy, now: Time) -> LoadData {
        let streamed = self.streamed(policy, now);
        let is_in_grace =
            |load: &NodeLoad| now <= (load.expires_at + GRACE).min(load.sampled_at + policy.stale_after);
        if streamed.is_some_and(|load| now <= load.expires_at) {
            LoadData::Live
        } else if streamed.is_some_and(is_in_grace)
            || self.annotated(now).is_some_and(|load| now <= load.expires_at)
        {
            LoadData::Annotations
        } else {
            LoadData::None
        }
    }

    /// The best figures there are. Stale ones are remembered for as long again as they were good.
    pub(super) fn latest(&self, policy: &Policy, now: Time) -> Option<Cow<'_, NodeLoad>> {
        let streamed = self.streamed(policy, now);
        if let Some(live) = streamed.filter(|load| now <= load.expires_at) {
            return Some(Cow::Borrowed(live));
        }
        let mut load =
            self.annotated(now).into_iter().chain(streamed).max_by_key(|load| load.sampled_at)?.clone();
        for signal in plimsoll_load::Signal::ALL {
            load.signals[signal].iter_mut().for_each(|figures| figures.now = None);
        }
        (now.since(load.sampled_at) <= policy.stale_after * 2).then_some(Cow::Owned(load))
    }
}

fn is_usable(load: &NodeLoad, now: Time) -> bool {
    !load.signals.is_empty() && load.sampled_at <= now + MAX_AHEAD
}
