//! The GPUs that pods hold, and those of them that are idle.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use plimsoll_protos::v1;
use plimsoll_protos::v1::gpu_service_client::GpuServiceClient;
use serde::Serialize;
use tonic::Code;

use crate::services::{AGGREGATOR, Access, unless};
use crate::spell::age;

/// The measured GPUs that some pod holds.
#[derive(Default)]
pub(super) struct Holdings {
    gpus: Vec<Gpu>,
    /// Indexes into those, by `namespace/name`.
    by_pod: HashMap<String, Vec<usize>>,
}

struct Gpu {
    busy: f64,
    idle_for: Option<Duration>,
}

/// Those of several pods. One that they share counts once.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Holding {
    pub(crate) held: usize,
    pub(crate) idle: usize,
    /// The mean share of the time in which they work.
    pub(crate) busy: f64,
    /// For how long all the idle ones are known to have been so.
    pub(crate) idle_seconds: Option<u64>,
}

impl Holdings {
    pub(super) async fn fetch(access: &Access) -> Result<Self> {
        let (mut client, mut holdings) =
            (GpuServiceClient::new(access.connect(AGGREGATOR).await?), Self::default());
        let watch =
            async { unless(Code::Unimplemented, client.watch_gpus(v1::WatchGpusRequest::default()).await) };
        if let Some(stream) = access.call(AGGREGATOR, watch).await? {
            let take = |page: v1::WatchGpusResponse| {
                page.loads.iter().for_each(|message| holdings.add(message));
                page.snapshot_complete
            };
            access.read(AGGREGATOR, stream, take).await?;
        }
        Ok(holdings)
    }

    fn add(&mut self, message: &v1::GpuLoad) {
        let Ok((latest, load)) = message.restore() else { return };
        for pod in &latest.pods {
            self.by_pod.entry(pod.clone()).or_default().push(self.gpus.len());
        }
        self.gpus.push(Gpu {
            busy: load.busy.get(),
            idle_for: load.idle_for(Duration::ZERO).filter(|_| message.idle),
        });
    }

    /// `None` if these pods hold none.
    pub(super) fn of<'a>(
        &self,
        pods: impl Iterator<Item = &'a plimsoll_load::sizing::Pod>,
    ) -> Option<Holding> {
        let own = pods.filter_map(|pod| self.by_pod.get(&format!("{}/{}", pod.workload.namespace, pod.name)));
        let mut own: Vec<_> = own.flatten().collect();
        own.sort_unstable();
        own.dedup();
        let gpus = || own.iter().map(|index| &self.gpus[**index]);
        (!own.is_empty()).then(|| Holding {
            held: own.len(),
            idle: gpus().filter(|gpu| gpu.idle_for.is_some()).count(),
            busy: gpus().map(|gpu| gpu.busy).sum::<f64>() / own.len() as f64,
            idle_seconds: gpus().filter_map(|gpu| gpu.idle_for).min().map(|time| time.as_secs()),
        })
    }
}

impl Holding {
    pub(super) fn idle_for(&self) -> String {
        self.idle_seconds.map_or_else(|| "-".into(), |seconds| age(Duration::from_secs(seconds)))
    }
}
