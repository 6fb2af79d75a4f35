//! The Helm chart. The sandbox runs each service under its roles and its NATS user.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::e2e::output;

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// What `helm template` prints for the release `plimsoll` in the namespace `default`, with these values.
pub fn render(values: &Value) -> Result<String> {
    let mut helm = Tool::HELM.command()?;
    helm.args(["template", "plimsoll", "--namespace=default"]).arg(repository("k8s/plimsoll"));
    let output = helm.arg(format!("--set-json={values}")).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The objects in a file of YAML.
pub fn parse(yaml: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple::<Value>(yaml)?.into_iter().filter(Value::is_object).collect())
}

/// Installs the chart in `folder` as the release `plimsoll`, or upgrades to it. Returns what Helm says.
pub fn install(kubeconfig: &str, folder: &Path, args: &[&str]) -> Result<String> {
    let mut helm = Tool::HELM.command()?;
    helm.args(["upgrade", "--install", "plimsoll", "--namespace=plimsoll", "--create-namespace"]);
    output(helm.arg(folder).args(["--kubeconfig", kubeconfig]).args(args))
}

/// A user of NATS who may do anything.
pub const ADMIN: &str = "{user: admin, password: $ADMIN_PASSWORD}";

/// With a collector that needs Nodes and pods, and a plain NATS with a user for the tests themselves.
pub(crate) fn objects() -> Result<&'static [Value]> {
    static OBJECTS: LazyLock<Result<Vec<Value>>> = LazyLock::new(|| {
        let nats = json!({"extraUsers": [ADMIN], "tls": {"enabled": false}});
        parse(&render(&json!({"collector": {"source": "kubelet"}, "nats": nats}))?)
    });
    OBJECTS.as_deref().map_err(|error| anyhow!("cannot render the chart: {error:#}"))
}

pub(crate) fn roles() -> Result<impl Iterator<Item = Value>> {
    Ok(objects()?.iter().filter(|object| object["apiVersion"] == "rbac.authorization.k8s.io/v1").cloned())
}

/// The configuration of NATS among the chart's objects.
pub fn nats_config(objects: &[Value]) -> Result<&str> {
    objects
        .iter()
        .find_map(|object| object["data"]["nats.conf"].as_str())
        .context("the chart has no nats.conf")
}
