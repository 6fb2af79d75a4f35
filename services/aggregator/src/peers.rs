//! Takes over the profiles and histories that running replicas hold.
//!
//! An upgrade may replace NATS's store and the aggregators at once. The old ones stay until the new are ready, so
//! they are then the only place where a week of history is.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use plimsoll_protos::v1;
use plimsoll_protos::v1::history_service_client::HistoryServiceClient;
use plimsoll_protos::v1::profile_service_client::ProfileServiceClient;
use plimsoll_runtime::tls::TlsFolder;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tonic::transport::Endpoint;
use tonic::{Response, Streaming};
use url::Url;

use crate::cache::{CacheEntry, WatchCache};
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
    let pages =
        ProfileServiceClient::new(channel.clone()).watch_profiles(v1::WatchProfilesRequest {}).await?;
    let count = seed(&ours.profiles, pages, |page| {
        (
            page.profiles.into_iter().filter(|profile| profile.restore().is_ok()).collect(),
            page.snapshot_complete,
        )
    })
    .await?;
    // A replica of an earlier release has none.
    if let Ok(pages) =
        HistoryServiceClient::new(channel).watch_histories(v1::WatchHistoriesRequest::default()).await
    {
        seed(&ours.histories, pages, |page| {
            (
                page.histories.into_iter().filter(|history| history.restore().is_ok()).collect(),
                page.snapshot_complete,
            )
        })
        .await?;
    }
    Ok(count)
}

/// `open` gives a page's sound entries, and whether it ends the snapshot. Returns how many there were.
async fn seed<P, T: CacheEntry>(
    cache: &WatchCache<T>,
    pages: Response<Streaming<P>>,
    open: impl Fn(P) -> (Vec<T>, bool),
) -> Result<usize> {
    let (mut pages, mut count) = (pages.into_inner(), 0);
    loop {
        let (entries, is_last) = open(pages.message().await?.context("the stream has ended")?);
        count += entries.len();
        for entry in entries {
            cache.seed(entry);
        }
        if is_last {
            return Ok(count);
        }
    }
}
