//! How a write or an eviction can end.

/// Why a write has failed.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum WriteError {
    /// Nothing was sent.
    #[error("this replica has lost its Lease")]
    NotLeader,
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// It may have taken effect, or yet will.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
    /// An extender was to bind the pod.
    #[error("{message}")]
    Extender { message: String, is_definite: bool },
}

impl WriteError {
    /// The HTTP status, if the API server has answered.
    pub(crate) fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether the write was not carried out, and never will be. A conflict may be with an earlier try of its own.
    pub(crate) fn is_definite(&self) -> bool {
        match self {
            Self::NotLeader => true,
            Self::Refused { code, .. } => matches!(code, 400..=407 | 410..=499),
            Self::Unanswered(_) => false,
            Self::Extender { is_definite, .. } => *is_definite,
        }
    }
}

/// How a pod was made to go.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Removal {
    Evicted,
    Deleted,
}

/// Why it was not, with the server's words.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum EvictionError {
    #[error("this replica has lost its Lease")]
    NotLeader,
    #[error("the pod is gone")]
    Gone,
    #[error("{0}")]
    Budget(String),
    /// Authorization or admission has said no, and will again.
    #[error("{0}")]
    Denied(String),
    /// The server, or a webhook that it calls, has failed for now.
    #[error("{0}")]
    Failed(String),
    /// The pod may or may not be terminating.
    #[error("{0}")]
    Unanswered(String),
}

impl From<WriteError> for EvictionError {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::NotLeader => Self::NotLeader,
            WriteError::Refused { code: 404 | 409, .. } => Self::Gone,
            WriteError::Refused { code: 429 | 500, message } => Self::Failed(message),
            _ if error.is_definite() => Self::Denied(error.to_string()),
            _ => Self::Unanswered(error.to_string()),
        }
    }
}
