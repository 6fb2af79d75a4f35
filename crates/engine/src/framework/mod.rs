//! The scheduling framework: the extension points, and the cycle that runs them. It names no plugin.
//!
//! ```text
//! pre_filter ─▶ filter ─▶ narrow ─┬─ nodes are left ─▶ score, tier by tier ─▶ reserve ─▶ Place
//!                                 └─ none is ────────▶ post_filter ───────────────────▶ Wait
//! ```

mod advice;
mod blockers;
mod cycle;
mod decision;
mod diagnosis;
mod filter;
mod inquiry;
pub(crate) mod message;
mod per_node;
mod plugin;
mod post_filter;
mod profile;
mod ranking;
mod reserve;
mod score;
mod scorer;
mod soft_filter;
mod sums;
mod tier;
mod top_k;

pub(crate) use advice::{Advice, EXTENDER};
pub(crate) use blockers::{Blocker, Blockers, near};
pub use cycle::Stage;
pub(crate) use cycle::{AsMember, SchedulingCycle};
pub(crate) use decision::PostFilterResult;
pub use decision::{
    Candidate, Decision, NodeExcess, Nomination, Outcome, Place, Rejection, Relaxed, Term, Wait,
};
pub(crate) use diagnosis::{Diagnosis, Reason};
pub(crate) use filter::{Filter, Filters};
pub use inquiry::{Answer, Inquiry, NodeAdvice, Proposal};
pub(crate) use per_node::PerNode;
pub(crate) use plugin::{EventContext, Plugin};
pub(crate) use post_filter::{PostFilter, Preemptor};
pub(crate) use profile::{Profiles, SchedulerProfile};
pub(crate) use ranking::Ranking;
pub(crate) use reserve::{Reserve, Reserved};
pub(crate) use score::{FINALISTS, Score, ScoreContext, Scores, are_finalists};
pub(crate) use scorer::Scorer;
pub(crate) use soft_filter::{NarrowContext, SoftFilter};
pub use tier::Tier;
