use plimsoll_engine::model::Requests;
use serde_json::{Value, json};

use super::{decode, now};
use crate::convert;

fn cpu(cores: u8) -> Value {
    json!({"cpu": cores.to_string()})
}

/// What is allocated, and what is in force.
fn held(allocated: u8, in_force: u8) -> Value {
    json!({"allocatedResources": cpu(allocated), "resources": {"requests": cpu(in_force)}})
}

/// A bound pod. Each container asks for so many cores, and has that status.
fn pod(containers: &[(u8, Value)]) -> Value {
    let (mut specs, mut statuses) = (Vec::new(), Vec::new());
    for (index, (cores, status)) in containers.iter().enumerate() {
        specs.push(json!({"name": index.to_string(), "resources": {"requests": cpu(*cores)}}));
        statuses.push(status.clone());
        statuses[index]["name"] = index.to_string().into();
    }
    json!({"spec": {"nodeName": "a", "containers": specs}, "status": {"containerStatuses": statuses}})
}

fn with_status(mut pod: Value, status: &Value) -> Value {
    for (field, value) in status.as_object().unwrap() {
        pod["status"][field] = value.clone();
    }
    pod
}

fn infeasible(pod: Value) -> Value {
    with_status(
        pod,
        &json!({"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}),
    )
}

fn requests(pod: &Value) -> Requests {
    convert::pod(&decode(pod), now()).requests
}

#[test]
fn a_pod_counts_as_the_largest_of_its_three_totals() {
    let mut initialising = pod(&[(1, held(4, 4))]);
    initialising["spec"]["initContainers"] = initialising["spec"]["containers"].take();
    initialising["spec"]["containers"] = json!([]);
    initialising["status"]["initContainerStatuses"] = initialising["status"]["containerStatuses"].take();
    let mut whole = pod(&[(0, json!({}))]);
    whole["spec"]["resources"] = json!({"requests": cpu(1)});
    let only_allocated = json!({"allocatedResources": cpu(6)});
    for (case, pod, cores) in [
        ("one grows as another shrinks", pod(&[(3, held(1, 1)), (1, held(3, 3))]), 4),
        ("the shrinking is allocated, and not in force", pod(&[(1, held(1, 3)), (2, held(2, 1))]), 4),
        ("the growth is deferred", pod(&[(5, held(1, 1)), (1, held(1, 1))]), 6),
        ("the growth is refused", infeasible(pod(&[(5, held(1, 1)), (1, held(1, 1))])), 2),
        ("a container has not started", pod(&[(1, only_allocated.clone()), (1, json!({}))]), 7),
        ("an init container shrinks", initialising, 4),
        (
            "the pod's own status stands for its containers'",
            with_status(pod(&[(1, held(7, 7))]), &held(2, 3)),
            3,
        ),
        ("but only if it has both", with_status(pod(&[(1, held(2, 2))]), &only_allocated), 2),
        ("it is below the spec", with_status(pod(&[(5, held(2, 2))]), &held(2, 2)), 5),
        (
            "it is below a spec that is refused",
            infeasible(with_status(pod(&[(5, held(2, 2))]), &held(2, 2))),
            2,
        ),
        ("the pod shrinks as a whole", with_status(whole.clone(), &held(2, 3)), 3),
        ("and is not yet in force", with_status(whole, &only_allocated), 6),
    ] {
        let Requests { cpu, nonzero_cpu, .. } = requests(&pod);
        assert_eq!([cpu, nonzero_cpu], [cores * 1000; 2], "{case}");
    }
}

#[test]
fn a_pods_own_status_leaves_the_default_for_what_it_does_not_request() {
    let Requests { memory, nonzero_memory, .. } =
        requests(&with_status(pod(&[(1, held(1, 1))]), &held(1, 1)));
    assert_eq!((memory, nonzero_memory), (0, 200 << 20));
}
