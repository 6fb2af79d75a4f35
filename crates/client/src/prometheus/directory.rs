//! Finds the Node that a target's labels mean.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use super::answer::Labels;

/// Nodes by their names and addresses.
pub struct Directory<'a> {
    names: HashSet<&'a str>,
    by_address: HashMap<String, Vec<&'a str>>,
}

impl<'a> Directory<'a> {
    /// The labels that may name a node, the most telling first.
    pub const LABELS: [&'static str; 4] = ["node", "nodename", "kubernetes_node", "instance"];

    /// Takes each Node's name, with every address and host name that it reports.
    pub fn new(nodes: impl IntoIterator<Item = (&'a String, &'a Vec<String>)>) -> Self {
        let (mut names, mut by_address) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
        for (name, addresses) in nodes {
            names.insert(name.as_str());
            for address in addresses {
                let nodes = by_address.entry(host(address)).or_default();
                if nodes.last() != Some(&name.as_str()) {
                    nodes.push(name.as_str());
                }
            }
        }
        Self { names, by_address }
    }

    /// The Nodes that the labels could mean. More than one is ambiguous.
    pub fn resolve(&self, labels: &Labels) -> Vec<&'a str> {
        let mut hosts = Self::LABELS.iter().filter_map(|label| labels.get(*label)).map(|value| host(value));
        let found = hosts.find_map(|host| match self.names.get(host.as_str()) {
            Some(name) => Some(vec![*name]),
            None => self.by_address.get(&host).cloned(),
        });
        found.unwrap_or_default()
    }
}

/// The host of `host`, `host:port` or `[ip]:port`, in one spelling.
fn host(text: &str) -> String {
    let without_port =
        text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(text, |parts| parts.0);
    let ip = [text, without_port]
        .into_iter()
        .find_map(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
    ip.map_or_else(|| without_port.to_lowercase(), |ip| ip.to_canonical().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_host_is_the_same() {
        for text in ["fd00::1:2", "[fd00::1:2]", "[FD00:0::1:2]:9100"] {
            assert_eq!(host(text), "fd00::1:2");
        }
        assert_eq!(["10.0.0.1:9100", "A.b:9100", "a.b"].map(host), ["10.0.0.1", "a.b", "a.b"]);
    }
}
