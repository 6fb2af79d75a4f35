//! Judges a list of pods. It shares no code with the scheduler, and knows only the pods that the flow makes.

use serde_json::Value;

/// The nodes, each of 8 cores. Those whose names end in `ssd` have that label.
pub(super) const NODES: [&str; 6] = ["a", "b", "c", "d", "e-ssd", "f-ssd"];
const MILLICORES: u64 = 8000;

fn millicores(pod: &Value) -> u64 {
    let text = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap_or("0");
    let whole = || text.parse::<u64>().map(|cores| cores * 1000);
    text.strip_suffix('m').map_or_else(whole, str::parse).unwrap_or(u64::MAX / 1000)
}

/// Why `pod` cannot be on `node` beside the `others`.
fn objection(pod: &Value, node: &str, others: &[&Value]) -> Option<String> {
    let port = |pod: &Value| pod["spec"]["containers"][0]["ports"][0]["hostPort"].as_u64();
    let repels = |from: &Value, to: &Value| {
        let term =
            &from["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0];
        term["labelSelector"]["matchLabels"]["app"] == to["metadata"]["labels"]["app"]
    };
    let total = millicores(pod) + others.iter().map(|other| millicores(other)).sum::<u64>();
    if total > MILLICORES {
        return Some(format!("{total} millicores are requested"));
    }
    if pod["spec"]["nodeSelector"]["disk"] == "ssd" && !node.ends_with("ssd") {
        return Some("it has no SSD".into());
    }
    let clashes = |other: &&&Value| {
        (port(pod).is_some() && port(pod) == port(other)) || repels(pod, other) || repels(other, pod)
    };
    others.iter().find(clashes).map(|other| format!("it clashes with {}", other["metadata"]["name"]))
}

fn beside<'a>(pods: &'a [Value], pod: &Value, node: &str) -> Vec<&'a Value> {
    pods.iter()
        .filter(|other| {
            other["spec"]["nodeName"] == node && other["metadata"]["name"] != pod["metadata"]["name"]
        })
        .collect()
}

/// A pod that is where it should not be.
pub(super) fn misplaced(pods: &[Value]) -> Option<String> {
    pods.iter().find_map(|pod| {
        let node = pod["spec"]["nodeName"].as_str()?;
        objection(pod, node, &beside(pods, pod, node))
            .map(|why| format!("{} is on {node}, but {why}", pod["metadata"]["name"]))
    })
}

/// A Pending pod that some node could take.
pub(super) fn stranded(pods: &[Value]) -> Option<String> {
    pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null()).find_map(|pod| {
        let node = NODES.iter().find(|node| objection(pod, node, &beside(pods, pod, node)).is_none())?;
        Some(format!("{} is Pending, but fits on {node}: {}", pod["metadata"]["name"], pod["status"]))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::{With, pod, term};

    #[test]
    fn it_sees_each_kind_of_fault() {
        let on_a = |pod: Value| pod.spec(json!({"nodeName": "a"}));
        let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("web", "host")]}}});
        let on_port =
            |name| on_a(pod(name, "1")).spec(json!({"containers": [{"ports": [{"hostPort": 80}]}]}));
        for pods in [
            vec![on_a(pod("web-1", "5")), on_a(pod("web-2", "3001m"))],
            vec![on_a(pod("web", "1")), on_a(pod("db", "1")).spec(apart)],
            vec![on_a(pod("web", "1")).spec(json!({"nodeSelector": {"disk": "ssd"}}))],
            vec![on_port("web"), on_port("db")],
        ] {
            assert!(misplaced(&pods).is_some() && misplaced(&pods[1..]).is_none(), "{pods:?}");
        }
        assert!(stranded(&[pod("web", "8")]).is_some() && stranded(&[pod("web", "9")]).is_none());
    }
}
