//! Plays a Kubernetes Service: one address on loopback in front of several.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// What becomes of a new connection.
#[derive(Clone)]
pub(crate) enum Route {
    /// It is joined to the first of these addresses that accepts it, and closed if none does.
    To(Vec<String>),
    /// It is never answered.
    Nowhere,
}

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    /// With what ends the connections that have been made so far.
    state: Arc<Mutex<(Route, CancellationToken)>>,
    _server: AbortOnDropHandle<()>,
}

impl Relay {
    pub(crate) async fn start(address: &str) -> Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let state = Arc::new(Mutex::new((Route::To(Vec::new()), CancellationToken::new())));
        let (address, shared) = (listener.local_addr()?, state.clone());
        let server = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (route, cut) = shared.lock().clone();
                tokio::spawn(cut.run_until_cancelled_owned(join(client, route)));
            }
        });
        Ok(Self { address, state, _server: AbortOnDropHandle::new(server) })
    }

    pub(crate) fn route(&self, route: Route) {
        self.state.lock().0 = route;
    }

    /// Closes the connections that are open.
    pub(crate) fn cut(&self) {
        std::mem::take(&mut self.state.lock().1).cancel();
    }
}

async fn join(mut client: TcpStream, route: Route) {
    let Route::To(addresses) = route else { return std::future::pending().await };
    for address in addresses {
        if let Ok(mut server) = TcpStream::connect(address).await {
            return drop(tokio::io::copy_bidirectional(&mut client, &mut server).await);
        }
    }
}
