//! What is expected of one pod's coming day.

use std::borrow::Cow;
use std::time::Duration;

use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::{Forecast, Method, Peak};

use super::LoadCache;
use crate::cache::NodeId;
use crate::model::Pod;

/// What a decision expects of the coming day.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Expected {
    /// The method that has predicted the pod's CPU. `None` if its estimate has stood in for a forecast.
    pub method: Option<Method>,
    /// The most that the pod will use, in millicores and bytes.
    pub pod_peak: Usage,
    /// How long it will run, if it is a Job's.
    pub run: Option<Duration>,
    /// The peaks of the chosen node's CPU and memory, with the pod.
    pub node_peaks: [Peak; 2],
}

impl LoadCache {
    /// The pod's forecast, or else its estimate for the whole day. `None` while forecasts play no part.
    pub(crate) fn forecast(&self, pod: &Pod) -> Option<Cow<'_, Forecast>> {
        self.is_forecasting.then(|| match self.forecasts.of_pod(pod) {
            Some(forecast) => Cow::Borrowed(forecast),
            None => Cow::Owned(Forecast::flat(self.profiles.expect(pod).estimate.usage)),
        })
    }

    /// What is expected of the pod on this node.
    pub(crate) fn expected(&self, pod: &Pod, node: NodeId) -> Option<Expected> {
        let (forecast, horizon) = (self.forecast(pod)?, &self.forecasts.horizon);
        let (mut with_pod, run) = (self.forecasts.of_node(node).clone(), forecast.remaining(Duration::ZERO));
        with_pod.add(&forecast, run, horizon);
        Some(Expected {
            method: forecast.method(),
            pod_peak: forecast.peak(),
            run,
            node_peaks: with_pod.peaks(horizon),
        })
    }
}
