//! In place of kube-scheduler: its command line, its identity and its Lease.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use plimsoll_sandbox::objects::{With, condition, named, node, pod};
use plimsoll_sandbox::preemption::Contender::{KubeScheduler, Plimsoll};
use plimsoll_sandbox::preemption::priority_classes;
use plimsoll_sandbox::{Cluster, Process, Sandbox, Service, User, free_port, until, until_within};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::binding::events;
use crate::preemption::{low, ranked, until_terminating};
use crate::support::static_pod::{
    StaticPod, by_default, kubeadm_command, may_hold_any_lease, shared_lease, write_config,
};
use crate::support::{ensure_holds, on, on_each};
use crate::volumes::{claim, user, volume};

on_each!({on_1_30: OLDER_KUBE_APISERVER, on_1_34: KUBE_APISERVER} [
    the_main_path_passes_in_place_of_kube_scheduler_and_beside_it,
]);

async fn the_main_path_passes_in_place_of_kube_scheduler_and_beside_it(api_server: Tool) -> Result<()> {
    let cluster = Cluster::start_with(api_server, false).await?;
    let _volumes = cluster.controller_manager(&["--controllers=persistentvolume-binder"])?;
    let class =
        json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    cluster.create_all(priority_classes()).await?;
    cluster.create(&named("storage.k8s.io/v1", "StorageClass", "late").with(class)).await?;

    let mut stand_in = StaticPod::start(&cluster, Plimsoll, &[]).await?;
    main_path(&cluster, "default-scheduler").await?;
    hands_back(&cluster, &mut stand_in.process, &shared_lease()).await?;

    let args = ["--kubeconfig", &cluster.kubeconfig(User::Scheduler)];
    let mut beside = Service::start(&cluster.sandbox, "scheduler", &args).await?;
    main_path(&cluster, "plimsoll").await?;
    hands_back(&cluster, &mut beside.process, &named("coordination.k8s.io/v1", "Lease", "plimsoll")).await
}

/// Waits, wakes, binds, claims a volume and preempts, on a node that has the scheduler's name.
async fn main_path(cluster: &Cluster, scheduler: &str) -> Result<()> {
    let name = |role| format!("{role}-{scheduler}");
    let own = |pod: Value| {
        pod.spec(json!({"schedulerName": scheduler, "nodeSelector": {"kubernetes.io/hostname": scheduler}}))
    };
    let web = cluster.create(&own(ranked(&name("web"), "1", "high"))).await?;
    cluster.waits_with(&web, "").await?;
    cluster.create(&node(scheduler)).await?;
    assert_eq!(cluster.node_of(&web).await?, scheduler);
    events(cluster, &name("web"), "Scheduled").await?;

    let data = name("data");
    cluster.create_all([volume(&data, "5Gi", scheduler), claim(&data)]).await?;
    cluster.place(&own(user(&data)).spec(json!({"priorityClassName": "high"}))).await?;
    assert_eq!(cluster.get(&claim(&data)).await?["spec"]["volumeName"], *data);

    let victim = cluster.create(&on(scheduler, low(&name("victim"), "6"))).await?;
    let preemptor = cluster.create(&own(ranked(&name("preemptor"), "6", "high"))).await?;
    events(cluster, &name("victim"), "Preempted").await?;
    until_terminating(cluster, &victim).await?;
    assert_eq!(
        condition(&cluster.get(&victim).await?, "DisruptionTarget")["reason"],
        "PreemptionByScheduler"
    );
    cluster.delete(&victim).await?;
    cluster.node_of(&preemptor).await.map(drop)
}

async fn hands_back(cluster: &Cluster, leader: &mut Process, lease: &Value) -> Result<()> {
    assert!(cluster.get(lease).await?["spec"]["holderIdentity"].is_string());
    ensure!(leader.stop().await?.success(), "{}", leader.log());
    assert_eq!(cluster.get(lease).await?["spec"]["holderIdentity"], Value::Null);
    Ok(())
}

/// Each 40 pods in a row exactly fill five nodes of their own, so a leader that has missed a binding overfills one.
async fn create_burst(cluster: &Cluster, pods: Range<usize>) -> Result<()> {
    let member = |index: usize| {
        by_default(pod(&format!("burst-{index}"), "1"))
            .spec(json!({"nodeSelector": {"group": (index / 40).to_string()}}))
    };
    let creations = stream::iter(pods).map(async |index| cluster.create(&member(index)).await.map(drop));
    creations.buffered(8).try_collect().await
}

