//! Makes the chart's Secrets where they are missing, and renews its certificates when they are due.
//!
//! A chart cannot do this itself and still render the same every time. A second run changes nothing.
//!
//! ```
//! let authority = plimsoll_credentials::Authority::generate()?;
//! let issued = authority.issue(&["plimsoll-scheduler"], 365)?;
//! assert!(issued.certificate.starts_with("-----BEGIN CERTIFICATE-----"));
//! # anyhow::Ok(())
//! ```

mod authority;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
pub use authority::{Authority, Issued};
use clap::Parser;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use plimsoll_runtime::kubernetes::call;
use plimsoll_runtime::now;
use plimsoll_runtime::settings::{Kubeconfig, object_name};

const SERVICES: [&str; 4] = ["collector", "aggregator", "annotator", "scheduler"];
const LIFETIME_DAYS: i32 = 365;
/// NATS reads its certificate only when it starts, and may run for years.
const NATS_LIFETIME_DAYS: i32 = 3650;
const RENEW_AFTER: Duration = Duration::from_hours(240 * 24);
/// The annotation that says when a certificate is due.
const RENEW_AT: &str = "plimsoll.dev/renew-at";
/// The annotation that lists the names in a certificate.
const HOSTS: &str = "plimsoll.dev/hosts";

/// Makes and renews the Secrets that Plimsoll's chart needs.
#[derive(Debug, Parser)]
#[command(name = "plimsoll-credentials", version)]
pub struct Settings {
    /// What the Secrets' names begin with. They go in the namespace of the context, or of the pod
    #[arg(long, env = "PLIMSOLL_PREFIX", default_value = "plimsoll", value_parser = object_name)]
    prefix: String,
    /// The webhook's MutatingWebhookConfiguration, and Service. It gets a certificate, and the authority to trust
    #[arg(long, env = "PLIMSOLL_WEBHOOK", value_name = "NAME", value_parser = object_name)]
    #[expect(clippy::doc_markdown, reason = "this is the flag's help")]
    webhook: Option<String>,
    /// A name for the certificate of NATS, which is made only if it has one. Repeatable
    #[arg(long, env = "PLIMSOLL_NATS_HOST", value_name = "NAME", value_delimiter = ',')]
    nats_host: Vec<String>,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

/// Brings the Secrets up to date.
pub async fn run(settings: &Settings) -> Result<()> {
    let client = settings.kubeconfig.client().await?;
    let secrets = Api::<Secret>::default_namespaced(client.clone());
    let name = |suffix: &str| format!("{}-{suffix}", settings.prefix);

    update(&secrets, &name("nats"), |secret| {
        SERVICES.iter().try_for_each(|service| {
            if text(secret, service).is_none() {
                set(secret, service, password()?);
            }
            Ok(())
        })
    })
    .await?;

    let make_authority = |secret: &mut Secret| {
        if text(secret, "ca.key").is_none() {
            let authority = Authority::generate()?;
            set(secret, "ca.key", authority.key());
            set(secret, "ca.crt", authority.certificate);
        }
        Ok(())
    };
    let stored = update(&secrets, &name("ca"), make_authority).await?;
    let (certificate, key) = text(&stored, "ca.crt")
        .zip(text(&stored, "ca.key"))
        .context("the authority's Secret has no ca.crt")?;
    let authority =
        Authority::restore(certificate.into(), key).context("the authority's Secret is unreadable")?;

    for holder in SERVICES.into_iter().chain(["client"]) {
        let host = format!("plimsoll-{holder}");
        update(&secrets, &name(&format!("{holder}-tls")), |secret| {
            renew(secret, &authority, &[&host], LIFETIME_DAYS)
        })
        .await?;
    }
    if !settings.nats_host.is_empty() {
        let hosts: Vec<_> = settings.nats_host.iter().map(String::as_str).collect();
        update(&secrets, &name("nats-tls"), |secret| renew(secret, &authority, &hosts, NATS_LIFETIME_DAYS))
            .await?;
    }
    if let Some(webhook) = &settings.webhook {
        let host = format!("{webhook}.{}.svc", client.default_namespace());
        update(&secrets, &name("webhook-tls"), |secret| renew(secret, &authority, &[&host], LIFETIME_DAYS))
            .await?;
        let trusted = trust(&Api::all(client), webhook, &authority).await;
        trusted.with_context(|| format!("cannot update the MutatingWebhookConfiguration {webhook}"))?;
    }
    Ok(())
}

/// Tells the API server to trust the authority for a webhook.
async fn trust(
    configurations: &Api<MutatingWebhookConfiguration>,
    name: &str,
    authority: &Authority,
) -> Result<()> {
    let old = call(configurations.get(name)).await?;
    let mut new = old.clone();
    for webhook in new.webhooks.iter_mut().flatten() {
        webhook.client_config.ca_bundle = Some(ByteString(authority.certificate.clone().into_bytes()));
    }
    if new != old {
        call(configurations.replace(name, &PostParams::default(), &new)).await?;
        println!("Wrote the MutatingWebhookConfiguration {name}");
    }
    Ok(())
}

fn renew(secret: &mut Secret, authority: &Authority, hosts: &[&str], days: i32) -> Result<()> {
    let is_due =
        secret.annotations().get(RENEW_AT).and_then(|at| at.parse().ok()).is_none_or(|at| now() >= at);
    let is_renamed = secret.annotations().get(HOSTS).is_some_and(|old| *old != hosts.join(","));
    if is_due || is_renamed || text(secret, "ca.crt") != Some(&authority.certificate) {
        let Issued { certificate, key } = authority.issue(hosts, days)?;
        for (name, value) in
            [("tls.crt", certificate), ("tls.key", key), ("ca.crt", authority.certificate.clone())]
        {
            set(secret, name, value);
        }
        secret.annotations_mut().insert(RENEW_AT.into(), (now() + RENEW_AFTER).to_string());
        secret.annotations_mut().insert(HOSTS.into(), hosts.join(","));
    }
    Ok(())
}

/// Writes a Secret if `edit` changes it. Should another run write first, this fails, and its Job tries again.
async fn update(
    secrets: &Api<Secret>,
    name: &str,
    edit: impl FnOnce(&mut Secret) -> Result<()>,
) -> Result<Secret> {
    let old = call(secrets.get_opt(name)).await.with_context(|| format!("cannot read the Secret {name}"))?;
    let mut new = old.clone().unwrap_or_default();
    new.metadata.name = Some(name.into());
    edit(&mut new)?;
    let written = match old {
        Some(old) if old == new => return Ok(new),
        Some(_) => call(secrets.replace(name, &PostParams::default(), &new)).await,
        None => call(secrets.create(&PostParams::default(), &new)).await,
    };
    written
        .inspect(|_| println!("Wrote the Secret {name}"))
        .with_context(|| format!("cannot write the Secret {name}"))
}

fn text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}

fn set(secret: &mut Secret, key: &str, value: String) {
    secret.data.get_or_insert_with(BTreeMap::new).insert(key.into(), ByteString(value.into_bytes()));
}

/// A new secret of 128 bits. It starts with a letter, or NATS's configuration would read it as a number.
pub fn password() -> Result<String> {
    let mut bytes = [0; 16];
    let random = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    random.fill(&mut bytes).map_err(|_| anyhow!("the system has no randomness to give"))?;
    Ok(format!("p{:032x}", u128::from_le_bytes(bytes)))
}
