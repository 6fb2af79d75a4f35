//! `LoadService`.

use std::sync::Arc;
use std::vec;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use plimsoll_protos::v1;
use plimsoll_protos::v1::load_service_server::LoadService;
use tokio::sync::broadcast;
use tonic::{Request, Response, Result, Status};

use crate::board::{Board, Change};

/// The most nodes in one message.
const PAGE: usize = 1000;

pub(crate) struct Loads(pub(crate) Arc<Board>);

impl Loads {
    fn board(&self) -> Result<&Arc<Board>> {
        let board = self.0.is_complete().then_some(&self.0);
        board.ok_or_else(|| {
            Status::unavailable("the aggregator has not yet read the cluster's load from NATS")
        })
    }
}

#[tonic::async_trait]
impl LoadService for Loads {
    type WatchLoadStream = BoxStream<'static, Result<v1::WatchLoadResponse>>;

    async fn get_load(&self, request: Request<v1::GetLoadRequest>) -> Result<Response<v1::GetLoadResponse>> {
        let node = request.into_inner().node;
        let load = self
            .board()?
            .get(&node)
            .ok_or_else(|| Status::not_found(format!("no load is known of {node:?}")))?;
        Ok(Response::new(v1::GetLoadResponse { load: Some(load) }))
    }

    async fn list_load(
        &self,
        request: Request<v1::ListLoadRequest>,
    ) -> Result<Response<v1::ListLoadResponse>> {
        let request = request.into_inner();
        let size = if request.page_size == 0 { PAGE } else { PAGE.min(request.page_size as usize) };
        let mut loads = self.board()?.page(&request.page_token, size + 1);
        let next_page_token = if loads.len() > size { loads[size - 1].node.clone() } else { String::new() };
        loads.truncate(size);
        Ok(Response::new(v1::ListLoadResponse { loads, next_page_token }))
    }

    async fn watch_load(&self, _: Request<v1::WatchLoadRequest>) -> Result<Response<Self::WatchLoadStream>> {
        let watcher = Watcher::new(self.board()?.clone());
        Ok(Response::new(stream::unfold(watcher, async |mut it| Some((Ok(it.next().await), it))).boxed()))
    }
}

struct Watcher {
    board: Arc<Board>,
    /// What is left to send of a snapshot.
    snapshot: Option<vec::IntoIter<Arc<v1::NodeLoad>>>,
    changes: broadcast::Receiver<Change>,
}

impl Watcher {
    fn new(board: Arc<Board>) -> Self {
        let (snapshot, changes) = board.subscribe();
        Self { board, snapshot: Some(snapshot.into_iter()), changes }
    }

    async fn next(&mut self) -> v1::WatchLoadResponse {
        loop {
            if let Some(snapshot) = &mut self.snapshot {
                let loads = snapshot.take(PAGE).map(Arc::unwrap_or_clone).collect();
                let snapshot_complete = self.snapshot.take_if(|rest| rest.len() == 0).is_some();
                return v1::WatchLoadResponse { loads, snapshot_complete, forgotten: Vec::new() };
            }
            match self.batch().await {
                Some(response) => return response,
                None => *self = Self::new(self.board.clone()),
            }
        }
    }

    /// The changes that are waiting, or `None` if some were missed.
    async fn batch(&mut self) -> Option<v1::WatchLoadResponse> {
        let mut response = v1::WatchLoadResponse::default();
        for _ in 0..self.changes.len().clamp(1, PAGE) {
            match self.changes.recv().await.ok()? {
                Change::Load(load) => {
                    response.forgotten.retain(|node| *node != load.node);
                    response.loads.push(Arc::unwrap_or_clone(load));
                }
                Change::Forgotten(node) => response.forgotten.push(node),
            }
        }
        Some(response)
    }
}