#[tokio::test]
async fn leadership_passes_from_kube_scheduler_and_back_in_a_burst() -> Result<()> {
    let cluster = Cluster::start().await?;
    let nodes =
        (0..250).map(|index| node(&format!("n{index}")).labels(json!({"group": (index / 5).to_string()})));
    cluster.create_all(nodes).await?;
    let mut first = StaticPod::start(&cluster, KubeScheduler, &[]).await?;
    first.comes_to_lead().await?;
    let mut second = StaticPod::start(&cluster, Plimsoll, &[]).await?;
    assert!(!second.leads().await?);

    // Each leader is stopped while pods arrive, and enough are held back that the next has work too.
    let (_, ()) = tokio::try_join!(
        async { first.has_bound(100).await.and(first.process.stop().await) },
        create_burst(&cluster, 0..700),
    )?;
    second.comes_to_lead().await?;
    let third = StaticPod::start(&cluster, KubeScheduler, &[]).await?;
    let (ending, ()) = tokio::try_join!(
        async { second.has_bound(750).await.and(second.process.stop().await) },
        create_burst(&cluster, 700..1700),
    )?;
    assert!(ending.success(), "{}", second.process.log());
    create_burst(&cluster, 1700..2000).await?;

    let (pods, unbound) =
        (Api::<Pod>::all(cluster.client()), ListParams::default().fields("spec.nodeName=").limit(1));
    until_within(Duration::from_mins(3), async || {
        pods.list(&unbound)
            .await?
            .items
            .pop()
            .map_or(Ok(()), |pod| anyhow::bail!("{} is stranded", json!(pod)))
    })
    .await?;
    let (mut on_node, mut by_plimsoll) = (BTreeMap::<_, u32>::new(), 0);
    for pod in cluster.pods().await? {
        by_plimsoll += u32::from(pod.annotations().contains_key("plimsoll.dev/trace-id"));
        *on_node.entry(pod.spec.and_then(|spec| spec.node_name)).or_default() += 1;
    }
    assert!(on_node.len() == 250 && on_node.values().all(|pods| *pods == 8), "{on_node:?}");
    assert!((750..=1600).contains(&by_plimsoll), "{by_plimsoll}");
    third.has_bound(300).await?;
    assert_eq!(cluster.get(&shared_lease()).await?["spec"]["leaseTransitions"], 2);
    Ok(())
}

#[tokio::test]
async fn a_holder_is_waited_for_as_long_as_it_has_asked_whatever_our_own_duration_is() -> Result<()> {
    let cluster = Cluster::start().await?;
    let theirs = json!({"holderIdentity": "gone", "leaseDurationSeconds": 12, "leaseTransitions": 4});
    cluster.create(&shared_lease().spec(theirs)).await?;
    let (started, args) =
        (Instant::now(), ["--leader-elect-lease-duration=6500ms", "--leader-elect-renew-deadline", "6s"]);
    StaticPod::start(&cluster, Plimsoll, &args).await?.comes_to_lead().await?;
    assert!(started.elapsed() >= Duration::from_secs(12));
    let ours = cluster.get(&shared_lease()).await?["spec"].take();
    assert_eq!([&ours["leaseDurationSeconds"], &ours["leaseTransitions"]], [7, 5]);
    Ok(())
}

/// The ports on which a process listens, in hexadecimal.
fn listening(process: u32) -> Result<Vec<String>> {
    let links =
        std::fs::read_dir(format!("/proc/{process}/fd"))?.flatten().flat_map(|it| it.path().read_link());
    let files: Vec<_> = links.map(|link| link.display().to_string()).collect();
    let tables: String =
        ["tcp", "tcp6"].iter().flat_map(|it| std::fs::read_to_string(format!("/proc/net/{it}"))).collect();
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, "0A", _, _, _, _, _, inode, ..] if files.contains(&format!("socket:[{inode}]")) => {
            local.split(':').nth(1).map(String::from)
        }
        _ => None,
    };
    Ok(tables.lines().filter_map(port).collect())
}

#[tokio::test]
async fn with_a_file_only_the_elections_flags_count_and_its_limit_on_requests_holds() -> Result<()> {
    let cluster = Cluster::start().await?;
    let file = json!({
        "clientConnection": {"kubeconfig": cluster.kubeconfig(User::KubeScheduler), "qps": 2, "burst": 1},
        "leaderElection": {"leaderElect": false, "leaseDuration": "40s", "resourceName": "of-the-file"},
        "profiles": [{"schedulerName": "batch"}],
    });
    let config = format!("--config={}", write_config(&cluster, file)?);
    let args =
        [&config, "--kubeconfig=absent", "--kube-api-qps=1000", "--leader-elect-resource-name=of-the-flag"];
    // kube-scheduler's own role covers only its own Lease.
    cluster.create(&may_hold_any_lease()).await?;
    let pods: Vec<_> =
        (0..7).map(|index| pod(&format!("p{index}"), "1").spec(json!({"schedulerName": "batch"}))).collect();
    let scheduler = StaticPod::start(&cluster, Plimsoll, &args).await?;
    scheduler.comes_to_lead().await?;
    let lease = shared_lease().with(json!({"metadata": {"name": "of-the-flag"}}));
    assert_eq!(cluster.get(&lease).await?["spec"]["leaseDurationSeconds"], 40);
    assert_eq!(listening(scheduler.process.id())?, [format!("{:04X}", scheduler.port)]);
    ensure_holds(&scheduler.process.log(), "--kubeconfig is ignored")?;

    let started = Instant::now();
    cluster.create_all([node("a")].into_iter().chain(pods)).await?;
    scheduler.has_bound(7).await?;
    assert!(started.elapsed() >= Duration::from_secs(3));
    Ok(())
}

