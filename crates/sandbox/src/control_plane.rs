//! etcd, the API server, and the users that it knows.

use anyhow::Result;
use kube::Client;
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::objects::{With, named};
use crate::{Objects, Process, Sandbox, free_port, store};

/// The file in the sandbox with the certificate that the API server shows to kubelets.
pub(crate) const KUBELET_CLIENT: &str = "kubelet-client.crt";

/// Who a kubeconfig is for.
#[derive(Clone, Copy, Debug)]
pub enum User {
    /// May do anything.
    Admin,
    /// The chart's service account of this name.
    Collector,
    /// Likewise.
    Annotator,
    /// Likewise.
    Scheduler,
    /// Likewise.
    Credentials,
    /// May read everything and place pods, but may not write to volumes or claims.
    Rehearser,
    /// `system:kube-scheduler`, with the rights that Kubernetes gives it.
    KubeScheduler,
}

impl User {
    const ALL: [Self; 7] = [
        Self::Admin,
        Self::Collector,
        Self::Annotator,
        Self::Scheduler,
        Self::Credentials,
        Self::Rehearser,
        Self::KubeScheduler,
    ];

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Its line in the API server's file of tokens.
    pub fn entry(self, token: &str) -> String {
        let (user, group) = match self {
            Self::Admin => (self.name(), "system:masters"),
            Self::Rehearser => (self.name(), "rehearsers"),
            Self::KubeScheduler => ("system:kube-scheduler".into(), "system:authenticated"),
            _ => {
                (format!("system:serviceaccount:default:plimsoll-{}", self.name()), "system:serviceaccounts")
            }
        };
        format!("{token},{user},{user},{group}\n")
    }
}

pub(crate) struct ControlPlane {
    pub(crate) api_server: Process,
    /// The API server's program.
    pub(crate) release: Tool,
    _etcd: Process,
    pub(crate) admin: Objects,
}

impl ControlPlane {
    /// With `has_controllers` false, admission does not wait for what only the controller manager provides.
    pub(crate) async fn start(
        sandbox: &Sandbox,
        release: Tool,
        has_controllers: bool,
        args: &[String],
    ) -> Result<Self> {
        let [etcd_url, peer_url] =
            [free_port()?, free_port()?].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = Tool::ETCD.command()?;
        etcd.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")))
            .args(["--data-dir=etcd", "--heartbeat-interval=20", "--election-timeout=100"])
            .args([
                format!("--listen-client-urls={etcd_url}"),
                format!("--advertise-client-urls={etcd_url}"),
                format!("--listen-peer-urls={peer_url}"),
                format!("--initial-advertise-peer-urls={peer_url}"),
                format!("--initial-cluster=default={peer_url}"),
            ]);
        let etcd = sandbox.spawn(etcd)?;

        let (port, mut tokens) = (free_port()?, Vec::new());
        for user in User::ALL {
            let token = sandbox.password(&user.name());
            tokens.push(user.entry(&token));
            let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": sandbox.folder().join("tls/apiserver.crt")});
            sandbox.write(&format!("{}.kubeconfig", user.name()), kubeconfig(&cluster, &token))?;
        }
        let key = rcgen::KeyPair::generate()?;
        let mut command = release.command()?;
        command.args([
            format!("--etcd-servers={etcd_url}"),
            format!("--secure-port={port}"),
            format!("--token-auth-file={}", sandbox.write("tokens.csv", tokens.concat())?),
            format!("--service-account-key-file={}", sandbox.write("accounts.pub", key.public_key_pem())?),
            format!(
                "--service-account-signing-key-file={}",
                sandbox.write("accounts.key", key.serialize_pem())?
            ),
        ]);
        // A real kubelet trusts this very certificate, for the API server's proxy and for port forwarding.
        let mut subject = rcgen::CertificateParams::default();
        subject.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
        command.args([
            format!(
                "--kubelet-client-certificate={}",
                sandbox.write(KUBELET_CLIENT, subject.self_signed(&key)?.pem())?
            ),
            format!("--kubelet-client-key={}", sandbox.write("kubelet-client.key", key.serialize_pem())?),
        ]);
        command.args([
            "--kubelet-preferred-address-types=InternalIP",
            "--cert-dir=tls",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--allow-privileged",
        ]);
        command.args(
            (!has_controllers).then_some("--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"),
        );
        command.args(args);
        let mut api_server = sandbox.spawn(command)?;
        let path = kubeconfig_path(sandbox, User::Admin);
        api_server.ready(async || is_ready(&store::client(&path).await?).await).await?;
        Ok(Self { api_server, release, _etcd: etcd, admin: Objects::at(&path).await? })
    }
}

pub(crate) async fn is_ready(client: &Client) -> Result<()> {
    for path in ["/readyz", "/api/v1/namespaces/default"] {
        client.request_text(http::Request::get(path).body(Vec::new())?).await?;
    }
    Ok(())
}

pub(crate) fn kubeconfig_path(sandbox: &Sandbox, user: User) -> String {
    sandbox.folder().join(format!("{}.kubeconfig", user.name())).display().to_string()
}

/// A kubeconfig with these settings for its cluster.
pub fn kubeconfig(cluster: &Value, token: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "plimsoll",
        "clusters": [{"name": "plimsoll", "cluster": cluster}],
        "users": [{"name": "plimsoll", "user": {"token": token}}],
        "contexts": [{"name": "plimsoll", "context": {"cluster": "plimsoll", "user": "plimsoll"}}],
    });
    config.to_string()
}

/// The role of [`User::Rehearser`], and its binding.
pub(crate) fn rehearsers_role() -> [Value; 2] {
    let (group, name) = ("rbac.authorization.k8s.io", User::Rehearser.name());
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["*"], "resources": ["pods/binding", "pods/status", "events"], "verbs": ["create", "patch"]},
    ]);
    let binding = json!({
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": group, "kind": "User", "name": name}],
    });
    [("ClusterRole", json!({"rules": rules})), ("ClusterRoleBinding", binding)]
        .map(|(kind, body)| named(&format!("{group}/v1"), kind, &name).with(body))
}
