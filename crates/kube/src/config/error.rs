use std::fmt::Display;

/// Why a configuration was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The text is not one YAML or JSON document of fields.
    #[error("not a KubeSchedulerConfiguration in YAML or JSON: {0}")]
    Syntax(String),
    /// A field is unknown, or has a value that is not allowed or cannot be honoured.
    #[error("{field}: {problem}")]
    Field {
        /// The field's path, such as `profiles[0].schedulerName`.
        field: String,
        /// What was found, and what is allowed.
        problem: String,
    },
}

pub(super) type Result<T = ()> = std::result::Result<T, ConfigError>;

pub(super) fn refuse<T>(field: impl Display, problem: impl Display) -> Result<T> {
    Err(ConfigError::Field { field: field.to_string(), problem: problem.to_string() })
}

/// Gives an error in a part of the file the path to that part.
pub(super) fn within<T>(part: impl Display, result: Result<T>) -> Result<T> {
    match result {
        Err(ConfigError::Field { field, problem }) if field.is_empty() => refuse(part, problem),
        Err(ConfigError::Field { field, problem }) => refuse(format_args!("{part}.{field}"), problem),
        result => result,
    }
}

/// Reads each item of the list in `field`.
pub(super) fn each<T, U>(
    field: &str,
    items: impl IntoIterator<Item = T>,
    mut read: impl FnMut(T) -> Result<U>,
) -> Result<Vec<U>> {
    let items = items.into_iter().enumerate();
    items.map(|(index, item)| within(format_args!("{field}[{index}]"), read(item))).collect()
}
