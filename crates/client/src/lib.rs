//! What Plimsoll's command and services share as clients of the API server, of Prometheus and of each other.
//!
//! It is apart from `plimsoll-runtime` so that the command needs no NATS, no tracing and no Linux.
//!
//! ```
//! use k8s_openapi::api::core::v1::Taint;
//!
//! let json = r#"{"key": "retired", "effect": "NoExecute", "timeAdded": "9999-12-31T23:59:59Z"}"#;
//! assert!(serde_json::from_str::<Taint>(json).is_err());
//! assert_eq!(plimsoll_client::from_slice::<Taint>(json.as_bytes())?.key, "retired");
//! # Ok::<(), serde_json::Error>(())
//! ```

#[cfg(feature = "http")]
pub mod https;
mod lenient;
#[cfg(feature = "http")]
pub mod prometheus;
pub mod settings;

pub use lenient::{Lenient, from_slice};
#[cfg(feature = "grpc")]
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// An error and its causes, on one line.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        // Many errors repeat their cause in their own text.
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// What a client needs to reach `service`, whose certificate names it whatever its address is.
///
/// `read` is asked for `tls.crt`, `tls.key` and `ca.crt`, the keys of a Secret.
#[cfg(feature = "grpc")]
pub fn mutual_tls<E>(service: &str, read: impl Fn(&str) -> Result<Vec<u8>, E>) -> Result<ClientTlsConfig, E> {
    let identity = Identity::from_pem(read("tls.crt")?, read("tls.key")?);
    let authority = Certificate::from_pem(read("ca.crt")?);
    Ok(ClientTlsConfig::new().domain_name(service).ca_certificate(authority).identity(identity))
}
