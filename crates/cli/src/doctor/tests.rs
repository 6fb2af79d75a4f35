//! What is said of the chart's pods.

use serde_json::{Value, json};

use super::finding::Fault;
use super::pods::{Controller, Inventory};
use super::trouble::Remark;
use super::*;

/// Each service has one ready pod, besides these.
fn inventory(unready: &[(Part, Value)]) -> Inventory {
    let mut inventory = Inventory { pods: Part::SERVICES.map(|it| (it, 1)).into(), ..Inventory::default() };
    for (part, pod) in unready {
        let mut pod = pod.clone();
        pod["metadata"] = json!({"name": format!("{}-0", part.name()), "namespace": "plimsoll"});
        pod["spec"]["containers"] = json!([]);
        inventory.unready.push((*part, serde_json::from_value(pod).unwrap()));
        *inventory.pods.entry(*part).or_default() += 1;
    }
    inventory
}

fn remark(inventory: &mut Inventory, [kind, name, reason, message]: [&str; 4]) {
    let remark = Remark { reason: reason.into(), message: message.into() };
    inventory.evidence.remarks.insert((kind.into(), name.into()), remark);
}

fn roots(inventory: &Inventory) -> Vec<String> {
    let findings = Report::of(inventory.examine()).findings.into_iter();
    let roots = findings.filter(|it| it.state != State::Ok && it.follows_from.is_none());
    roots.map(|it| format!("{}: {}", it.subject, it.detail)).collect()
}

fn container(status: &Value) -> Value {
    let mut status = status.clone();
    (status["name"], status["image"]) = ("main".into(), "app:1".into());
    json!({"spec": {"nodeName": "a"}, "status": {"containerStatuses": [status]}})
}

fn waiting(reason: &str, message: &str) -> Value {
    container(&json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

fn unplaced(message: &str) -> Value {
    json!({
        "spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]},
    })
}

#[test]
fn each_way_in_which_a_pod_fails_is_named() {
    let crashed = |end: Value| {
        container(
            &json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": end}}),
        )
    };
    for (pod, expected) in [
        (json!({}), "is Pending, and no scheduler has answered it"),
        (unplaced("3 Insufficient cpu."), "is Pending, as no node takes it: 3 Insufficient cpu"),
        (
            unplaced("unbound PersistentVolumeClaims"),
            "is Pending on its claim data: unbound PersistentVolumeClaims",
        ),
        (json!({"spec": {"nodeName": "a"}, "status": {}}), "has not started yet"),
        (waiting("ErrImagePull", "not found"), "cannot pull the image app:1: not found"),
        (waiting("CreateContainerConfigError", "root"), "cannot start (CreateContainerConfigError): root"),
        (crashed(json!({"exitCode": 2})), "is in a crash loop, as main exits with the code 2"),
        (
            crashed(json!({"exitCode": 137, "reason": "OOMKilled"})),
            "is in a crash loop, as main runs out of memory",
        ),
        (container(&json!({"state": {"running": {}}})), "runs, but is not ready"),
        (
            container(&json!({"state": {"running": {}}, "ready": true})),
            "is on a node that has stopped reporting",
        ),
    ] {
        assert_eq!(roots(&inventory(&[(Part::Nats, pod)])), [format!("nats: the pod nats-0 {expected}")]);
    }
}

#[test]
fn a_claim_that_waits_for_its_pod_is_not_blamed_until_it_has_failed() {
    let mut inventory = inventory(&[(Part::Nats, unplaced("3 Insufficient cpu"))]);
    let claim = json!({"metadata": {"name": "data"}, "spec": {"storageClassName": "ebs"}});
    inventory.evidence.claims = Some(vec![serde_json::from_value(claim).unwrap()]);
    remark(&mut inventory, ["PersistentVolumeClaim", "data", "WaitForFirstConsumer", "waiting"]);
    assert_eq!(
        roots(&inventory),
        ["nats: the pod nats-0 is Pending, as no node takes it: 3 Insufficient cpu"]
    );
    remark(&mut inventory, ["PersistentVolumeClaim", "data", "ProvisioningFailed", "no quota"]);
    assert_eq!(
        roots(&inventory),
        ["nats: the pod nats-0 is Pending on its claim data, which is not bound: no quota"]
    );
}

#[test]
fn one_trouble_of_several_services_is_one_finding() {
    let pods =
        [(Part::Scheduler, waiting("ImagePullBackOff", "")), (Part::Collector, waiting("ErrImagePull", ""))];
    let expected = "collector, scheduler: the pod collector-0 cannot pull the image app:1. The same goes for scheduler-0";
    assert_eq!(roots(&inventory(&pods)), [expected]);
}

#[test]
fn the_job_is_blamed_only_while_a_secret_is_missing() {
    let job = (Part::Credentials, waiting("ErrImagePull", ""));
    let mut inventory = inventory(&[job, (Part::Scheduler, waiting("ContainerCreating", ""))]);
    assert_eq!(roots(&inventory), ["scheduler: the pod scheduler-0 has not started yet"]);
    remark(&mut inventory, ["Pod", "scheduler-0", "FailedMount", r#"secret "tls" not found"#]);
    assert_eq!(roots(&inventory), ["credentials: the pod credentials-0 cannot pull the image app:1"]);
}

#[test]
fn a_cluster_of_nats_servers_is_down_only_without_its_majority() {
    for (pods, fault) in [(2, Fault::Short(Part::Nats)), (1, Fault::Down(Part::Nats))] {
        let mut inventory = inventory(&[]);
        inventory.pods.insert(Part::Nats, pods);
        inventory.controllers.push(Controller { part: Part::Nats, name: "nats".into(), wants: 3 });
        assert_eq!(roots(&inventory), [format!("nats: it has {pods} of its 3 pods")]);
        remark(
            &mut inventory,
            ["StatefulSet", "nats", "FailedCreate", "nats-2 is forbidden: exceeded quota"],
        );
        assert_eq!(roots(&inventory), ["nats: a pod could not be created: exceeded quota"]);
        assert_eq!(inventory.examine()[0].shows, [fault]);
    }
}
