//! `LoadService`, `ProfileService`, `ContainerService` and `HistoryService`.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use plimsoll_load::sizing::Rules;
use plimsoll_protos::v1;
use plimsoll_protos::v1::container_service_server::ContainerService;
use plimsoll_protos::v1::history_service_server::HistoryService;
use plimsoll_protos::v1::load_service_server::LoadService;
use plimsoll_protos::v1::profile_service_server::ProfileService;
use tonic::{Request, Response, Result, Status};

use crate::cache::{CacheEntry, Profiled, WatchCache};

pub(crate) struct Answers<T>(pub(crate) Arc<WatchCache<T>>);

impl<T: CacheEntry> Answers<T> {
    pub(crate) fn cache(&self) -> Result<Arc<WatchCache<T>>> {
        let cache = self.0.is_complete().then(|| self.0.clone());
        cache.ok_or_else(|| Status::unavailable("the aggregator has not yet read what NATS holds"))
    }
}

#[tonic::async_trait]
impl LoadService for Answers<v1::NodeLoad> {
    type WatchLoadStream = BoxStream<'static, Result<v1::WatchLoadResponse>>;

    async fn get_load(&self, request: Request<v1::GetLoadRequest>) -> Result<Response<v1::GetLoadResponse>> {
        let node = request.into_inner().node;
        let load = self
            .cache()?
            .get(&node)
            .ok_or_else(|| Status::not_found(format!("no load is known of {node:?}")))?;
        Ok(Response::new(v1::GetLoadResponse { load: Some(load) }))
    }

    async fn list_load(
        &self,
        request: Request<v1::ListLoadRequest>,
    ) -> Result<Response<v1::ListLoadResponse>> {
        let (request, most) = (request.into_inner(), v1::NodeLoad::PAGE);
        let size = if request.page_size == 0 { most } else { most.min(request.page_size as usize) };
        let mut loads = self.cache()?.page(&request.page_token, size + 1);
        let next_page_token = if loads.len() > size { loads[size - 1].node.clone() } else { String::new() };
        loads.truncate(size);
        Ok(Response::new(v1::ListLoadResponse { loads, next_page_token }))
    }

    async fn watch_load(&self, _: Request<v1::WatchLoadRequest>) -> Result<Response<Self::WatchLoadStream>> {
        let responses = self.cache()?.watch().map(|batch| v1::WatchLoadResponse {
            loads: batch.entries,
            forgotten: batch.forgotten.into_iter().map(|load| load.node).collect(),
            snapshot_complete: batch.snapshot_complete,
        });
        Ok(Response::new(responses.map(Ok).boxed()))
    }
}

#[tonic::async_trait]
impl ProfileService for Answers<Profiled> {
    type WatchProfilesStream = BoxStream<'static, Result<v1::WatchProfilesResponse>>;

    async fn watch_profiles(
        &self,
        _: Request<v1::WatchProfilesRequest>,
    ) -> Result<Response<Self::WatchProfilesStream>> {
        let responses = self.cache()?.watch().map(|batch| v1::WatchProfilesResponse {
            profiles: batch.entries.into_iter().map(|entry| entry.pods).collect(),
            forgotten: batch.forgotten.into_iter().filter_map(|entry| entry.pods.workload).collect(),
            snapshot_complete: batch.snapshot_complete,
        });
        Ok(Response::new(responses.map(Ok).boxed()))
    }
}

#[tonic::async_trait]
impl ContainerService for Answers<Profiled> {
    type WatchContainersStream = BoxStream<'static, Result<v1::WatchContainersResponse>>;

    async fn watch_containers(
        &self,
        _: Request<v1::WatchContainersRequest>,
    ) -> Result<Response<Self::WatchContainersStream>> {
        let policy = self.0.policy.clone();
        let named = |Profiled { pods, containers }| {
            let mut containers = Arc::unwrap_or_clone(containers);
            containers.workload = pods.workload;
            containers
        };
        let responses = self.cache()?.watch().map(move |batch| {
            let mut response = v1::WatchContainersResponse::default();
            response.workloads = batch.entries.into_iter().map(named).collect();
            response.forgotten =
                batch.forgotten.into_iter().filter_map(|entry| entry.pods.workload).collect();
            response.snapshot_complete = batch.snapshot_complete;
            response.rules =
                batch.snapshot_complete.then(|| v1::SizingRules::new(&Rules::of(&policy.borrow())));
            Ok(response)
        });
        Ok(Response::new(responses.boxed()))
    }
}

#[tonic::async_trait]
impl HistoryService for Answers<v1::History> {
    type WatchHistoriesStream = BoxStream<'static, Result<v1::WatchHistoriesResponse>>;

    async fn watch_histories(
        &self,
        _: Request<v1::WatchHistoriesRequest>,
    ) -> Result<Response<Self::WatchHistoriesStream>> {
        let responses = self.cache()?.watch().map(|batch| {
            let mut response = v1::WatchHistoriesResponse::default();
            response.histories = batch.entries;
            response.forgotten = batch.forgotten.into_iter().filter_map(|history| history.workload).collect();
            response.snapshot_complete = batch.snapshot_complete;
            Ok(response)
        });
        Ok(Response::new(responses.boxed()))
    }
}
