//! Takes over the profiles that running replicas hold.
//!
//! An upgrade may replace NATS's store and the aggregators at once. The old ones stay until the new are ready, so
//! they are then the only place where a week of history is.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use plimsoll_protos::v1;
use plimsoll_protos::v1::profile_service_client::ProfileServiceClient;
use plimsoll_runtime::tls::TlsFolder;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tonic::transport::Endpoint;
use url::Url;

use crate::cache::WatchCache;

const CONNECT_DEADLINE: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(20);
/// Any one has every profile, unless it has only just started.
const ASKED: usize = 8;

/// Asks each address of the URL's host. Nobody need answer: at a first start nobody can.
pub(crate) async fn inherit(url: &Url, tls: Option<&TlsFolder>, cache: &WatchCache<v1::Profile>) {
    let host =
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
    let addresses = timeout(CONNECT_DEADLINE, lookup_host(&host)).await.into_iter().flatten().flatten();
    let asked = addresses.take(ASKED).map(async |address| {
        match timeout(DEADLINE, ask(address, tls, cache)).await.context("no answer in time").flatten() {
            Ok(profiles) => tracing::info!(%address, profiles, "a replica has told its profiles"),
            Err(error) => tracing::debug!(%address, "a replica has not told its profiles: {error:#}"),
        }
    });
    join_all(asked).await;
}

async fn ask(address: SocketAddr, tls: Option<&TlsFolder>, cache: &WatchCache<v1::Profile>) -> Result<usize> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(tls.client("plimsoll-aggregator")?)?,
        None => Endpoint::from_shared(format!("http://{address}"))?,
    };
    let mut client = ProfileServiceClient::new(timeout(CONNECT_DEADLINE, endpoint.connect()).await??);
    let (mut pages, mut count) = (client.watch_profiles(v1::WatchProfilesRequest {}).await?.into_inner(), 0);
    loop {
        let page = pages.message().await?.context("the stream has ended")?;
        for profile in page.profiles.into_iter().filter(|profile| profile.restore().is_ok()) {
            cache.seed(profile);
            count += 1;
        }
        if page.snapshot_complete {
            return Ok(count);
        }
    }
}
