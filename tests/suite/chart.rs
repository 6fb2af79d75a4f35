//! The Helm chart, and the security that it sets up.

use anyhow::{Context, Result, ensure};
use plimsoll_protos::v1;
use plimsoll_protos::v1::decision_service_client::DecisionServiceClient;
use plimsoll_runtime::Status;
use plimsoll_runtime::bus::{Bus, DECISIONS, LOAD};
use plimsoll_runtime::tls::TlsFolder;
use plimsoll_sandbox::chart::{parse, render, repository};
use plimsoll_sandbox::objects::{With, named, node, pod};
use plimsoll_sandbox::samples::{publish, steady};
use plimsoll_sandbox::{Cli, Cluster, Nats, Sandbox, Service, User, until};
use serde_json::{Value, json};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::support::assert_fails;
use crate::support::credentials::{mount, run_job, secret};
use crate::support::{has_nodes, lone_scheduler, on};

fn pod_templates(objects: &[Value]) -> impl Iterator<Item = &Value> {
    objects.iter().map(|object| &object["spec"]["template"]).filter(|template| template.is_object())
}

#[test]
fn it_renders_the_same_every_time_with_pods_that_never_wait_for_plimsoll() -> Result<()> {
    let all = json!({"monitoring": {"serviceMonitor": true, "alertRules": true, "dashboard": true}});
    let text = render(&all)?;
    assert_eq!(text, render(&all)?);
    let objects = parse(&text)?;
    assert!(objects.iter().all(|object| object["kind"] != "Secret"));
    assert_eq!(pod_templates(&objects).count(), 6);
    for spec in pod_templates(&objects).map(|template| &template["spec"]) {
        assert_eq!(
            (&spec["schedulerName"], &spec["nodeSelector"]["kubernetes.io/os"]),
            (&json!("default-scheduler"), &json!("linux"))
        );
        assert_eq!(spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    }
    for (values, complaint) in [
        (json!({"scheduler": {"name": "default-scheduler"}}), "use scheduler.staticPod"),
        (json!({"collector": {"source": "prometheus"}}), "needs collector.prometheusUrl"),
        (json!({"shadow": true, "scheduler": {"staticPod": true}}), "no use for shadow"),
        (json!({"nats": {"deploy": false}}), "needs nats.url"),
        (json!({"aggregator": {"replica": 3}}), "replica"),
    ] {
        let error = render(&values).err().context("it was accepted")?.to_string();
        assert!(error.contains(complaint), "{error}");
    }
    Ok(())
}

#[test]
fn kube_schedulers_file_reaches_the_scheduler_as_it_is_and_a_change_replaces_its_pods() -> Result<()> {
    let given = |config: Value| {
        let objects = parse(&render(&json!({"scheduler": {"config": config}}))?)?;
        let secret = objects.iter().find(|object| object["kind"] == "Secret").context("no Secret")?;
        let mut pods = pod_templates(&objects);
        let pod = pods.find(|pod| pod["spec"]["containers"][0]["name"] == "scheduler").context("no pod")?;
        for part in [
            "--scheduler-config=/etc/plimsoll/config/config.yaml",
            secret["metadata"]["name"].as_str().unwrap(),
        ] {
            assert!(pod.to_string().contains(&format!("\"{part}\"")), "{pod}");
        }
        let file: k8s_openapi::ByteString = serde_json::from_value(secret["data"]["config.yaml"].clone())?;
        anyhow::Ok((String::from_utf8(file.0)?, pod["metadata"]["annotations"].clone()))
    };
    let text = "# {{ not a template }}\r\nparallelism: 2\r\n";
    let (as_text, as_map) = (given(text.into())?, given(json!({"parallelism": 3}))?);
    assert_eq!([as_text.0, as_map.0], [text, "parallelism: 3"]);
    assert_ne!(as_text.1, as_map.1);
    Ok(())
}

#[tokio::test]
async fn installing_it_on_a_full_node_evicts_nothing() -> Result<()> {
    let (cluster, chart) = (Cluster::start().await?, parse(&render(&json!({"shadow": true}))?)?);
    let (running, _scheduler) = (on("a", pod("running", "8")), cluster.kube_scheduler(User::Admin, &[])?);
    cluster.create_all([node("a"), running.clone()]).await?;
    cluster.create_all(chart.iter().filter(|it| it["kind"] == "PriorityClass").cloned()).await?;
    for (index, template) in pod_templates(&chart).enumerate() {
        let own = cluster.create(&template.clone().with(named("v1", "Pod", &format!("own-{index}")))).await?;
        cluster.waits_with(&own, "preemptionPolicy=Never").await?;
    }
    assert!(cluster.get(&running).await?["metadata"]["deletionTimestamp"].is_null());
    Ok(())
}

#[tokio::test]
async fn the_api_server_accepts_it_and_only_the_host_collector_is_not_restricted() -> Result<()> {
    let cluster = Cluster::start().await?;
    let prometheus = json!({"source": "prometheus", "prometheusUrl": "http://prometheus:9090", "prometheusSecret": "token", "replicas": 2});
    let restricted = parse(&render(
        &json!({"collector": prometheus, "nats": {"volume": {"enabled": true}}, "monitoring": {"dashboard": true}}),
    )?)?;
    cluster
        .create_all(
            restricted.iter().filter(|it| it["apiVersion"] != "rbac.authorization.k8s.io/v1").cloned(),
        )
        .await?;
    cluster
        .patch(
            &named("v1", "Namespace", "default"),
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        )
        .await?;

    let as_pod = |name: &str, template: &Value| template.clone().with(named("v1", "Pod", name));
    let with_host = parse(&render(&json!({}))?)?;
    let daemon = &with_host.iter().find(|object| object["kind"] == "DaemonSet").context("no DaemonSet")?["spec"]
        ["template"];
    until(async || {
        let result = cluster.create(&as_pod(&format!("host-{}", fastrand::u32(..)), daemon)).await;
        ensure!(format!("{result:?}").contains("violates PodSecurity"), "{result:?}");
        Ok(())
    })
    .await?;
    let without_claim = parse(&render(&json!({"collector": prometheus}))?)?;
    for (index, template) in pod_templates(&without_claim).enumerate() {
        cluster.create(&as_pod(&format!("pod-{index}"), template)).await?;
    }
    cluster.create_all(parse(&std::fs::read_to_string(repository("k8s/static-pod.yaml"))?)?).await
}

async fn read_decisions(scheduler: &Service, tls: Option<ClientTlsConfig>) -> Result<usize> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(scheduler.grpc.replace("http:", "https:"))?.tls_config(tls)?,
        None => Endpoint::from_shared(scheduler.grpc.clone())?,
    };
    let mut client = DecisionServiceClient::new(endpoint.connect().await?);
    Ok(client.list_decisions(v1::ListDecisionsRequest::default()).await?.into_inner().decisions.len())
}

