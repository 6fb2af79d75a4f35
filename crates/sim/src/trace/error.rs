/// Why a file was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is not CSV.
    #[error("{0}")]
    Unreadable(String),
    /// It has no rows.
    #[error("it has no rows")]
    Empty,
    /// A line is wrong.
    #[error("line {line}: {problem}")]
    Line {
        /// The line's number, from 1.
        line: usize,
        /// What was found, and what is allowed.
        problem: String,
    },
}
