//! Sums up the readings of GPUs. They are few, so every replica reads them all, and nothing is stored.

use std::future::ready;

use futures::StreamExt;
use futures::stream::BoxStream;
use plimsoll_load::{Policy, Time};
use plimsoll_protos::v1;
use plimsoll_protos::v1::gpu_service_server::GpuService;
use plimsoll_runtime::Check;
use plimsoll_runtime::bus::{Bus, Delivery, Position, SAMPLES};
use prost::Message;
use tonic::{Request, Response, Result};

use crate::cache::{CacheEntry, WatchCache};
use crate::grpc::Answers;

/// How many GPUs are kept.
const MAX_GPUS: usize = 100_000;

impl CacheEntry for v1::GpuLoad {
    const PAGE: usize = 500;
    const BACKLOG: usize = 16_384;

    fn key(&self) -> String {
        self.latest.as_ref().map(key).unwrap_or_default()
    }

    fn is_forgotten(&self, now: Time, _: &Policy) -> bool {
        self.restore().ok().is_none_or(|(_, load)| load.expires_at < now)
    }
}

fn key(sample: &v1::GpuSample) -> String {
    format!("{}/{}", sample.node, sample.gpu)
}

pub(crate) async fn follow(bus: &Bus, cache: &WatchCache<v1::GpuLoad>, check: Check) {
    let fold = |delivery: Delivery| {
        let (sample, window) =
            (v1::GpuSample::decode(delivery.payload).ok()?, cache.policy.borrow().windows.average);
        let mut load = sample.read(bus.clock().to_ours(delivery.stored_at)).ok()?;
        match cache.get(&key(&sample)).as_ref().and_then(|known| known.restore().ok()) {
            Some((earlier, known)) if earlier.pods == sample.pods => load = known.followed_by(load, window),
            None if cache.len() >= MAX_GPUS => return None,
            // A pod is not to blame for the time before it had the GPU.
            _ => {}
        }
        Some(v1::GpuLoad::new(sample, &load, window))
    };
    let readings = bus.follow(SAMPLES, SAMPLES.gpus(None), Position::default());
    cache
        .follow(
            readings.filter_map(|event| ready(event.filter_map(fold))),
            check,
            "following every GPU's load",
        )
        .await;
}

#[tonic::async_trait]
impl GpuService for Answers<v1::GpuLoad> {
    type WatchGpusStream = BoxStream<'static, Result<v1::WatchGpusResponse>>;

    async fn watch_gpus(&self, _: Request<v1::WatchGpusRequest>) -> Result<Response<Self::WatchGpusStream>> {
        let responses = self.cache()?.watch().map(|batch| {
            let mut response = v1::WatchGpusResponse::default();
            (response.loads, response.forgotten) = (batch.entries, batch.forgotten);
            response.snapshot_complete = batch.snapshot_complete;
            Ok(response)
        });
        Ok(Response::new(responses.boxed()))
    }
}
