//! The pages' addresses. Names go in the query, so that every page is in one folder and all links are relative.

use std::time::Duration;

use url::form_urlencoded::{self, Serializer};

use crate::cluster;

/// A search is cut to this many characters, and no name is longer.
const LONGEST: usize = 253;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Route {
    Cluster { search: String, by_memory: bool },
    Node { name: String },
    Pod { namespace: String, name: String, node: Option<String> },
    Workload { namespace: String, kind: String, name: String },
    Decisions { search: String },
    Savings,
    Shadow,
    Doctor,
}

impl Route {
    /// `None` if there is no such page, or a name is none that Kubernetes allows.
    pub(super) fn parse(path: &str, query: &str) -> Option<Self> {
        let text = |key: &str| {
            let (_, value) = form_urlencoded::parse(query.as_bytes()).find(|(other, _)| other == key)?;
            Some(value.trim().chars().take(LONGEST).collect::<String>())
        };
        let name = |key| cluster::name(&text(key)?).ok();
        let search = text("q").unwrap_or_default();
        Some(match path {
            "" => Self::Cluster { search, by_memory: text("by").is_some_and(|by| by == "memory") },
            "node" => Self::Node { name: name("name")? },
            "pod" => Self::Pod { namespace: name("namespace")?, name: name("name")?, node: name("node") },
            // A controller that is not built in may have any name.
            "workload" => {
                Self::Workload { namespace: name("namespace")?, kind: text("kind")?, name: text("name")? }
            }
            "decisions" => Self::Decisions { search },
            "savings" => Self::Savings,
            "shadow" => Self::Shadow,
            "doctor" => Self::Doctor,
            _ => return None,
        })
    }

    pub(super) fn title(&self) -> String {
        match self {
            Self::Cluster { .. } => "Cluster".into(),
            Self::Node { name } => format!("Node {name}"),
            Self::Pod { namespace, name, .. } => format!("Pod {namespace}/{name}"),
            Self::Workload { namespace, kind, name } => format!("{kind} {namespace}/{name}"),
            Self::Decisions { .. } => "Decisions".into(),
            Self::Savings => "Savings and moves".into(),
            Self::Shadow => "Shadow".into(),
            Self::Doctor => "Doctor".into(),
        }
    }

    /// The command that prints the same.
    pub(super) fn command(&self) -> String {
        match self {
            Self::Cluster { .. } => "top".into(),
            Self::Node { name } => format!("explain node/{name}"),
            Self::Pod { namespace, name, .. } => format!("explain -n {namespace} {name}"),
            Self::Workload { namespace, .. } => format!("waste -n {namespace}"),
            Self::Decisions { .. } => "decisions -A".into(),
            Self::Savings => "savings".into(),
            Self::Shadow => "shadow".into(),
            Self::Doctor => "doctor".into(),
        }
    }

    /// How long its figures stand. Sizes take a list of every pod of the cluster, so those stand longest.
    pub(super) fn lasts(&self) -> Duration {
        Duration::from_secs(match self {
            Self::Cluster { .. } => 2,
            Self::Node { .. } | Self::Pod { .. } | Self::Decisions { .. } => 3,
            Self::Shadow | Self::Doctor => 10,
            Self::Workload { .. } | Self::Savings => 60,
        })
    }
}

fn link(page: &str, query: &[(&str, &str)]) -> String {
    let stated = query.iter().filter(|(_, value)| !value.is_empty());
    format!("{page}?{}", Serializer::new(String::new()).extend_pairs(stated).finish())
}

pub(super) fn to_node(name: &str) -> String {
    link("node", &[("name", name)])
}

/// `node` may be empty.
pub(super) fn to_pod(namespace: &str, name: &str, node: &str) -> String {
    link("pod", &[("namespace", namespace), ("name", name), ("node", node)])
}

pub(super) fn to_workload(namespace: &str, kind: &str, name: &str) -> String {
    link("workload", &[("namespace", namespace), ("kind", kind), ("name", name)])
}

/// Jaeger's address comes from the cluster, and could be a script.
pub(super) fn is_web(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_back_to_its_name_and_a_path_cannot_be_smuggled_in() {
        let (namespace, kind, name) =
            ("shop".to_owned(), "Controller".to_owned(), "a&kind=b #\"<i>".to_owned());
        let link = to_workload(&namespace, &kind, &name);
        let (path, query) = link.split_once('?').unwrap();
        assert!(Route::parse(path, query) == Some(Route::Workload { namespace, kind, name }));
        assert!(Route::parse("pod", "namespace=a&name=..%2Fsecrets").is_none());
        assert!(is_web("https://jaeger/trace/1") && !is_web("javascript:alert(1)//trace/1"));
    }
}