/// The server has taken the connection and ended it. Which layer says so depends on how far the client had got.
#[track_caller]
fn assert_is_cut_off(result: &Result<usize>) {
    let is_cut_off = |error: &anyhow::Error| {
        error.chain().any(<dyn std::error::Error>::is::<tonic::transport::Error>)
            && !format!("{error:#}").contains("refused")
    };
    assert!(result.as_ref().is_err_and(is_cut_off), "{result:?}");
}

#[tokio::test]
async fn the_jobs_certificates_guard_grpc_and_new_ones_are_picked_up() -> Result<()> {
    let cluster = Cluster::start().await?;
    assert_eq!(
        (run_job(&cluster, &[]).await?.lines().count(), run_job(&cluster, &[]).await?.as_str()),
        (7, "")
    );
    cluster
        .patch(
            &secret("client-tls"),
            json!({"metadata": {"annotations": {"plimsoll.dev/renew-at": "2020-01-01T00:00:00Z"}}}),
        )
        .await?;
    assert_eq!(run_job(&cluster, &[]).await?, "Wrote the Secret plimsoll-client-tls\n");

    let (nats, client) = (Nats::start(&cluster.sandbox).await?, mount(&cluster, "client").await?);
    let args = ["--nats-url", &nats.url, "--tls-dir", &mount(&cluster, "aggregator").await?];
    let aggregator = Service::start(&cluster.sandbox, "aggregator", &args).await?;
    let args = [
        "--aggregator-url",
        &aggregator.grpc.replace("http:", "https:"),
        "--tls-dir",
        &mount(&cluster, "scheduler").await?,
    ];
    let scheduler = lone_scheduler(&cluster, &args).await?;
    cluster.create(&node("a")).await?;
    publish(&nats.bus().await?, steady("a", 0.5, 1, 0)).await?;
    has_nodes(&scheduler, "live", 1).await?;
    cluster.place(&pod("web", "1")).await?;

    let with_certificate =
        || TlsFolder::from(std::ffi::OsString::from(&client)).client("plimsoll-scheduler").ok();
    until(async || {
        (read_decisions(&scheduler, with_certificate()).await? == 1).then_some(()).context("no decision")
    })
    .await?;
    let cli = Cli::new("none").with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc.replace("http:", "https:"));
    assert!(cli.failure("top").await?.contains("needs --tls-dir"));
    assert!(cli.text(&format!("explain web --tls-dir {client}")).await?.contains("went to a"));
    let authority = Certificate::from_pem(std::fs::read(format!("{client}/ca.crt"))?);
    let anonymous = ClientTlsConfig::new().domain_name("plimsoll-scheduler").ca_certificate(authority);
    for tls in [None, Some(anonymous)] {
        assert_is_cut_off(&read_decisions(&scheduler, tls).await);
    }

    cluster.delete(&secret("ca")).await?;
    run_job(&cluster, &[]).await?;
    mount(&cluster, "scheduler").await?;
    assert_fails(read_decisions(&scheduler, with_certificate()).await, "certificate");
    mount(&cluster, "client").await?;
    read_decisions(&scheduler, with_certificate()).await.map(drop)
}

#[tokio::test]
async fn without_the_right_nats_user_nobody_publishes_load_or_reads_decisions() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let nats = Nats::start(&sandbox).await?;
    let anonymous = async_nats::connect(&nats.url).await.map(drop).map_err(|error| error.kind());
    assert_eq!(anonymous, Err(async_nats::ConnectErrorKind::AuthorizationViolation));

    let (admin, load, decision) =
        (nats.bus().await?, LOAD.subject(&["a"]), DECISIONS.subject(&["default", "web"]));
    assert!(admin.last(LOAD, &load).await?.is_none() && admin.last(DECISIONS, &decision).await?.is_none());
    admin.publish(DECISIONS, decision.clone(), "why".into(), None).await?.stored().await?;
    let rights = async |user| {
        let bus = Bus::connect(
            &nats.url.parse()?,
            Some((user, &sandbox.password(user))),
            Status::default().optional("nats"),
        )
        .await?;
        bus.connected().await;
        let publishes =
            async { bus.publish(LOAD, load.clone(), "forged".into(), None).await?.stored().await };
        let (published, read) = tokio::join!(publishes, bus.last(DECISIONS, &decision));
        anyhow::Ok([published.is_ok(), read.is_ok()])
    };
    let rights =
        futures::future::try_join_all(["collector", "aggregator", "annotator", "scheduler"].map(rights))
            .await?;
    assert_eq!(rights, [[false, false], [true, false], [false, false], [false, true]]);
    Ok(())
}
