//! One thing that was found, with what it explains and what would explain it.

use serde::Serialize;

use crate::services::COMPONENTS;

/// In the order in which findings are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Problem,
    Unknown,
    Ok,
}

/// What a finding is about, along the flow of data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Credentials,
    Nats,
    Collector,
    Aggregator,
    Annotator,
    Scheduler,
    Nodes,
    Webhook,
    /// What the services must agree on.
    Whole,
}

impl Part {
    pub(super) const SERVICES: [Self; 4] =
        [Self::Collector, Self::Aggregator, Self::Annotator, Self::Scheduler];

    /// For a part that has pods, their label `app.kubernetes.io/component`.
    pub(super) fn name(self) -> &'static str {
        let [collector, aggregator, annotator, scheduler] = COMPONENTS;
        match self {
            Self::Credentials => "credentials",
            Self::Nats => "nats",
            Self::Collector => collector,
            Self::Aggregator => aggregator,
            Self::Annotator => annotator,
            Self::Scheduler => scheduler,
            Self::Nodes => "nodes",
            Self::Webhook => "webhook",
            Self::Whole => "services",
        }
    }
}

/// A state of affairs that one finding shows, and from which others follow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// It cannot do its work.
    Down(Part),
    /// Some of its pods do not run.
    Short(Part),
    /// A replica has not answered us, though it may be well.
    Unheard(Part),
    /// This check of a service fails.
    Failing(Part, String),
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Finding {
    pub(crate) state: State,
    pub(crate) subject: String,
    pub(crate) detail: String,
    pub(crate) advice: Option<String>,
    /// The subject of the finding that is this one's root cause.
    pub(crate) follows_from: Option<String>,
    #[serde(skip)]
    pub(super) part: Part,
    #[serde(skip)]
    pub(super) shows: Vec<Fault>,
    /// Any one of these would explain it.
    #[serde(skip)]
    pub(super) explained_by: Vec<Fault>,
}

impl Finding {
    pub(super) fn ok(part: Part, detail: impl Into<String>) -> Self {
        Self {
            state: State::Ok,
            subject: part.name().into(),
            detail: detail.into(),
            advice: None,
            follows_from: None,
            part,
            shows: Vec::new(),
            explained_by: Vec::new(),
        }
    }

    pub(super) fn problem(part: Part, detail: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { state: State::Problem, advice: Some(advice.into()), ..Self::ok(part, detail) }
    }

    pub(super) fn unknown(part: Part, detail: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { state: State::Unknown, ..Self::problem(part, detail, advice) }
    }

    /// Gives it another subject than its part's name.
    pub(super) fn about(self, subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ..self }
    }

    pub(super) fn showing(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.shows.extend(faults);
        self
    }

    pub(super) fn explained_by(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.explained_by.extend(faults);
        self
    }
}
