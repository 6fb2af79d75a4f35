//! A task for each Node that is scraped, so that one that hangs delays no other.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt};
use plimsoll_load::text;
use plimsoll_runtime::{Check, ticker};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// Where a task says what is wrong with its node, if anything.
pub(crate) type Problem = watch::Sender<Option<String>>;

struct Target<A> {
    address: A,
    problem: watch::Receiver<Option<String>>,
    _task: AbortOnDropHandle<()>,
}

/// Runs `scrape` for each node, and anew when its address changes. `check` lists the nodes that have a problem.
pub(crate) async fn supervise<A: Clone + PartialEq, F: Future<Output = ()> + Send + 'static>(
    nodes: impl Stream<Item = (String, Option<A>)>,
    check: Check,
    interval: Duration,
    scrape: impl Fn(String, A, Problem) -> F,
) {
    let (mut nodes, mut report) = (pin!(nodes), ticker(interval));
    let mut targets = HashMap::<String, Target<A>>::new();
    loop {
        tokio::select! {
            Some((name, address)) = nodes.next() => match address {
                Some(new) if targets.get(&name).is_some_and(|old| old.address == new) => {}
                Some(address) => {
                    let (sender, problem) = watch::channel(None);
                    let scrape = scrape(name.clone(), address.clone(), sender);
                    let task = tokio::spawn(async move {
                        // Spreads the scrapes of a large cluster over the interval.
                        tokio::time::sleep(interval.mul_f64(fastrand::f64())).await;
                        scrape.await;
                    });
                    targets.insert(name, Target { address, problem, _task: AbortOnDropHandle::new(task) });
                }
                None => drop(targets.remove(&name)),
            },
            _ = report.tick() => {
                let problems = targets.iter().filter_map(|(name, target)| {
                    target.problem.borrow().as_ref().map(|problem| format!("{name} ({problem})"))
                });
                check.list("cannot scrape", problems, format!("scraping {}", text::count(targets.len() as u64, "node")));
            }
        }
    }
}
