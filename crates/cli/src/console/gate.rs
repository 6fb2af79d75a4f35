//! Lets in only those who have the URL.
//!
//! The token is the first part of every path. A cookie would be sent to every other port of this machine too.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use hyper::header::HOST;
use hyper::{Method, Request, StatusCode};
use subtle::ConstantTimeEq;

pub(super) struct Gate {
    address: SocketAddr,
    token: String,
}

pub(super) type Refusal = (StatusCode, &'static str);

impl Gate {
    pub(super) fn new(address: SocketAddr) -> Result<Self> {
        let mut bytes = [0; 16];
        let random = rustls::crypto::aws_lc_rs::default_provider().secure_random;
        random.fill(&mut bytes).map_err(|_| anyhow!("this machine gives no random numbers"))?;
        Ok(Self { address, token: format!("{:032x}", u128::from_le_bytes(bytes)) })
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/{}/", self.address, self.token)
    }

    /// The rest of the request's path.
    pub(super) fn admit<'a, B>(&self, request: &'a Request<B>) -> Result<&'a str, Refusal> {
        // Another name is that of a web site which has had itself resolved to this machine.
        let names = [self.address.to_string(), format!("localhost:{}", self.address.port())];
        let hosts: Vec<_> = request.headers().get_all(HOST).iter().collect();
        if !matches!(hosts[..], [host] if names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(host.as_bytes())))
        {
            return Err((
                StatusCode::FORBIDDEN,
                "The console answers only under the address that it has printed.",
            ));
        }
        let path = request.uri().path().strip_prefix('/').and_then(|path| path.split_once('/'));
        let Some((_, rest)) = path.filter(|(token, _)| token.as_bytes().ct_eq(self.token.as_bytes()).into())
        else {
            return Err((
                StatusCode::FORBIDDEN,
                "Open the whole URL that `plimsoll console` has printed. Each run has its own.",
            ));
        };
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "The console only shows things."));
        }
        Ok(rest)
    }
}