#[tokio::test]
async fn it_starts_from_the_command_line_of_k3s_and_with_another_server_than_the_kubeconfigs() -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut kubeconfig: Value = std::fs::read_to_string(cluster.kubeconfig(User::KubeScheduler))?.parse()?;
    let nowhere = format!("https://127.0.0.1:{}", free_port()?);
    let server = std::mem::replace(&mut kubeconfig["clusters"][0]["cluster"]["server"], nowhere.into());
    let issued = plimsoll_credentials::Authority::generate()?.issue(&["127.0.0.1"], 1)?;
    let http = format!("127.0.0.1:{}", free_port()?);
    let args = [
        format!("--kubeconfig={}", cluster.sandbox.write("elsewhere", kubeconfig.to_string())?),
        format!("--master={}", server.as_str().context("no server")?),
        format!("--tls-cert-file={}", cluster.sandbox.write("serving.crt", issued.certificate)?),
        format!("--tls-private-key-file={}", cluster.sandbox.write("serving.key", issued.key)?),
        format!("--http-addr={http}"),
    ];
    let further =
        ["--profiling=false", "--leader-elect=false", "--v=2", "--vmodule=", "--logging-format=json"];
    let scheduler =
        StaticPod::start(&cluster, Plimsoll, &[args.each_ref().map(String::as_str), further].concat())
            .await?;
    cluster.create(&node("a")).await?;
    cluster.place(&by_default(pod("web", "1"))).await?;
    assert!(cluster.get(&shared_lease()).await.is_err());
    assert_eq!(listening(scheduler.process.id())?.len(), 2);
    until(async || {
        scheduler.process.log().lines().try_for_each(|line| Ok(line.parse::<Value>().map(drop)?))
    })
    .await
}

#[test]
fn every_flag_of_kube_scheduler_is_known() -> Result<()> {
    let run =
        |contender, args: &[&str]| anyhow::Ok(kubeadm_command(contender, "none", 0)?.args(args).output()?);
    let help = String::from_utf8(run(KubeScheduler, &["--help"])?.stdout)?;
    let entries =
        help.lines().filter_map(|line| line.strip_prefix("      --").or(line.strip_prefix("  -v, --")));
    let flags: Vec<_> = entries.filter_map(|line| line.split([' ', '[']).next()).collect();
    assert!(flags.len() > 50, "{flags:?}");
    for flag in flags {
        let complaint = String::from_utf8(run(Plimsoll, &[&format!("--{flag}=1"), "--help"])?.stderr)?;
        assert!(!complaint.contains("unexpected argument"), "{complaint}");
    }
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_honoured_stops_the_start_by_name() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let server = json!({"server": format!("http://127.0.0.1:{}", free_port()?)});
    let kubeconfig = sandbox.write("kubeconfig", plimsoll_sandbox::kubeconfig(&server, "none"))?;
    let head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";
    sandbox.write("plain.yaml", head)?;
    sandbox.write("misspelt.yaml", format!("{head}profile: []\n"))?;
    for (args, cause) in [
        ("--tls-sni-cert-key=a.crt,a.key", "--tls-sni-cert-key"),
        ("--requestheader-client-ca-file=ca.crt", "--requestheader-client-ca-file"),
        ("--feature-gates=AllAlpha=true", "AllAlpha"),
        ("--leader-elect-resource-lock=endpoints", "--leader-elect-resource-lock"),
        ("--leader-elect-renew-deadline=1m", "renew deadline (60s)"),
        ("--leader-elect-retry-period=2", "--leader-elect-retry-period"),
        ("--tls-cert-file=absent.crt --tls-private-key-file=absent.key", "absent.crt"),
        ("--tls-cert-file=plain.yaml", "--tls-private-key-file"),
        ("--tls-cipher-suites=TLS_RSA_WITH_RC4_128_SHA", "--tls-cipher-suites"),
        ("--client-ca-file=plain.yaml", "--client-ca-file: plain.yaml holds no PEM"),
        ("--authentication-tolerate-lookup-failure=false", "extension-apiserver-authentication"),
        ("--authorization-kubeconfig=absent", "--authorization-kubeconfig absent"),
        ("--config=misspelt.yaml", "profile"),
        ("--config=plain.yaml", "clientConnection.kubeconfig"),
        ("--scheduler-name=plimsoll", "--scheduler-name"),
        ("--shadow", "--shadow"),
    ] {
        let mut command = kubeadm_command(Plimsoll, &kubeconfig, free_port()?)?;
        command.args(args.split(' ')).env_remove("KUBERNETES_SERVICE_HOST");
        let mut process = sandbox.spawn(command)?;
        assert!(!process.ended().await?.success(), "{args}");
        ensure_holds(&process.log(), cause)?;
    }
    Ok(())
}
