//! Takes over the profiles and histories that running replicas hold.
//!
//! An upgrade may replace NATS's store and the aggregators at once. The old ones stay until the new are ready, so
//! they are then the only place where a week of history is.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use plimsoll_protos::v1;
use plimsoll_protos::v1::container_service_client::ContainerServiceClient;
use plimsoll_protos::v1::history_service_client::HistoryServiceClient;
use plimsoll_protos::v1::profile_service_client::ProfileServiceClient;
use plimsoll_runtime::tls::TlsFolder;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tonic::transport::Endpoint;
use tonic::{Response, Streaming};
use url::Url;

use crate::cache::Profiled;
use crate::shard;

const CONNECT_DEADLINE: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(20);
/// Any one has every profile, unless it has only just started.
const ASKED: usize = 8;

/// Asks each address of the URL's host. Nobody need answer: at a first start nobody can.
pub(crate) async fn inherit(url: &Url, tls: Option<&TlsFolder>, ours: &shard::Context) {
    let host =
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
    let addresses = timeout(CONNECT_DEADLINE, lookup_host(&host)).await.into_iter().flatten().flatten();
    let asked = addresses.take(ASKED).map(async |address| {
        match timeout(DEADLINE, ask(address, tls, ours)).await.context("no answer in time").flatten() {
            Ok(profiles) => tracing::info!(%address, profiles, "a replica has told its profiles"),
            Err(error) => tracing::debug!(%address, "a replica has not told its profiles: {error:#}"),
        }
    });
    join_all(asked).await;
}

async fn ask(address: SocketAddr, tls: Option<&TlsFolder>, ours: &shard::Context) -> Result<usize> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(tls.client("plimsoll-aggregator")?)?,
        None => Endpoint::from_shared(format!("http://{address}"))?,
    };
    let channel = timeout(CONNECT_DEADLINE, endpoint.connect()).await??;
    // A replica of an earlier release has neither containers nor histories.
    let mut containers = HashMap::new();
    if let Ok(pages) = ContainerServiceClient::new(channel.clone())
        .watch_containers(v1::WatchContainersRequest::default())
        .await
    {
        read(pages, |page| {
            containers.extend(page.workloads.into_iter().map(|it| (it.workload.clone(), Arc::new(it))));
            page.snapshot_complete
        })
        .await?;
    }
    let pages =
        ProfileServiceClient::new(channel.clone()).watch_profiles(v1::WatchProfilesRequest {}).await?;
    let mut count = 0;
    read(pages, |page| {
        for pods in page.profiles.into_iter().filter(|profile| profile.restore().is_ok()) {
            let containers = containers.remove(&pods.workload).unwrap_or_default();
            ours.profiles.seed(Profiled { pods, containers });
            count += 1;
        }
        page.snapshot_complete
    })
    .await?;
    if let Ok(pages) =
        HistoryServiceClient::new(channel).watch_histories(v1::WatchHistoriesRequest::default()).await
    {
        read(pages, |page| {
            page.histories
                .into_iter()
                .filter(|history| history.restore().is_ok())
                .for_each(|it| ours.histories.seed(it));
            page.snapshot_complete
        })
        .await?;
    }
    Ok(count)
}

/// `take` returns whether its page ends the snapshot.
async fn read<P>(pages: Response<Streaming<P>>, mut take: impl FnMut(P) -> bool) -> Result<()> {
    let mut pages = pages.into_inner();
    while !take(pages.message().await?.context("the stream has ended")?) {}
    Ok(())
}
