//! What a plan comes to, in sentences.

use super::findings::main_savers;
use super::outcome::Outcome;
use super::plan::Plan;
use super::spell::{agree, count, figure, measure, percent, span, whole};
use crate::scene::Origin;

/// An outcome that is hot for a larger share of its node-time is advised only if today is hotter still.
const TOLERABLE: f64 = 0.005;

impl Plan {
    /// The answer, in a few sentences.
    pub fn conclusion(&self) -> &str {
        &self.conclusion
    }

    /// What a reader must know before trusting it.
    pub fn cautions(&self) -> &[String] {
        &self.cautions
    }

    /// How its figures came about.
    pub fn method(&self) -> String {
        let (learnt, judged) = (self.history.learnt_hours, self.history.judged_hours);
        format!(
            "A node is hot while over 90% of its CPU or memory is in use. Today is as measured over {all}. The other two \
             have learnt from the first {}, are judged on the last {}, and are scaled to {all}.",
            span(learnt),
            span(judged),
            all = span(learnt + judged),
        )
    }

    fn is_hot(&self, outcome: &Outcome) -> bool {
        outcome.later_hot_node_hours > TOLERABLE * outcome.nodes as f64 * self.history.judged_hours
    }

    fn shortage(&self) -> Option<String> {
        (self.is_hot(&self.placed) && self.is_hot(&self.sized)).then(|| {
            "It may need more nodes, or larger ones: ask about a pool with --pool NAME=NODES.".into()
        })
    }

    fn is_too_hot(&self, outcome: &Outcome) -> bool {
        self.is_hot(outcome) && outcome.later_hot_node_hours > self.today.later_hot_node_hours
    }

    /// The outcome with the fewest nodes that fits, is not too hot, and is better than today. Sizing must gain something to be worth it.
    pub(super) fn advised(&self) -> Option<(&Outcome, bool)> {
        let gains = |it: &Outcome| {
            !self.what_if.is_empty()
                || it.nodes < self.today.nodes
                || it.hot_node_hours + 0.5 < self.today.hot_node_hours
        };
        let sound = [(&self.placed, false), (&self.sized, true)]
            .into_iter()
            .filter(|(it, _)| it.fits && !self.is_too_hot(it) && gains(it));
        sound.min_by_key(|(outcome, _)| (outcome.nodes, outcome.hot_node_hours.round() as u64))
    }

    pub(super) fn money(&self, amount: f64) -> String {
        self.currency.iter().fold(whole(amount), |amount, currency| format!("{amount} {currency}"))
    }

    /// Which workloads make most of what sizing saves.
    pub(super) fn attribution(&self) -> Option<String> {
        let saved = self.placed.nodes.saturating_sub(self.sized.nodes);
        let (workloads, nodes) = Some(main_savers(&self.saving, saved)).filter(|(_, nodes)| *nodes >= 0.5)?;
        let verb = agree(workloads, "accounts", "account");
        Some(format!("{} {verb} for {} of the nodes", count(workloads, "workload"), whole(nodes)))
    }

    /// The first sentence can stand alone.
    pub(super) fn conclude(&self) -> Vec<String> {
        let mut sentences =
            if self.what_if.is_empty() { self.conclude_saving() } else { self.conclude_what_if() };
        for (outcome, which) in
            [(&self.placed, "With today's requests"), (&self.sized, "With sized requests")]
        {
            if self.is_too_hot(outcome) {
                sentences.push(format!(
                    "{which}, {} would have been hotter in the last {} than the cluster really was{}.",
                    count(outcome.nodes, "node"),
                    span(self.history.judged_hours),
                    if self.what_if.is_empty() { ", so that is not advised" } else { "" }
                ));
            }
        }
        sentences
    }

    fn conclude_saving(&self) -> Vec<String> {
        let (today, placed) = (&self.today, &self.placed);
        let Some((best, is_sized)) = self.advised() else {
            let keep = format!("This cluster should keep its {}.", count(today.nodes, "node"));
            let why = "This history shows no safe way to save a node or to run cooler.".into();
            return [keep, why].into_iter().chain(self.shortage()).collect();
        };
        let (was, would) = (figure(today.hot_node_hours), figure(best.hot_node_hours));
        let hours = measure(today.hot_node_hours, "hour");
        let heat = match best.hot_node_hours - today.hot_node_hours {
            _ if was == "0" && would == "0" => "No node has been hot, and none would be.".into(),
            _ if was == would => {
                format!("The time for which its nodes are hot would stay at {hours} in all.")
            }
            ..0.0 => {
                format!("The time for which its nodes are hot would fall from {hours} in all to {would}.")
            }
            _ => format!("The time for which its nodes are hot would rise from {hours} in all to {would}."),
        };
        if best.nodes >= today.nodes {
            let cooler = format!(
                "This cluster should keep its {}, and could run {} cooler.",
                count(today.nodes, "node"),
                agree(today.nodes, "it", "them")
            );
            return [cooler, heat].into_iter().chain(self.shortage()).collect();
        }
        let saved = today
            .monthly_cost
            .zip(best.monthly_cost)
            .map(|(today, best)| format!(", for {} less a month", self.money(today - best)));
        let first = format!(
            "This cluster could run on {} instead of {}{}.",
            count(best.nodes, "node"),
            whole(today.nodes as f64),
            saved.unwrap_or_default()
        );
        let how = match today.nodes.saturating_sub(placed.nodes) {
            _ if !is_sized => "No request would have to change.".into(),
            0 => "That takes sizing each container's requests from its use: placing pods by load frees no node by itself.".into(),
            freed => format!("Placing pods by load frees {}, and sizing each container's requests from its use does the rest.", count(freed, "node")),
        };
        vec![first, heat, how]
    }

    fn conclude_what_if(&self) -> Vec<String> {
        let verdict =
            |outcome: &Outcome| match outcome.waiting().filter(|pod| pod.origin != Origin::Waiting).count() {
                0 if outcome.lacking_replicas > 0 => format!(
                    "not everything would fit: {} would wait at the peak",
                    count(outcome.lacking_replicas, "replica")
                ),
                0 => format!("everything would fit, on {}", count(outcome.nodes, "node")),
                waiting => format!("not everything would fit: {} would wait", count(waiting, "pod")),
            };
        let hottest = |outcome: &Outcome| {
            let node = outcome.hottest_node.as_ref()?;
            Some(format!(
                "The hottest node would be {}, which would need up to {} of its CPU and {} of its memory.",
                node.name,
                percent(node.cpu),
                percent(node.memory)
            ))
        };
        let sentences = [
            Some(format!("If {}, {}.", self.what_if.join(" and "), verdict(&self.placed))),
            hottest(&self.placed),
            Some(format!("With sized requests, {}.", verdict(&self.sized))),
            hottest(&self.sized),
        ];
        sentences.into_iter().flatten().collect()
    }
}
