use std::sync::Arc;

use plimsoll_load::Time;

use super::{Cause, SchedulingQueue};
use crate::model::{Key, Pod, PodExtras};

fn at(second: i64) -> Time {
    Time::from_millis(1_000_000 + second * 1000)
}

fn queue(pods: &[(&str, i32)]) -> SchedulingQueue {
    let mut queue = SchedulingQueue::default();
    for &(name, priority) in pods {
        queue.offer(Arc::new(Pod { key: Key::new("", name), priority, ..Pod::default() }));
    }
    queue
}

fn cause() -> Cause {
    Cause { rejected_by: vec!["F"], extras: PodExtras::default() }
}

fn drain(queue: &mut SchedulingQueue, second: i64) -> String {
    std::iter::from_fn(|| queue.pop_if(at(second), |_| true))
        .map(|queued| queued.pod.key.name.to_string())
        .collect()
}

#[test]
fn higher_priority_goes_first_and_then_the_earlier() {
    assert_eq!(drain(&mut queue(&[("c", 0), ("d", -1), ("b", 0), ("a", 5)]), 0), "acbd");
}

#[test]
fn errors_back_off_for_longer_each_time_up_to_ten_seconds() {
    let (mut queue, mut second) = (queue(&[("a", 0)]), 0);
    for pause in [1, 2, 4, 8, 10, 10] {
        assert_eq!(drain(&mut queue, second), "a");
        queue.back_off(&Key::new("", "a"), at(second));
        second += pause;
        assert_eq!(queue.due_at(), Some(at(second)));
        assert_eq!(drain(&mut queue, second - 1), "");
    }
}

#[test]
fn a_woken_pod_yields_to_others_until_its_backoff_ends() {
    for (second, order) in [(0, "ba"), (1, "ab")] {
        let mut queue = queue(&[("a", 9), ("b", 0)]);
        queue.pop_if(at(0), |_| true);
        queue.add_unschedulable(&Key::new("", "a"), cause(), None, at(0));
        queue.requeue_if("", |rejected_by| rejected_by == ["F"], |_, _| true);
        assert_eq!(drain(&mut queue, second), order);
    }
}

#[test]
fn an_unschedulable_pod_is_tried_after_five_minutes_or_when_the_clock_is_set_back() {
    for (second, tried) in [(299, ""), (300, "a"), (-60, "a")] {
        let mut queue = queue(&[("a", 0)]);
        queue.pop_if(at(0), |_| true);
        queue.add_unschedulable(&Key::new("", "a"), cause(), None, at(0));
        assert_eq!(drain(&mut queue, second), tried);
    }
}
