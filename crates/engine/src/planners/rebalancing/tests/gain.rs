//! Without `evictAbove`, a move must avoid more overload than it costs.

use plimsoll_load::Time;

use super::{Obstacle, engine, replica};
use crate::Update;
use crate::testing::{at, nightly};

const ON: &str = "rebalancing: {enabled: true, after: 0s}";

#[test]
fn a_node_over_its_limit_keeps_its_pods_until_it_is_overloaded() {
    for (cpu, moves) in [(0.85, &[][..]), (0.93, &["web to b"])] {
        let mut engine = engine(ON, &[cpu, 0.1]);
        engine.run_using(replica("web"), "a", 2.0);
        assert_eq!(engine.moves(0), moves);
        assert_eq!(engine.obstacles(), []);
    }
}

#[test]
fn a_partial_cure_is_made_if_it_gains_more_than_it_costs() {
    for (cost, moves) in [("7m", 1), ("1h", 0)] {
        let mut engine = engine(&ON.replace("after", &format!("moveCost: {cost}, after")), &[1.0, 0.1]);
        engine.run_using(replica("web"), "a", 0.6);
        assert_eq!(engine.moves(0).len(), moves);
    }
}

#[test]
fn overload_is_not_passed_on_to_another_node() {
    for (other, moves, obstacles) in [(0.6, 1, &[][..]), (0.7, 0, &[Obstacle::NoDestination])] {
        let mut engine = engine(ON, &[0.95, other]);
        engine.run_using(replica("web"), "a", 2.0);
        assert_eq!((engine.moves(0).len(), &engine.obstacles()[..]), (moves, obstacles));
    }
}

#[test]
fn of_two_pods_the_one_moves_whose_destination_suffers_less() {
    let mut engine = engine(ON, &[0.93, 0.5]);
    engine.run_using(replica("large"), "a", 3.1);
    engine.run_using(replica("small"), "a", 1.0);
    assert_eq!(engine.moves(0), ["small to b"]);
}

#[test]
fn one_of_two_pods_that_will_peak_together_leaves_an_idle_node_beforehand() {
    let moves = |hours: [usize; 2]| {
        let mut engine = engine(ON, &[0.05, 0.3]);
        for (name, hour) in ["one", "two"].into_iter().zip(hours) {
            engine.run_using(replica(name), "a", 0.1);
            engine.apply(Update::Forecast(replica(name).workload(), Some(nightly(hour, 4.0))));
        }
        engine.advance(at(0));
        let moves = engine.rebalance(at(0));
        assert_eq!(engine.obstacles(), []);
        moves
            .iter()
            .map(|moved| (moved.destination.to_string(), moved.expected_at))
            .collect::<Vec<(_, Option<Time>)>>()
    };
    assert_eq!(moves([5, 5]), [("b".into(), Some(at(5 * 3600)))]);
    assert_eq!(moves([5, 15]), []);
}
