//! What keeps a pod from its size.

use super::*;

#[test]
fn a_raise_stops_short_of_the_limit_the_quota_the_largest_node_and_the_room_on_its_own() {
    let raised = |change: fn(&mut Scene)| {
        let mut scene = Scene::new(Sizer::default()).with("web", 1, 100, 64);
        change(&mut scene);
        (
            scene.pass(DAY, steady(6000.0, 50.0)).settle()[0].0,
            scene
                .admit(Pod {
                    requests: scene.pods[0]
                        .requests
                        .iter()
                        .map(|it| Request { current: scene.pods[0].declared(it), ..it.clone() })
                        .collect(),
                    ..new("web", 100, 64)
                })
                .0,
        )
    };
    assert_eq!(raised(|_| {}), (6400, 6400));
    assert_eq!(raised(|scene| scene.pods[0].requests[0].limit = Some(2000)), (1900, 1900));
    let full = |scene: &mut Scene| scene.sizer.cluster.nodes.get_mut("0").unwrap().allocatable.cpu = 1000.0;
    assert_eq!(raised(full), (1000, 6400));

    let mut scene = Scene::new(Sizer::default()).with("web", 3, 100, 64);
    scene
        .namespace()
        .quotas
        .insert("quota".into(), Quota { room: [Some(1700), None], hard: [Some(8000), None] });
    assert_eq!(scene.pass(DAY, steady(6000.0, 50.0)).admit(new("web", 100, 64)).0, 500);
    // With no room for its size, a new pod is still let in.
    scene
        .namespace()
        .quotas
        .insert("quota".into(), Quota { room: [Some(150), None], hard: [Some(8000), None] });
    assert_eq!(scene.admit(new("web", 100, 64)).0, 100);
}

#[test]
fn a_quota_that_has_yet_to_count_the_pods_allows_no_greater_raise() {
    let mut scene = Scene::new(Sizer::default()).with("web", 1, 500, 64);
    let all = [Some(1000), None];
    scene.namespace().quotas.insert("quota".into(), Quota { room: all, hard: all });
    assert_eq!(scene.pass(DAY, steady(6000.0, 50.0)).settle()[0].0, 500);
}

#[test]
fn a_pods_minimum_is_shared_by_its_containers_as_is_a_total_that_alone_is_measured() {
    let mut scene = Scene::new(Sizer::settled()).with("web", 1, 3000, 64);
    scene.pods[0].requests.push(Request::new("proxy", Resource::Cpu, 1000));
    scene.pass(2 * DAY, steady(240.0, 50.0));
    for all in scene.histories.values_mut() {
        *all = [(WHOLE_POD.into(), all["main"].clone())].into();
    }
    let sizes = |scene: &mut Scene| (scene.survey().settle()[0].0, scene.pods[0].requests[2].current);
    assert_eq!(sizes(&mut scene), (300, 100));
    let pod = [Range { min: Some(2000), ..Range::default() }, Range::default()];
    scene.namespace().limit_ranges.insert("range".into(), LimitRange { pod, ..LimitRange::default() });
    assert_eq!(sizes(&mut scene), (1500, 500));
}

#[test]
fn memory_is_as_declared_for_a_week_after_a_kill_however_many_follow() {
    let mut scene = Scene::new(Sizer::settled()).with("web", 2, 100, 1024);
    assert_eq!(scene.pass(2 * DAY, steady(60.0, 200.0)).settle(), [(100, 240); 2]);
    for _ in 0..3 {
        scene.pods[0].out_of_memory_at = Some(time(scene.step));
        assert_eq!(scene.pass(1, steady(60.0, 200.0)).settle(), [(100, 1024); 2]);
    }
    scene.pods[0].out_of_memory_at = None;
    scene.sizer = Scene::new(Sizer::settled()).sizer;
    assert_eq!(scene.pass(7 * DAY - 4, steady(60.0, 200.0)).settle(), [(100, 1024); 2]);
    assert_eq!(scene.pass(4, steady(60.0, 200.0)).settle(), [(100, 240); 2]);
}

#[test]
fn only_what_the_namespace_has_opted_in_and_no_scaler_relies_on_is_sized() {
    let sized = |change: &dyn Fn(&mut Namespace)| {
        let mut scene = Scene::new(Sizer::settled()).with("web-api", 1, 1000, 1024);
        change(scene.namespace());
        scene.pass(2 * DAY, steady(60.0, 200.0)).settle()[0]
    };
    assert_eq!(
        [None, Some(Scope::Cpu)].map(|scope| sized(&|it| it.scope = scope)),
        [(1000, 1024), (100, 1024)]
    );
    for (kind, name, container, cpu) in [
        ("Deployment", "web-api", None, 1000),
        ("Deployment", "web-api", Some("main"), 1000),
        ("Deployment", "web-api", Some("other"), 100),
        ("Deployment", "web", None, 100),
        ("StatefulSet", "web-api", None, 100),
        ("Rollout", "web-api", None, 1000),
        ("Shop", "web", None, 1000),
    ] {
        let scaler = Scaler {
            kind: kind.into(),
            name: name.into(),
            requests: vec![(Resource::Cpu, container.map(Into::into))],
        };
        assert_eq!(sized(&|it| drop(it.hpas.insert("hpa".into(), scaler.clone()))), (cpu, 240), "{scaler:?}");
    }
}

#[test]
fn one_pod_of_a_workload_is_resized_at_a_time_and_a_deferred_resize_is_taken_back_for_good() {
    let mut scene = Scene::new(Sizer::default()).with("web", 2, 100, 64);
    let plan = |scene: &mut Scene| {
        scene.pass(1, steady(600.0, 50.0));
        let plan = scene.sizer.plan(|_| Some(true), time(scene.step));
        plan.iter().map(|(pod, resize)| (pod.name.clone(), resize.changes[0].to)).collect::<Vec<_>>()
    };
    scene.pass(DAY, steady(600.0, 50.0));
    assert_eq!(plan(&mut scene), [("0".into(), 1000)]);
    scene.sizer.size(&scene.pods[0], time(scene.step)).unwrap().apply_to(&mut scene.pods[0]);
    (scene.pods[0].requests[0].in_force, scene.pods[0].state) = (100, State::Deferred(time(scene.step + 1)));
    assert_eq!(plan(&mut scene), []);
    assert_eq!(plan(&mut scene), [("0".into(), 100)]);
    scene.sizer.size(&scene.pods[0], time(scene.step)).unwrap().apply_to(&mut scene.pods[0]);
    scene.pods[0].state = State::Running;
    assert_eq!(scene.survey().settle(), [(100, 64), (1000, 64)]);
}
