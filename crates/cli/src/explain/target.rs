//! What is to be explained, as kubectl would name it.

use std::str::FromStr;

use crate::cluster;

#[derive(Debug, PartialEq)]
pub(super) enum Target {
    Pod(String),
    Node(String),
    Workload(&'static Kind, String),
}

/// A built-in kind of controller.
#[derive(Debug, PartialEq)]
pub(super) struct Kind {
    pub(super) name: &'static str,
    short: &'static str,
    /// The start of its objects' paths.
    api: &'static str,
}

pub(super) static KINDS: [Kind; 7] = [
    Kind { name: "Deployment", short: "deploy", api: "apis/apps/v1" },
    Kind { name: "StatefulSet", short: "sts", api: "apis/apps/v1" },
    Kind { name: "DaemonSet", short: "ds", api: "apis/apps/v1" },
    Kind { name: "ReplicaSet", short: "rs", api: "apis/apps/v1" },
    Kind { name: "Job", short: "job", api: "apis/batch/v1" },
    Kind { name: "CronJob", short: "cj", api: "apis/batch/v1" },
    Kind { name: "ReplicationController", short: "rc", api: "api/v1" },
];

impl Kind {
    pub(super) fn path(&self, namespace: &str) -> String {
        format!("/{}/namespaces/{namespace}/{}s", self.api, self.name.to_lowercase())
    }
}

/// One argument: a name, a kind, or both.
pub(super) fn word(text: &str) -> Result<String, String> {
    let checked = if text.contains('/') { text.parse::<Target>() } else { text.to_lowercase().parse() };
    checked.map(|_| text.into())
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (typed, name) = text.split_once('/').unwrap_or(("pod", text));
        // `kubectl get -o name` writes deployment.apps/web.
        let kind = typed.split('.').next().unwrap_or_default().to_lowercase();
        let is = |long: &str, short: &str| {
            [Some(&*kind), kind.strip_suffix('s')].contains(&Some(long)) || kind == short
        };
        let name = cluster::name(name)?;
        if is("pod", "po") {
            Ok(Self::Pod(name))
        } else if is("node", "no") {
            Ok(Self::Node(name))
        } else if let Some(kind) = KINDS.iter().find(|it| is(&it.name.to_lowercase(), it.short)) {
            Ok(Self::Workload(kind, name))
        } else {
            let kinds = KINDS.iter().map(|kind| kind.short).collect::<Vec<_>>().join(", ");
            Err(format!("{typed} is not a kind: expected pod, node, {kinds}. A namespace is given with -n"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_read_in_each_form_that_kubectl_takes() {
        for text in ["deploy/web", "deployment/web", "Deployments/web", "deployment.apps/web"] {
            assert_eq!(text.parse(), Ok(Target::Workload(&KINDS[0], "web".into())), "{text}");
        }
        assert_eq!("no/a.b".parse(), Ok(Target::Node("a.b".into())));
        assert_eq!("node".parse(), Ok(Target::Pod("node".into())));
        assert!("shop/web".parse::<Target>().is_err_and(|error| error.contains("-n")));
        assert!("pod/../x".parse::<Target>().is_err());
    }
}
