//! The parts of the compose file that no upstream image provides.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use plimsoll_credentials::{Authority, password};
use plimsoll_sandbox::objects::node;
use plimsoll_sandbox::sample::{self, STAND_INS, THIS_MACHINE};
use plimsoll_sandbox::{Objects, StandIns, User, jaeger, kubeconfig, until};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// Helps the compose file.
#[derive(Parser)]
enum Role {
    /// Write the control plane's keys and two kubeconfigs
    Init {
        /// The folder that the containers share
        #[arg(long)]
        state: PathBuf,
        /// The folder for the host's kubeconfig
        #[arg(long)]
        out: PathBuf,
        /// The API server's port on the host
        #[arg(long)]
        host_port: u16,
    },
    /// Play the stand-in nodes, with exporters from port 9101, and create the sample workload
    Nodes {
        #[arg(long)]
        kubeconfig: String,
        #[arg(long, default_value = "127.0.0.1")]
        listen_on: IpAddr,
    },
    /// Receive OTLP on port 4317, for a Jaeger 1 beside it
    Bridge {
        #[arg(long, default_value = "127.0.0.1")]
        listen_on: IpAddr,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    plimsoll_runtime::install_crypto();
    let work = async {
        match Role::parse() {
            Role::Init { state, out, host_port } => init(&state, &out, host_port),
            Role::Nodes { kubeconfig, listen_on } => nodes(&kubeconfig, listen_on).await,
            Role::Bridge { listen_on } => {
                jaeger::bridge(TcpListener::bind((listen_on, 4317)).await?, "http://127.0.0.1:14250".into())
                    .await
            }
        }
    };
    // A container's first process ignores SIGTERM unless it listens for it.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = work => result,
        _ = terminate.recv() => Ok(()),
    }
}

fn init(state: &Path, out: &Path, host_port: u16) -> Result<()> {
    if !state.join("token").exists() {
        let (authority, accounts, token) = (Authority::generate()?, rcgen::KeyPair::generate()?, password()?);
        let server = authority.issue(&["kube-apiserver", "127.0.0.1"], 3650)?;
        for (name, content) in [
            ("ca.crt", authority.certificate),
            ("apiserver.crt", server.certificate),
            ("apiserver.key", server.key),
            ("accounts.pub", accounts.public_key_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("tokens.csv", User::Admin.entry(&token)),
            ("token", token),
        ] {
            fs::write(state.join(name), content)?;
        }
    }
    let token = fs::read_to_string(state.join("token"))?;
    fs::copy(state.join("ca.crt"), out.join("ca.crt"))?;
    for (folder, server) in [(state, "kube-apiserver:6443".into()), (out, format!("127.0.0.1:{host_port}"))] {
        let cluster = json!({"server": format!("https://{server}"), "certificate-authority": "ca.crt"});
        fs::write(folder.join("kubeconfig"), kubeconfig(&cluster, &token))?;
    }
    Ok(())
}

async fn nodes(kubeconfig: &str, ip: IpAddr) -> Result<()> {
    let objects = Objects::at(kubeconfig).await?;
    let mut stand_ins = StandIns::start(&objects)?;
    let ensure = async |object: Value| {
        until(async || {
            if objects.get(&object).await.is_ok() { Ok(()) } else { objects.create(&object).await.map(drop) }
        })
        .await
    };
    for ((name, cpu, _), port) in STAND_INS.into_iter().zip(9101..) {
        stand_ins.exporter_at((ip, port).into(), name, cpu).await?;
        ensure(node(name)).await?;
    }
    for object in sample::scenery()? {
        ensure(object).await?;
    }
    for name in STAND_INS.iter().map(|it| it.0).chain([THIS_MACHINE]) {
        sample::measured(&objects, name).await?;
    }
    for deployment in sample::workload() {
        ensure(deployment).await?;
    }
    println!("The nodes are measured, and the sample workload exists.");
    let ready = axum::Router::new().route("/readyz", axum::routing::get("ok\n"));
    Ok(axum::serve(TcpListener::bind((ip, 7401)).await?, ready).await?)
}
