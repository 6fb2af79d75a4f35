//! Calls to the API server, each with a deadline.

use std::time::Duration;

use plimsoll_client::describe;

/// How long a call may take.
pub(crate) const DEADLINE: Duration = Duration::from_secs(10);
/// How long one watch request lasts, and so how long a dead connection can go unnoticed.
pub(crate) const WATCH_SECONDS: u32 = 60;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server answered with an error.
    #[error("{message}")]
    Refused {
        /// The HTTP status.
        code: u16,
        /// What the server said.
        message: String,
    },
    /// No answer came, so the call may or may not have taken effect.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
}

impl CallError {
    /// The HTTP status, if there was one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unanswered(_) => None,
        }
    }
}

/// Makes a call, with a deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    call_within(DEADLINE, request).await
}

pub(crate) async fn call_within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    match tokio::time::timeout(deadline, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            Err(CallError::Refused { code: status.code, message: status.message })
        }
        Ok(Err(error)) => Err(CallError::Unanswered(describe(&error))),
        Err(_) => Err(CallError::Unanswered(format!("timed out after {deadline:?}"))),
    }
}
