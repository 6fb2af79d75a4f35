//! The ways into a NATS of the operator's own.

use std::process::Command;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use plimsoll_credentials::Authority;
use plimsoll_runtime::bus::SAMPLES;
use plimsoll_sandbox::chart::ADMIN;
use plimsoll_sandbox::objects::With;
use plimsoll_sandbox::{Nats, Sandbox, Service, free_port, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::support::{ensure_holds, on_each};

fn collector(sandbox: &Sandbox, url: &str, args: &[&str]) -> Result<Service> {
    let command = Command::new(Service::binary("plimsoll-collector")?);
    let shared = ["--node-name=a", "--interval=200ms", "--nats-url", url];
    Service::spawn_without_user(command, sandbox, &[&shared, args].concat())
}

async fn publishes(collector: Service) -> Result<()> {
    let published = collector.metric_reaches("plimsoll_collector_samples_published_total", &[], |it| it > 0);
    published.await.with_context(|| collector.process.log())?;
    collector.get("/readyz").await.map(drop)
}

async fn a_list_a_token_and_a_password_with_any_characters_work(server: Tool) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let config = "jetstream {}\nauthorization {user: ann, password: 'p@s/s#w,o:r?d'}";
    let nats = Nats::start_with(server, &sandbox, "password", config).await?;
    let with = |nats: &Nats, login| nats.url.replace("//", &format!("//{login}@"));
    let list = format!("nats://127.0.0.1:{}, {}", free_port()?, with(&nats, "ann:p@s/s#w,o:r?d"));
    publishes(collector(&sandbox, &list, &[])?).await?;
    publishes(collector(&sandbox, &with(&nats, "ann:p%40s%2Fs%23w%2Co%3Ar%3Fd"), &[])?).await?;
    publishes(collector(&sandbox, &nats.url, &["--nats-user=ann", "--nats-password=p@s/s#w,o:r?d\n"])?)
        .await?;
    let refused = collector(&sandbox, &with(&nats, "ann:hunter2"), &[])?;
    refused.reports("nats", false, "authorization violation").await?;
    assert!(!refused.process.log().contains("hunter2"));

    let nats =
        Nats::start_with(server, &sandbox, "token", "jetstream {}\nauthorization {token: t0ken}").await?;
    publishes(collector(&sandbox, &with(&nats, "t0ken"), &[])?).await
}

async fn a_private_authority_and_a_clients_certificate_work_and_their_lack_is_named(
    server: Tool,
) -> Result<()> {
    let (sandbox, authority) = (Sandbox::new()?, Authority::generate()?);
    let (issued, ca) = (authority.issue(&["nats.example"], 1)?, sandbox.write("ca", &authority.certificate)?);
    let (crt, key) = (sandbox.write("crt", issued.certificate)?, sandbox.write("key", issued.key)?);
    let config = format!(
        "jetstream {{}}\ntls {{cert_file: {crt:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true}}"
    );
    let nats = Nats::start_with(server, &sandbox, "tls", &config).await?;
    let flags = [
        "--nats-ca-file",
        &ca,
        "--nats-server-name=nats.example",
        "--nats-cert-file",
        &crt,
        "--nats-key-file",
        &key,
    ];
    for (given, cause) in [(0, "UnknownIssuer; give its authority"), (2, "not valid for"), (3, "Certificate")]
    {
        collector(&sandbox, &nats.url, &flags[..given])?.reports("nats", false, cause).await?;
    }
    publishes(collector(&sandbox, &nats.url, &flags)?).await?;

    let mut wrong = collector(&sandbox, &nats.url, &["--nats-ca-file", &key])?;
    wrong.process.ended().await?;
    ensure_holds(&wrong.process.log(), "holds no PEM certificate")
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> Result<String> {
    let nats = nats.with(json!({"version": 2}));
    let claims =
        json!({"iss": issuer.public_key(), "sub": subject.public_key(), "name": "test", "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes())?)))
}

async fn a_credentials_file_works(server: Tool) -> Result<()> {
    let (sandbox, operator, user) = (Sandbox::new()?, KeyPair::new_operator(), KeyPair::new_user());
    let limits =
        json!({"subs": -1, "conn": -1, "data": -1, "payload": -1, "disk_storage": -1, "streams": -1});
    let [system, account] = [(); 2].map(|()| KeyPair::new_account());
    let config = json!({
        "jetstream": {},
        "operator": jwt(&operator, &operator, json!({"type": "operator"}))?,
        "system_account": system.public_key(),
        "resolver": "MEMORY",
        "resolver_preload": {
            system.public_key(): jwt(&operator, &system, json!({"type": "account"}))?,
            account.public_key(): jwt(&operator, &account, json!({"type": "account", "limits": limits}))?,
        },
    });
    let nats = Nats::start_with(server, &sandbox, "operator", &format!("{config:#}")).await?;
    let section = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    let token = jwt(&account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}))?;
    let file = section("NATS USER JWT", token) + &section("USER NKEY SEED", user.seed()?);
    for content in [file.clone(), file.replace('\n', "\r\n")] {
        publishes(collector(&sandbox, &nats.url, &["--nats-creds-file", &sandbox.write("creds", content)?])?)
            .await?;
    }
    Ok(())
}

async fn a_collector_that_could_not_make_its_stream_is_ready_once_another_has(server: Tool) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let limited = r#"{user: ann, password: p, permissions: {publish: "plimsoll.>"}}"#;
    let config = format!("jetstream {{}}\nauthorization {{users = [{limited}, {ADMIN}]}}");
    let nats = Nats::start_with(server, &sandbox, "nats", &config).await?;
    let collector = collector(&sandbox, &nats.url, &["--nats-user=ann", "--nats-password=p"])?;
    collector.reports("nats", false, "cannot open the stream").await?;
    let admin = nats.bus().await?;
    until(async || admin.last(SAMPLES, &SAMPLES.sharded_subject("a")).await?.context("no sample")).await?;
    collector.reports("nats", true, "connected").await.map(drop)
}

on_each!({newest: NATS_SERVER, oldest: OLDEST_NATS_SERVER} [
    a_list_a_token_and_a_password_with_any_characters_work,
    a_private_authority_and_a_clients_certificate_work_and_their_lack_is_named,
    a_credentials_file_works,
    a_collector_that_could_not_make_its_stream_is_ready_once_another_has,
]);
