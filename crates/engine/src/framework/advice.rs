//! Extenders, as the cycle sees them. It never waits for one: it ends with an inquiry, and is run again with the
//! answer, on the cluster as it then is.

use std::collections::BTreeMap;

use super::{Answer, Diagnosis, Inquiry, NodeAdvice, Proposal, Reason};
use crate::cache::{Cache, NodeSet};
use crate::model::Name;

/// The name under which their rejections and scores appear.
pub(crate) const EXTENDER: &str = "Extender";
const LEFT_OUT: Reason = Reason::unresolvable("node(s) were left out by an extender");
/// Nodes may come to fit while extenders are asked about others. One attempt asks at most so often.
const ROUNDS: u8 = 2;

/// All that they have said in one attempt.
#[derive(Clone, Debug, Default)]
pub(crate) struct Advice {
    asked: Vec<Name>,
    rounds: u8,
    pub(crate) nodes: Option<NodeAdvice>,
    /// Why nothing is known of the nodes, which ends the attempt.
    pub(super) failure: Option<String>,
    pub(crate) plans: Option<Result<Vec<Proposal>, String>>,
}

impl Advice {
    pub(crate) fn add(&mut self, inquiry: Inquiry, answer: Answer) {
        if let Inquiry::Nodes(asked) = inquiry {
            (self.asked, self.rounds) = (asked, self.rounds + 1);
        }
        match answer {
            Answer::Nodes(Ok(nodes)) => self.nodes = Some(nodes),
            Answer::Nodes(Err(failure)) => self.failure = Some(failure),
            Answer::Plans(plans) => self.plans = Some(plans),
        }
    }

    /// Rejects the remaining nodes that the extenders have not accepted, or says what they must be asked first.
    pub(super) fn narrow(&self, cache: &Cache, diagnosis: &mut Diagnosis) -> Result<(), Inquiry> {
        let ids = |names: &[Name]| names.iter().filter_map(|name| cache.nodes.id(name)).collect::<NodeSet>();
        let (fitting, none) = (diagnosis.remaining(), NodeAdvice::default());
        let NodeAdvice { passed, reasons, .. } = self.nodes.as_ref().unwrap_or(&none);
        let (passed, unasked) = (ids(passed), fitting.difference(&ids(&self.asked)));
        if !passed.overlaps(fitting) && !unasked.is_empty() && self.rounds < ROUNDS {
            return Err(Inquiry::Nodes(fitting.iter().map(|node| cache.nodes.name(node).clone()).collect()));
        }
        let mut by_reason = BTreeMap::<_, NodeSet>::new();
        for node in fitting.difference(&passed).iter() {
            if let Some(reason) = reasons.get(cache.nodes.name(node)) {
                by_reason.entry(reason).or_default().insert(node);
            }
        }
        diagnosis.begin(EXTENDER);
        // The filters have passed such a node, so they know of no pod whose eviction would help there.
        let reason = |text: &String| Reason { text: text.clone().into(), is_resolvable: false };
        diagnosis.reject_each(by_reason.into_iter().map(|(text, nodes)| (reason(text), nodes)));
        diagnosis.keep_only(LEFT_OUT, &passed);
        Ok(())
    }
}
