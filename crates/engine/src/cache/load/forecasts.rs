//! Each workload's forecast, and their sum on each node.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::{Forecast, Horizon, NodeForecast};
use plimsoll_load::profile::Workload;
use rustc_hash::FxHashMap;

use crate::cache::{Column, NodeId, trim};
use crate::model::Pod;

/// How long a sum stands while its node keeps its pods. In that time a Job comes nearer to its end.
const SUM_LASTS: Duration = Duration::from_mins(2);
/// The time over which a node's use outside its pods is averaged. Pods are read at other moments than their node, so
/// one difference says little.
const OUTSIDE_SETTLES: Duration = Duration::from_mins(15);

#[derive(Debug, Default)]
pub(super) struct Sum {
    forecast: Box<NodeForecast>,
    /// When it was begun, and after how many changes of the forecasts.
    begun: (Time, u64),
    /// Each of the node's pods, and whether it has a forecast.
    pods: Vec<(Arc<Pod>, bool)>,
    /// What all those pods use at present, in millicores and bytes.
    counted: Usage,
    /// What is typical of the ones that have no forecast.
    flat: Usage,
    /// The fraction of the node that is used outside any pod, as of some time.
    outside: Option<(Usage, Time)>,
}

impl Sum {
    /// Notes what the node's pod of this index uses.
    pub(super) fn take_reading(&mut self, index: usize, counted: Usage, typical: Usage) {
        self.counted.add(counted, 1.0);
        if !self.pods[index].1 {
            self.flat.add(typical, 1.0);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Forecasts {
    workloads: FxHashMap<Workload, Box<Forecast>>,
    /// How many times one has come or gone.
    changes: u64,
    sums: Column<Sum>,
    pub(crate) horizon: Horizon,
    swept_at: Time,
}

impl Forecasts {
    pub(super) fn is_empty(&self) -> bool {
        self.workloads.is_empty()
    }

    pub(super) fn set(&mut self, workload: Workload, forecast: Option<Box<Forecast>>) {
        let count = self.workloads.len();
        match forecast {
            Some(forecast) => self.workloads.insert(workload, forecast),
            None => self.workloads.remove(&workload),
        };
        // One hour's forecast differs little from the last, so sums can wait for it.
        self.changes += u64::from(self.workloads.len() != count);
    }

    /// Also forgets the forecasts that no aggregator is there to withdraw.
    pub(super) fn advance(&mut self, now: Time) {
        self.horizon = Horizon::at(now);
        if !(self.swept_at..self.swept_at + SUM_LASTS).contains(&now) {
            let renewal = Duration::from_hours(1);
            self.workloads
                .retain(|workload, forecast| !workload.is_forgotten(forecast.made_at() + renewal, now));
            trim(&mut self.workloads);
            self.swept_at = now;
        }
    }

    pub(super) fn of_pod(&self, pod: &Pod) -> Option<&Forecast> {
        self.workloads.get(&pod.workload()).map(AsRef::as_ref)
    }

    pub(crate) fn of_node(&self, node: NodeId) -> &NodeForecast {
        &self.sums.get(node).forecast
    }

    /// Brings a node's sum up to date, but for its readings. Mostly its pods are the same, or have been joined by one.
    pub(super) fn sum(&mut self, pods: &[Arc<Pod>], node: NodeId, now: Time) -> &mut Sum {
        let sum = self.sums.get_mut(node);
        let (at, changes) = sum.begun;
        let stands = changes == self.changes
            && (at..at + SUM_LASTS).contains(&now)
            && sum.pods.len() <= pods.len()
            && sum.pods.iter().zip(pods).all(|((old, _), new)| Arc::ptr_eq(old, new) || old.uid == new.uid);
        if !stands {
            (*sum.forecast, sum.begun) = (NodeForecast::default(), (now, self.changes));
            sum.pods.clear();
        }
        for pod in &pods[sum.pods.len()..] {
            let forecast = self.workloads.get(&pod.workload());
            sum.pods.push((pod.clone(), forecast.is_some()));
            if let Some(forecast) = forecast {
                let age = pod.life.started_at.map(|started_at| now.since(started_at));
                sum.forecast.add(forecast, forecast.remaining(age.unwrap_or_default()), &self.horizon);
            }
        }
        (sum.counted, sum.flat) = Default::default();
        sum
    }

    /// For a node whose earlier figures say nothing of its next.
    pub(super) fn forget(&mut self, node: NodeId) {
        *self.sums.get_mut(node) = Sum::default();
    }

    /// Ties a node's sum to the fractions of it that are in use.
    pub(super) fn anchor(&mut self, node: NodeId, capacity: Usage, present: Usage, now: Time) {
        let (sum, mut rest) = (self.sums.get_mut(node), present);
        rest.add(sum.counted.of(capacity), -1.0);
        if let Some((mut earlier, at)) = sum.outside {
            earlier.add(rest, -1.0);
            rest.add(earlier, (-now.since(at).div_duration_f64(OUTSIDE_SETTLES)).exp());
        }
        sum.outside = Some((rest, now));
        rest.add(sum.flat.of(capacity), 1.0);
        sum.forecast.anchor(capacity, present, rest, &self.horizon);
    }
}
