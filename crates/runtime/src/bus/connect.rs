//! The connection: who we are, whom we trust, and why it is down.

use std::future::ready;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::{ConnectOptions, Event, Server};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::watch;
use url::Url;

use super::DEADLINE;
use super::flags::Flags;
use crate::files::read_small;
use crate::{Check, backoff};

/// Starts to connect. `check` and the receiver follow the state of the connection.
pub(super) async fn connect(
    servers: &[Url],
    login: Option<(&str, &str)>,
    flags: &Flags,
    check: Check,
) -> Result<(async_nats::Client, watch::Receiver<bool>)> {
    let (state, connected) = watch::channel(false);
    let names = servers.iter().map(address).collect::<Vec<_>>().join(", ");
    let (reporter, causes) = (check.clone(), Mutex::default());
    let report = move |event| {
        match event {
            Event::Connected => reporter.pass(format!("connected to {names}")),
            Event::Disconnected => reporter.fail(format!("lost the connection to {names}")),
            // This gives only the kind of a failure, and the pool has its cause.
            Event::ClientError(_) if !*state.borrow() => return,
            other => return tracing::warn!(event = %other, "NATS reports trouble"),
        }
        state.send_replace(matches!(event, Event::Connected));
    };
    let options = ConnectOptions::new()
        .retry_on_initial_connect()
        .max_reconnects(None)
        .reconnect_delay_callback(|attempt| {
            backoff::pause(attempt as u32).min(Duration::from_secs(1)) * u32::from(attempt > 1)
        })
        .reconnect_to_server_callback(move |pool, _| {
            report_causes(&pool, &check, &mut causes.lock());
            ready(None)
        })
        .ping_interval(DEADLINE)
        .event_callback(move |event| {
            report(event);
            ready(())
        });
    let options = secure(log_in(options, servers, login, flags)?, flags)?;
    let servers: Vec<_> = servers.iter().map(Url::as_str).collect();
    Ok((options.connect(servers).await.context("--nats-url")?, connected))
}

fn address(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(4222))
}

/// A check is logged only when it begins to fail, so a later cause is logged here.
fn report_causes(pool: &[Server], check: &Check, last: &mut String) {
    let failures = pool.iter().filter_map(|server| {
        Some(format!("{}:{}: {:.300}", server.addr.host(), server.addr.port(), server.last_error.as_ref()?))
    });
    let causes = failures.collect::<Vec<_>>().join("; ");
    if !causes.is_empty() {
        let advice = if causes.contains("UnknownIssuer") {
            "; give its authority with --nats-ca-file"
        } else if causes.contains("CertificateRequired") {
            "; give --nats-cert-file and --nats-key-file"
        } else {
            ""
        };
        check.fail(format!("cannot connect to {causes}{advice}"));
        if causes != *last && !last.is_empty() {
            tracing::warn!(?causes, "still no connection to NATS");
        }
    }
    *last = causes;
}

fn log_in(
    mut options: ConnectOptions,
    servers: &[Url],
    login: Option<(&str, &str)>,
    flags: &Flags,
) -> Result<ConnectOptions> {
    if let Some(path) = &flags.nats_creds_file {
        let text = String::from_utf8(read_small(path).context("--nats-creds-file")?);
        let read = options.credentials(&text.context("--nats-creds-file")?);
        options =
            read.with_context(|| format!("--nats-creds-file: {} holds no JWT and seed", path.display()))?;
    }
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let in_url = servers.iter().find(|url| !url.username().is_empty());
    let (user, password) = match (login, in_url) {
        // A Secret that was made with `echo` ends in a line feed.
        (Some((user, password)), _) => (user.into(), password.trim_end_matches(['\r', '\n']).into()),
        (None, Some(url)) => match url.password() {
            Some(password) => (decoded(url.username()), decoded(password)),
            None => return Ok(options.token(decoded(url.username()))),
        },
        (None, None) => return Ok(options),
    };
    // With an inbox of its own, one user cannot overhear the answers to another.
    Ok(options.custom_inbox_prefix(format!("_INBOX_{user}")).user_and_password(user, password))
}

/// The client reads these files again for each connection. Reading them here stops a start that cannot succeed.
fn secure(mut options: ConnectOptions, flags: &Flags) -> Result<ConnectOptions> {
    for (flag, path) in [("--nats-ca-file", &flags.nats_ca_file), ("--nats-cert-file", &flags.nats_cert_file)]
    {
        let Some(path) = path else { continue };
        let has_one = CertificateDer::from_pem_slice(&read_small(path).context(flag)?).is_ok();
        ensure!(has_one, "{flag}: {} holds no PEM certificate", path.display());
    }
    if let Some(path) = &flags.nats_ca_file {
        options = options.add_root_certificates(path.clone()).require_tls(true);
    }
    if let Some((certificate, key)) = flags.nats_cert_file.clone().zip(flags.nats_key_file.clone()) {
        let has_one = PrivateKeyDer::from_pem_slice(&read_small(&key).context("--nats-key-file")?).is_ok();
        ensure!(has_one, "--nats-key-file: {} holds no PEM key", key.display());
        options = options.add_client_certificate(certificate, key).require_tls(true);
    }
    if let Some(name) = &flags.nats_server_name {
        options = options.tls_server_name(name);
    }
    Ok(options)
}
