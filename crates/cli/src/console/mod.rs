//! `plimsoll console`: the command's views as web pages.
//!
//! ```text
//! server ─▶ gate ─▶ route ─▶ site, which remembers pages ─▶ pages ─▶ the views of top, explain and the others
//! ```

mod chart;
mod gate;
mod pages;
mod route;
mod server;
mod site;
mod tiles;

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::net::TcpListener;

use self::gate::Gate;
use self::pages::Sources;
use self::site::Site;
use crate::doctor;
use crate::explain::Jaeger;
use crate::output::{Format, remark};
use crate::services::Access;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Where to listen, on loopback. The port 0 is any that is free
    #[arg(long, env = "PLIMSOLL_ADDR", default_value = "127.0.0.1:0", value_name = "HOST:PORT", value_parser = loopback)]
    addr: SocketAddr,
    #[command(flatten)]
    jaeger: Jaeger,
    #[command(flatten)]
    doctor: doctor::Args,
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = text.to_socket_addrs().map_err(|_| "expected HOST:PORT, such as 127.0.0.1:7450")?;
    addresses.filter(|address| address.ip().is_loopback()).min().ok_or(
        "the console has your rights and no TLS, so it listens only on loopback: reach it with `ssh -L`",
    )
}

pub(crate) async fn run(args: &Args, access: &Access, format: Format) -> Result<()> {
    let listener =
        TcpListener::bind(args.addr).await.with_context(|| format!("cannot listen on {}", args.addr))?;
    let gate = Gate::new(listener.local_addr()?)?;
    remark("The console is at this address until you press Ctrl-C. Whoever has it can see what you can.");
    format.print(&json!({"url": gate.url()}), |_| gate.url())?;
    let site = Site::new(Sources { access, jaeger: &args.jaeger, doctor: &args.doctor });
    tokio::select! {
        () = server::serve(listener, &gate, &site) => Ok(()),
        stopped = tokio::signal::ctrl_c() => Ok(stopped?),
    }
}
