//! Follows the API server's version, which decides the rules that no field announces.

use std::time::{Duration, Instant};

use kube::Client;
use plimsoll_engine::Update;
use plimsoll_kube::convert::minor_version;
use plimsoll_runtime::kubernetes::call;
use plimsoll_runtime::ticker;
use tokio::sync::mpsc;

use super::Input;

pub(super) const VERSION: &str = "version";
const INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn follow(client: Client, inputs: mpsc::Sender<Input>) {
    let mut ticker = ticker(INTERVAL);
    loop {
        ticker.tick().await;
        let minor = call(client.apiserver_version()).await.ok().and_then(|it| minor_version(&it.git_version));
        // It only bears on scores, so scheduling goes on without it. The check `api-server` reports a failure.
        let synced = Input::Synced(VERSION.into(), Instant::now());
        for input in minor.map(Update::MinorVersion).map(Input::Update).into_iter().chain([synced]) {
            if inputs.send(input).await.is_err() {
                return;
            }
        }
    }
}
