//! Follows the aggregator's stream of load, for ever.

use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_engine::Update;
use plimsoll_load::NodeLoad;
use plimsoll_protos::v1;
use plimsoll_protos::v1::load_service_client::LoadServiceClient;
use plimsoll_runtime::metrics::Counter;
use plimsoll_runtime::{Backoff, Check, describe};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::transport::Endpoint;
use url::Url;

use crate::input::Input;

pub(crate) const NAME: &str = "aggregator";
/// How long each step up to the end of the snapshot may take, and so about how long a start waits for it.
const DEADLINE: Duration = Duration::from_secs(3);

pub(crate) struct LoadStream {
    pub(crate) endpoint: Endpoint,
    pub(crate) inputs: mpsc::Sender<Input>,
    pub(crate) check: Check,
    pub(crate) malformed: Counter,
}

pub(crate) fn endpoint(url: &Url) -> Result<Endpoint> {
    anyhow::ensure!(
        url.scheme() == "http",
        "--aggregator-url: {url} is not allowed: expected http://HOST:PORT"
    );
    let endpoint = Endpoint::from_shared(url.to_string()).context("--aggregator-url")?;
    Ok(endpoint.http2_keep_alive_interval(Duration::from_secs(5)).keep_alive_timeout(Duration::from_secs(5)))
}

impl LoadStream {
    pub(crate) async fn follow(self) {
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.read(&mut backoff).await;
            self.check.fail(format!("no live load from {}: {}", self.endpoint.uri(), describe(&*error)));
            // Scheduling goes on without us.
            if self.inputs.send(Input::Synced(NAME)).await.is_err() {
                return;
            }
            backoff.wait().await;
        }
    }

    async fn read(&self, backoff: &mut Backoff) -> Result<std::convert::Infallible> {
        let mut client = LoadServiceClient::new(timeout(DEADLINE, self.endpoint.connect()).await??);
        let mut stream = timeout(DEADLINE, client.watch_load(v1::WatchLoadRequest {})).await??.into_inner();
        let mut deadline = DEADLINE;
        loop {
            let response = timeout(deadline, stream.message()).await??.context("the stream has ended")?;
            for message in response.loads {
                match NodeLoad::try_from(&message) {
                    Ok(load) => {
                        self.inputs
                            .send(Input::Update(Update::StreamedLoad(message.node.into(), Some(load))))
                            .await?
                    }
                    Err(_) => drop(self.malformed.inc()),
                }
            }
            for node in response.forgotten {
                self.inputs.send(Input::Update(Update::StreamedLoad(node.into(), None))).await?;
            }
            if response.snapshot_complete {
                // From here on silence is normal, and pings find a dead connection.
                deadline = Duration::MAX;
                backoff.reset();
                self.check.pass("streaming");
                self.inputs.send(Input::Synced(NAME)).await?;
            }
        }
    }
}
