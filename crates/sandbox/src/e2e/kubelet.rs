//! Installs the chart on a real kubelet with containerd, and sees a pod placed, running and resized.
//!
//! It all runs in namespaces of its own for the network, mounts and processes, so it changes no setting of
//! the host's, and nothing outlives it. It needs root.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use super::images::{self, Cleanup, Image, tag};
use super::output;
use crate::chart::repository;
use crate::control_plane::KUBELET_CLIENT;
use crate::objects::{With, pod};
use crate::{Cluster, Process, User, sample, until, until_within};

const NODE: &str = "real";
const CGROUP: &str = "plimsoll-e2e";
/// From a range that is set aside for documentation. It exists only in our network namespace.
const NODE_IP: &str = "192.0.2.1";

/// Builds the images, and runs this program again, isolated, with `--images` and their archive.
pub fn run() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "a kubelet needs root");
    let (archive, _images) = (tempfile::NamedTempFile::new()?, Cleanup);
    println!("Building the images");
    images::build(&["plimsoll"])?;
    let others = [
        Image::new()?.tool(Tool::NATS_SERVER)?.import("nats", &[])?,
        Image::new()?.import("pause", &["sleep", "86400"])?,
    ];
    output(
        Command::new("docker")
            .args(["save", "--output"])
            .arg(archive.path())
            .arg(tag("plimsoll"))
            .args(others),
    )?;
    let mut isolated = Command::new("unshare");
    isolated.args(["--net", "--mount", "--pid", "--ipc", "--uts", "--fork", "--kill-child", "--mount-proc"]);
    // The shell stays as the first process, to collect the orphans that containerd leaves.
    isolated
        .args(["sh", "-c", r#""$@"; exit"#, "sh"])
        .arg(std::env::current_exe()?)
        .args(["kubelet", "--images"])
        .arg(archive.path());
    ensure!(cgroups().is_empty(), "the cgroup {CGROUP} exists: another run is under way, or has been killed");
    let result = cgroup_roots().try_for_each(std::fs::create_dir).context("cannot make a cgroup");
    let result = result.and_then(|()| plimsoll_tools::run(&mut isolated));
    // The cgroups are the one thing that outlives the namespaces.
    for ours in cgroups().into_iter().rev() {
        let _ = std::fs::remove_dir(ours);
    }
    result
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// Where the kubelet keeps its pods: once under version 2, and in each hierarchy under version 1.
fn cgroup_roots() -> impl Iterator<Item = PathBuf> {
    let root = Path::new("/sys/fs/cgroup");
    let hierarchies =
        if root.join("cgroup.controllers").exists() { vec![root.into()] } else { folders_in(root).collect() };
    hierarchies.into_iter().map(|hierarchy| hierarchy.join(CGROUP))
}

/// All that exist of those and in them, each after its parent.
fn cgroups() -> Vec<PathBuf> {
    let (mut all, mut next) = (cgroup_roots().filter(|root| root.is_dir()).collect::<Vec<_>>(), 0);
    while let Some(parent) = all.get(next) {
        all.extend(folders_in(parent));
        next += 1;
    }
    all
}

/// The rest, once isolated.
pub async fn run_isolated(images: &Path) -> Result<()> {
    ensure!(
        rustix::process::getppid().is_some_and(rustix::process::Pid::is_init),
        "--images is not for use by hand"
    );
    prepare()?;
    println!("Starting the control plane, containerd and the kubelet");
    let cluster = Cluster::start_with_controllers().await?;
    let node =
        (cluster.kube_scheduler(User::Admin, &[])?, containerd(&cluster, images).await?, kubelet(&cluster)?);
    let result = install_and_check(&cluster).await;
    if result.is_err() {
        let logs =
            output(Command::new("sh").args(["-c", "tail -n 8 /var/log/pods/*/*/*.log"])).unwrap_or_default();
        eprintln!("{}\n{logs}", node.2.last_words());
    }
    result
}

fn prepare() -> Result<()> {
    let script = format!(
        "for folder in /run /var/log /var/lib /dev/shm; do mount -t tmpfs tmpfs $folder; done
        mount --make-rshared /
        mkdir /run/cni
        ip link set lo up
        ip link add node type veth peer name peer
        ip address add {NODE_IP}/24 dev node
        ip link set node up
        ip link set peer up
        ip route add default dev node
        mount --bind /proc/sys /proc/sys
        mount -o remount,bind,ro /proc/sys
        for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \\
            kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
            file=$(mktemp -p /run); echo ${{setting#*=}} > $file; mount --bind $file /proc/sys/${{setting%=*}}
        done"
    );
    output(Command::new("sh").args(["-ec", &script])).map(drop)
}

async fn containerd(cluster: &Cluster, images: &Path) -> Result<Process> {
    let sandbox = &cluster.sandbox;
    // Without a network configuration the node is never ready, although no pod here uses one.
    std::fs::write(
        "/run/cni/stub.conflist",
        json!({"cniVersion": "0.4.0", "name": "stub", "plugins": [{"type": "loopback"}]}).to_string(),
    )?;
    let config = format!(
        r#"version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni.conf_dir = "/run/cni""#,
        tag("pause")
    );
    let mut command = Command::new("containerd");
    command.args(["--config", &sandbox.write("containerd.toml", config)?]);
    let mut containerd = sandbox.spawn(command)?;
    containerd.ready(async || output(Command::new("ctr").arg("version")).map(drop)).await?;
    output(Command::new("ctr").args(["--namespace=k8s.io", "images", "import"]).arg(images))?;
    Ok(containerd)
}

fn kubelet(cluster: &Cluster) -> Result<Process> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": cluster.sandbox.folder().join(KUBELET_CLIENT)}},
        "cgroupRoot": format!("/{CGROUP}"),
        "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": false,
        "failSwapOn": false,
        "volumePluginDir": "/run/volume-plugins",
        "evictionHard": {"memory.available": "10Mi"},
        "imageGCHighThresholdPercent": 100,
    });
    let mut command = Tool::KUBELET.command()?;
    command.args([
        "--config",
        &cluster.sandbox.write("kubelet.json", config.to_string())?,
        "--kubeconfig",
        &cluster.kubeconfig(User::Admin),
    ]);
    command.args(["--hostname-override", NODE, "--node-ip", NODE_IP]);
    cluster.sandbox.spawn(command)
}

async fn install_and_check(cluster: &Cluster) -> Result<()> {
    println!("Installing the chart");
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig(User::Admin))?)?;
    let server: reqwest::Url =
        kubeconfig["clusters"][0]["cluster"]["server"].as_str().context("no server")?.parse()?;
    let values = json!({
        "image": tag("plimsoll"),
        "imagePullPolicy": "Never",
        "hostNetwork": true,
        "policy": {"sizing": {"mode": "apply", "minHistory": "20s"}},
        "webhook": {"enabled": true}, "traceUrl": "http://jaeger.invalid",
        "collector": {"localKubelet": {"insecureTls": true}, "args": ["--usage-interval=10s"]},
        "apiServer": {"host": server.host_str(), "port": server.port()},
        "nats": {"image": tag("nats"), "url": format!("nats://{NODE_IP}:4222"), "tls": {"enabled": true}},
        "aggregator": {"replicas": 1, "url": format!("https://{NODE_IP}:7420")},
        "annotator": {"replicas": 1},
        "scheduler": {"replicas": 1},
    });
    let mut helm = Tool::HELM.command()?;
    helm.args([
        "install",
        "real-plimsoll",
        "--namespace=plimsoll",
        "--create-namespace",
        "--kubeconfig",
        &cluster.kubeconfig(User::Admin),
    ]);
    output(helm.arg(repository("k8s/plimsoll")).arg(format!("--set-json={values}")))?;
    until_within(Duration::from_secs(90), async || {
        let states = cluster
            .pods()
            .await?
            .into_iter()
            .map(|pod| Ok((pod.name_any(), serde_json::to_value(pod.status)?)));
        let states = states.collect::<Result<Vec<_>>>()?;
        let waiting: Vec<_> = states
            .iter()
            .filter(|(_, it)| it["phase"] != "Succeeded" && it["containerStatuses"][0]["ready"] != true)
            .collect();
        ensure!(
            states.len() == 6 && waiting.is_empty(),
            "of {} pods, these are not ready: {waiting:?}",
            states.len()
        );
        Ok(())
    })
    .await?;
    println!(
        "The services are ready, and the node's CPU is annotated as {}",
        sample::measured(cluster, NODE).await?
    );
    let metrics = async || crate::servers::get(&format!("http://{NODE_IP}:7441/metrics")).await;
    until(async || {
        metrics()
            .await?
            .contains(r#"plimsoll_scheduler_nodes{data="live"} 1"#)
            .then_some(())
            .context("the scheduler has no live load")
    })
    .await?;

    let container = json!({
        "name": "main", "image": tag("pause"), "imagePullPolicy": "Never",
        "command": ["sh", "-c", "while :; do :; done"],
        "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "300m"}},
    });
    let web = pod("web", "0").spec(json!({"hostNetwork": true, "containers": [container]}));
    cluster.place(&web).await?;
    let trace = until(async || {
        let mut pod = cluster.get(&web).await?;
        ensure!(pod["status"]["containerStatuses"][0]["state"]["running"].is_object(), "{}", pod["status"]);
        pod["metadata"]["annotations"]["plimsoll.dev/trace-id"]
            .take()
            .as_str()
            .map(String::from)
            .context("Plimsoll did not place it")
    });
    println!(
        "Plimsoll has placed a pod with live load over mutual TLS (trace {}), and it runs.",
        trace.await?
    );
    super::operator::check(cluster).await?;
    super::sizing::check(cluster, cgroups).await?;
    super::usage::check(cluster, NODE, NODE_IP).await
}
