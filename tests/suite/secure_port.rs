//! The secure port, beside that of the real kube-scheduler.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use plimsoll_collector::exposition::Line;
use plimsoll_credentials::Authority;
use plimsoll_sandbox::objects::{With, container, named, node, pod};
use plimsoll_sandbox::preemption::Contender::{KubeScheduler, Plimsoll};
use plimsoll_sandbox::{Cluster, User, until};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
};
use reqwest::{Certificate, Identity, Method, tls};
use serde_json::{Value, json};

use crate::support::static_pod::{StaticPod, binding, may_hold_any_lease, prober};
use crate::support::{Meddle, Proxy, on};

const PATHS: [&str; 10] = [
    "/healthz",
    "/livez",
    "/readyz?verbose",
    "/livez/ping",
    "/readyz/shutdown",
    "/metrics",
    "/metrics/slis",
    "/metrics/resources",
    "/configz",
    "/nothing",
];

/// An authority for clients' certificates.
struct Issuer(CertifiedIssuer<'static, KeyPair>);

impl Issuer {
    /// All have the same name, so that a client shows a certificate of any to a server that trusts one.
    fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    fn issue(&self, user: &str, group: &str, edit: impl FnOnce(&mut CertificateParams)) -> Result<Identity> {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        edit(&mut params);
        Ok(Identity::from_pem((params.signed_by(&key, &self.0)?.pem() + &key.serialize_pem()).as_bytes())?)
    }

    /// Has the cluster publish it, as the API server does with its `--client-ca-file`.
    async fn publish(&self, cluster: &Cluster) -> Result<()> {
        let data =
            json!({"metadata": {"namespace": "kube-system"}, "data": {"client-ca-file": self.0.pem()}});
        let config_map = named("v1", "ConfigMap", "extension-apiserver-authentication").with(data.clone());
        if cluster.create(&config_map).await.is_err() {
            cluster.patch(&config_map, data).await?;
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
struct Caller {
    identity: Option<Identity>,
    token: Option<String>,
    method: Method,
}

impl Caller {
    fn certified(identity: Identity) -> Self {
        Self { identity: Some(identity), ..Self::default() }
    }

    fn with_token(self, token: String) -> Self {
        Self { token: Some(token), ..self }
    }

    async fn status(&self, scheduler: &StaticPod, path: &str) -> Result<u16> {
        let client =
            self.identity.iter().cloned().fold(prober(), reqwest::ClientBuilder::identity).build()?;
        let request = client.request(self.method.clone(), scheduler.url(path));
        Ok(self
            .token
            .iter()
            .fold(request, reqwest::RequestBuilder::bearer_auth)
            .send()
            .await?
            .status()
            .as_u16())
    }

    async fn comes_to_get(&self, status: u16, scheduler: &StaticPod, path: &str) -> Result<()> {
        until(async || {
            let got = self.status(scheduler, path).await?;
            ensure!(got == status, "{path} answers {got}");
            Ok(())
        })
        .await
    }
}

/// Lets a user into Kubernetes's own role for scrapers, which covers only some of the paths.
fn may_monitor(user: &str) -> Value {
    binding("system:monitoring", user)
}

fn callers(cluster: &Cluster, issuer: &Issuer) -> Result<Vec<(&'static str, Caller)>> {
    let token = |user| Caller::default().with_token(cluster.sandbox.password(user));
    let master = |issuer: &Issuer, edit: fn(&mut CertificateParams)| {
        issuer.issue("boss", "system:masters", edit).map(Caller::certified)
    };
    let member = |group| issuer.issue("someone", group, |_| {}).map(Caller::certified);
    let stranger = master(&Issuer::new()?, |_| {})?;
    Ok(vec![
        ("anonymous", Caller::default()),
        ("a bad token", token("nobody")),
        ("a token without rights", token("collector")),
        ("a scraper's token", token("rehearser")),
        ("a scraper who posts", Caller { method: Method::POST, ..token("rehearser") }),
        ("the admin's token", token("admin")),
        ("a master's certificate", master(issuer, |_| {})?),
        ("a scraper's certificate", member("system:monitoring")?),
        ("a certificate without rights", member("guests")?),
        ("the same and the admin's token", member("guests")?.with_token(cluster.sandbox.password("admin"))),
        ("an expired certificate", master(issuer, |it| it.not_after = rcgen::date_time_ymd(2001, 1, 1))?),
        (
            "a server's",
            master(issuer, |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth])?,
        ),
        ("a stranger's certificate", stranger.clone()),
        ("the same and the admin's token", stranger.with_token(cluster.sandbox.password("admin"))),
    ])
}

#[tokio::test]
async fn each_caller_gets_the_status_that_kube_scheduler_gives() -> Result<()> {
    let (cluster, issuer) = (Cluster::start().await?, Issuer::new()?);
    issuer.publish(&cluster).await?;
    cluster.create(&may_monitor("rehearser")).await?;
    let own_authority = format!("--client-ca-file={}", cluster.sandbox.write("ca.crt", issuer.0.pem())?);
    let mut seen = BTreeSet::new();
    for args in [
        &[][..],
        &["--authentication-kubeconfig=", "--authorization-kubeconfig=", &own_authority],
        &["--authentication-skip-lookup", "--authorization-always-allow-paths=/readyz,/metrics/*"],
    ] {
        let (theirs, ours) = tokio::try_join!(
            StaticPod::start(&cluster, KubeScheduler, args),
            StaticPod::start(&cluster, Plimsoll, args)
        )?;
        let mut differences = Vec::new();
        for (name, caller) in callers(&cluster, &issuer)? {
            for path in PATHS {
                let (expected, got) =
                    tokio::try_join!(caller.status(&theirs, path), caller.status(&ours, path))?;
                differences
                    .extend((got != expected).then(|| format!("{name}, {path}: {got} for {expected}")));
                seen.insert(got);
            }
        }
        assert!(differences.is_empty(), "with {args:?}: {differences:#?}");
    }
    assert_eq!(seen, [200, 401, 403, 404].into());
    Ok(())
}

/// Each series on a page, with its labels in order.
async fn series(scheduler: &StaticPod, path: &str) -> Result<Vec<(String, Vec<(String, String)>, f64)>> {
    let (text, mut series) = (scheduler.get(path).await?, Vec::new());
    for line in text.lines().filter_map(|line| Line::parse(line).transpose()) {
        let line = line?;
        let labels: BTreeSet<_> =
            line.labels.iter().map(|(key, _)| (key.to_string(), line.label(key).to_string())).collect();
        series.push((line.name.to_string(), Vec::from_iter(labels), line.value));
    }
    series.sort_by_key(|(name, labels, _)| (name.clone(), labels.clone()));
    Ok(series)
}

#[tokio::test]
async fn the_pages_hold_what_kube_schedulers_do() -> Result<()> {
    let cluster = Cluster::start().await?;
    let sized = |name: &str, requests: Value, limits: Value| {
        container(requests).with(json!({"name": name, "resources": {"limits": limits}}))
    };
    let runtime = json!({"handler": "vm", "overhead": {"podFixed": {"cpu": "250m", "memory": "120Mi"}}});
    let containers = json!({
        "runtimeClassName": "vm",
        "initContainers": [
            sized("proxy", json!({"cpu": "125m"}), json!({"cpu": "500m"})).with(json!({"restartPolicy": "Always"})),
            sized("setup", json!({"cpu": "2"}), json!({"ephemeral-storage": "1Gi"})),
        ],
        "containers": [sized("main", json!({"memory": "1Gi"}), json!({"example.com/gpu": 2, "hugepages-2Mi": "4Mi"}))],
    });
    let pod_level = json!({"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "3", "memory": "1Gi"}}});
    let gone = pod("gone", "1");
    cluster.create(&may_hold_any_lease()).await?;
    cluster
        .create_all([named("node.k8s.io/v1", "RuntimeClass", "vm").with(runtime), node("a"), gone.clone()])
        .await?;
    let (theirs, ours) = tokio::try_join!(
        StaticPod::start(&cluster, KubeScheduler, &[]),
        StaticPod::start(&cluster, Plimsoll, &["--leader-elect-resource-name=own"])
    )?;
    tokio::try_join!(theirs.comes_to_lead(), ours.comes_to_lead())?;
    assert_eq!(StaticPod::start(&cluster, Plimsoll, &[]).await?.get("/metrics/resources").await?, "");
    assert_eq!(series(&ours, "/metrics/resources").await?.len(), 1);
    cluster.delete(&gone).await?;
    cluster
        .create_all([
            on("a", pod("done", "1")).with(json!({"status": {"phase": "Succeeded"}})),
            on("a", pod("complex", "0").spec(containers)),
            pod("whole", "1").spec(pod_level),
            pod("odd", "500m").spec(json!({"schedulerName": "a \"b\"\\\nc"})),
            pod("empty", "0"),
        ])
        .await?;
    until(async || {
        let (expected, got) =
            tokio::try_join!(series(&theirs, "/metrics/resources"), series(&ours, "/metrics/resources"))?;
        ensure!(got == expected && got.len() == 14, "{got:?} for {expected:?}");
        Ok(())
    })
    .await?;

    let stock = ["process_", "rest_client_", "leader_election_", "kubernetes_health"];
    for (path, least) in [("/metrics", 11), ("/metrics/slis", 3)] {
        let shapes = async |scheduler| {
            let all = series(scheduler, path).await?.into_iter();
            let kept = all.filter(|(name, ..)| stock.iter().any(|prefix| name.starts_with(prefix)));
            anyhow::Ok(
                kept.map(|(name, labels, _)| (name, labels.into_iter().map(|it| it.0).collect::<Vec<_>>()))
                    .collect(),
            )
        };
        let (expected, got): (BTreeSet<_>, BTreeSet<_>) = (shapes(&theirs).await?, shapes(&ours).await?);
        assert!(got.len() >= least && got.is_subset(&expected), "{got:?}");
    }
    assert!(ours.metric("process_resident_memory_bytes", ["", ""]).await? > 1e6);
    assert!(ours.metric("rest_client_requests_total", ["code", "200"]).await? > 10.0);
    let configz: Value = ours.get("/configz").await?.parse()?;
    assert_eq!(configz["componentconfig"]["profiles"][0]["schedulerName"], "default-scheduler");
    Ok(())
}

#[tokio::test]
async fn reviews_are_kept_and_without_the_api_server_it_is_alive_unready_and_closed() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.create(&may_monitor("rehearser")).await?;
    let proxy = Proxy::start_as(&cluster, User::KubeScheduler, |_| Some(Meddle::Refuse(503))).await?;
    let args =
        ["--authentication-token-webhook-cache-ttl=1h", "--authorization-webhook-cache-authorized-ttl=1h"];
    let mut scheduler = StaticPod::spawn(&cluster, Plimsoll, &proxy.kubeconfig, &args)?;
    let (anonymous, scraper) =
        (Caller::default(), Caller::default().with_token(cluster.sandbox.password("rehearser")));
    scheduler.answers("/livez").await?;
    assert_eq!(anonymous.status(&scheduler, "/healthz").await?, 200);
    assert_eq!(anonymous.status(&scheduler, "/readyz").await?, 500);
    assert_eq!(anonymous.status(&scheduler, "/metrics").await?, 500);
    assert_eq!(scraper.status(&scheduler, "/metrics").await?, 401);

    proxy.set_rule(|_| None);
    scheduler.answers("/readyz").await?;
    for _ in 0..3 {
        assert_eq!(scraper.status(&scheduler, "/metrics").await?, 200);
    }
    assert_eq!([proxy.count("/tokenreviews"), proxy.count("/subjectaccessreviews")], [2, 2]);

    // An authority counts from when the cluster publishes it, until it publishes another.
    let issuer = Issuer::new()?;
    let master = Caller::certified(issuer.issue("boss", "system:masters", |_| {})?);
    issuer.publish(&cluster).await?;
    master.comes_to_get(200, &scheduler, "/configz").await?;
    Issuer::new()?.publish(&cluster).await?;
    master.comes_to_get(401, &scheduler, "/configz").await
}

#[tokio::test]
async fn it_shows_the_given_certificate_or_keeps_its_own_and_speaks_only_the_given_versions() -> Result<()> {
    let cluster = Cluster::start().await?;
    let reaches = async |scheduler: &StaticPod, trusted: &str, version| {
        let client = reqwest::Client::builder().no_proxy().tls_version_max(version);
        let client = client.tls_certs_only([Certificate::from_pem(trusted.as_bytes())?]).build()?;
        anyhow::Ok(client.get(scheduler.url("/livez")).send().await.is_ok())
    };
    let issue = || {
        let authority = Authority::generate()?;
        let issued = authority.issue(&["127.0.0.1"], 1)?;
        cluster
            .sandbox
            .write("serving.crt", format!("\u{feff}{}", issued.certificate.replace('\n', "\r\n")))?;
        cluster.sandbox.write("serving.key", issued.key).map(|_| authority.certificate)
    };
    let first = issue()?;
    let args = [
        "--tls-cert-file=serving.crt",
        "--tls-private-key-file=serving.key",
        "--tls-min-version=VersionTLS13",
    ];
    let given = StaticPod::start(&cluster, Plimsoll, &args).await?;
    assert!(reaches(&given, &first, tls::Version::TLS_1_3).await?);
    assert!(!reaches(&given, &first, tls::Version::TLS_1_2).await?);
    assert!(reaches(&given, &issue()?, tls::Version::TLS_1_3).await?);

    // Each takes over the other's folder.
    for (folder, contenders) in [("ours", [Plimsoll, KubeScheduler]), ("theirs", [KubeScheduler, Plimsoll])] {
        let mut kept = None;
        for contender in contenders {
            let scheduler = StaticPod::start(&cluster, contender, &["--cert-dir", folder]).await?;
            let chain =
                std::fs::read_to_string(cluster.sandbox.folder().join(folder).join("kube-scheduler.crt"))?;
            let chain = kept.get_or_insert(chain);
            let root = &chain[chain.rfind("-----BEGIN").context("no certificate")?..];
            assert!(reaches(&scheduler, root, tls::Version::TLS_1_2).await?, "{contender:?} in {folder}");
        }
    }
    Ok(())
}
