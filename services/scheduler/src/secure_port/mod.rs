//! kube-scheduler's HTTPS port, for probes and scrapes. The API server says who a caller is, and what it may read.
//!
//! ```text
//! TLS ─▶ who calls? ─▶ may they? ─▶ the page
//!           └─▶ 401       └─▶ 403
//! ```

mod authentication;
mod authorities;
mod authorization;
mod flags;
mod health;
mod pem;
mod port;
mod refusal;
mod resources;
mod reviews;
mod tls;

pub(crate) use flags::Flags;
pub(crate) use port::SecurePort;
