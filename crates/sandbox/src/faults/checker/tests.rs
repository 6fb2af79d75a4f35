use serde_json::json;

use super::*;
use crate::devices::claim;
use crate::objects::{With, pod, term};

fn on(node: &str, pod: Value) -> Value {
    pod.spec(json!({"nodeName": node}))
}

fn allocated(name: &str, node: &str, device: &str) -> Value {
    claim(name, [])
        .with(json!({"status": {"allocation": {"devices": {"results": [{"pool": node, "device": device}]}}}}))
}

fn broken(pods: &[Value], claims: &[Value]) -> Option<Rule> {
    let [pods, claims] = [pods, claims].map(|objects| objects.iter().cloned().collect::<Snapshot>());
    let always = pods.0.values().try_for_each(|pod| pods.check_pod(pod)).and(claims.check_claims());
    always.and(pods.check_at_rest(&claims)).err().map(|violation| violation.0)
}

#[test]
fn each_rule_of_pods_is_broken_by_the_first_pod_and_holds_without_it() {
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("web", "host")]}}});
    let on_port =
        |name| on("n01", pod(name, "1")).spec(json!({"containers": [{"ports": [{"hostPort": 80}]}]}));
    let spread = |name, node| {
        on(node, pod(name, "0")).labels(json!({PEERS: "3"})).spec(json!({"topologySpreadConstraints": [{}]}))
    };
    let member = |name| pod(name, "1").labels(json!({GANG: "job", PEERS: "2"}));
    let record = json!({"requests": [{"resource": "cpu", "declared": SIZED.1}]}).to_string();
    let noted = on("n01", pod("sized-2", "200m"))
        .with(json!({"metadata": {"annotations": {"plimsoll.dev/sizes": record}}}));
    for (rule, pods) in [
        (Rule::Requests, vec![on("n01", pod("web-1", "5")), on("n01", pod("web-2", "3001m"))]),
        (Rule::AntiAffinity, vec![on("n01", pod("web", "1")), on("n01", pod("db", "1")).spec(apart)]),
        (Rule::NodeSelector, vec![on("n01", pod("web", "1")).spec(json!({"nodeSelector": {"disk": "ssd"}}))]),
        (Rule::HostPorts, vec![on_port("web"), on_port("db")]),
        (Rule::Spread, vec![spread("s-1", "n20"), spread("s-2", "n30"), spread("s-3", "n01")]),
        (Rule::GangHeldBack, vec![on("n01", member("job-1")).labels(json!({HOPELESS: ""}))]),
        (Rule::GangWhole, vec![on("n01", member("job-1")), member("job-2")]),
        (Rule::Restorable, vec![pod("sized-1", "200m"), noted]),
        (Rule::NotStranded, vec![pod("web-1", "8"), pod("web-2", "9")]),
    ] {
        assert_eq!([broken(&pods, &[]), broken(&pods[1..], &[])], [Some(rule), None]);
    }
}

#[test]
fn a_device_is_in_one_claim_and_on_the_node_of_its_pod() {
    let (pods, own) = ([on("n45", pod("a", "1"))], allocated("a", "n45", "gpu-0"));
    assert_eq!(broken(&pods, &[own.clone(), allocated("b", "n45", "gpu-1")]), None);
    assert_eq!(broken(&pods, &[own, allocated("b", "n45", "gpu-0")]), Some(Rule::DeviceGivenOnce));
    assert_eq!(broken(&pods, &[allocated("a", "n46", "gpu-0")]), Some(Rule::DeviceOnItsNode));
}

#[test]
fn a_guarded_pod_that_is_terminating_no_longer_counts() {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let mut pods: Snapshot =
        (0..GUARDED.1).map(|index| pod(&format!("guarded-{index}"), "1").with(ready.clone())).collect();
    assert!(pods.check_budget().is_ok());
    pods.0.get_mut("guarded-0").unwrap()["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into();
    assert!(pods.check_budget().is_err());
}
