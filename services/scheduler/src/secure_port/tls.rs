//! The port's certificate, versions and cipher suites.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme, SupportedCipherSuite};
use tokio_rustls::TlsAcceptor;

use super::authorities::Authorities;
use super::flags::{TlsFlags, TlsVersion};
use super::pem;

/// Go has these too, after `TLS_`. They lack forward secrecy or authenticated encryption.
const WEAK_SUITES: [&str; 16] = [
    "ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "ECDHE_ECDSA_WITH_RC4_128_SHA",
    "ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    "ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "ECDHE_RSA_WITH_RC4_128_SHA",
    "RSA_WITH_3DES_EDE_CBC_SHA",
    "RSA_WITH_AES_128_CBC_SHA",
    "RSA_WITH_AES_128_CBC_SHA256",
    "RSA_WITH_AES_128_GCM_SHA256",
    "RSA_WITH_AES_256_CBC_SHA",
    "RSA_WITH_AES_256_GCM_SHA384",
    "RSA_WITH_RC4_128_SHA",
];

pub(super) struct Tls {
    identity: Identity,
    provider: Arc<CryptoProvider>,
    authorities: Authorities,
}

enum Identity {
    /// They are read for each connection, so that renewed ones are picked up.
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
    SelfSigned(rcgen::CertifiedKey<rcgen::KeyPair>),
}

impl Tls {
    pub(super) fn new(flags: &TlsFlags, authorities: Authorities) -> Result<Self> {
        let (flag, identity) =
            match (flags.tls_cert_file.clone().zip(flags.tls_private_key_file.clone()), &flags.cert_dir) {
                (Some((certificate, key)), _) => {
                    ("--tls-cert-file and --tls-private-key-file", Identity::Files { certificate, key })
                }
                (None, Some(folder)) => ("--cert-dir", Identity::kept_in(folder).context("--cert-dir")?),
                (None, None) => ("the self-signed certificate", Identity::SelfSigned(self_signed()?)),
            };
        let provider = CryptoProvider { cipher_suites: cipher_suites(flags)?, ..default_provider() };
        let tls = Self { identity, provider: provider.into(), authorities };
        tls.acceptor().context(flag)?;
        Ok(tls)
    }

    pub(super) fn acceptor(&self) -> Result<TlsAcceptor> {
        // Probes must pass even while the authorities' file is being replaced.
        let issuers = self.authorities.roots().map(|roots| roots.subjects()).unwrap_or_default();
        let verifier = AnyHolder { issuers, algorithms: self.provider.signature_verification_algorithms };
        let (chain, key) = self.identity.read()?;
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(verifier))
            .with_single_cert(chain, key)
            .context("the certificate must be of X.509 version 3, and for the key")?;
        config.alpn_protocols = vec!["http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

impl Identity {
    fn kept_in(folder: &Path) -> Result<Self> {
        let (certificate, key) = (folder.join("kube-scheduler.crt"), folder.join("kube-scheduler.key"));
        if !certificate.exists() && !key.exists() {
            let made = self_signed()?;
            let write = || {
                fs::create_dir_all(folder)?;
                let mut private = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&key)?;
                private.write_all(made.signing_key.serialize_pem().as_bytes())?;
                fs::write(&certificate, made.cert.pem())
            };
            write().with_context(|| format!("cannot write to {}", folder.display()))?;
        }
        Ok(Self::Files { certificate, key })
    }

    fn read(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        match self {
            Self::Files { certificate, key } => {
                let chain: Vec<_> =
                    CertificateDer::pem_slice_iter(&pem::read(certificate)?).flatten().collect();
                ensure!(!chain.is_empty(), "{} holds no PEM certificate", certificate.display());
                let private = PrivateKeyDer::from_pem_slice(&pem::read(key)?).ok();
                Ok((
                    chain,
                    private.with_context(|| format!("{} holds no unencrypted PEM key", key.display()))?,
                ))
            }
            Self::SelfSigned(made) => Ok((
                vec![made.cert.der().clone()],
                PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into()),
            )),
        }
    }
}

fn self_signed() -> Result<rcgen::CertifiedKey<rcgen::KeyPair>> {
    Ok(rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?)
}

/// As in Go, those of TLS 1.3 are always on. TLS 1.2 is off if none of its own is left.
fn cipher_suites(flags: &TlsFlags) -> Result<Vec<SupportedCipherSuite>> {
    let (mut suites, listed) = (default_provider().cipher_suites, &flags.tls_cipher_suites);
    let is_called = |suite: &SupportedCipherSuite, name: &str| {
        let own = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
        own == name || (name.ends_with("POLY1305") && own.strip_suffix("_SHA256") == Some(name))
    };
    let absent: Vec<_> =
        listed.iter().filter(|name| !suites.iter().any(|suite| is_called(suite, name))).collect();
    for name in &absent {
        let is_weak = name.strip_prefix("TLS_").is_some_and(|name| WEAK_SUITES.contains(&name));
        ensure!(is_weak, "--tls-cipher-suites: {name:?} is not the name of a cipher suite");
        tracing::warn!("--tls-cipher-suites: {name} is too weak, and is never used");
    }
    let has_tls12 = flags.tls_min_version != Some(TlsVersion::V13);
    suites.retain(|suite| {
        suite.tls13().is_some()
            || has_tls12 && (listed.is_empty() || listed.iter().any(|name| is_called(suite, name)))
    });
    ensure!(
        !has_tls12 || absent.is_empty() || suites.iter().any(|suite| suite.tls13().is_none()),
        "--tls-cipher-suites: list one with ECDHE and either GCM or CHACHA20, as Plimsoll has no others for TLS 1.2"
    );
    if flags.tls_min_version.is_some_and(|version| version < TlsVersion::V12) {
        tracing::warn!("--tls-min-version: no version before TLS 1.2 is accepted");
    }
    Ok(suites)
}

/// Sees only that a client holds the key of the certificate that it shows. Whether that is trusted is decided for
/// each request, so that a stranger gets 401, or can use a token instead.
#[derive(Debug)]
struct AnyHolder {
    issuers: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for AnyHolder {
    fn offer_client_auth(&self) -> bool {
        !self.issuers.is_empty()
    }

    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.issuers
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many suites are on for TLS 1.2.
    fn older_suites(tls_min_version: Option<TlsVersion>, names: &[&str]) -> Result<usize> {
        let flags = TlsFlags {
            tls_cert_file: None,
            tls_private_key_file: None,
            cert_dir: None,
            tls_min_version,
            tls_cipher_suites: names.iter().map(|name| format!("TLS_{name}")).collect(),
        };
        Ok(cipher_suites(&flags)?.iter().filter(|suite| suite.tls13().is_none()).count())
    }

    #[test]
    fn only_listed_suites_are_on_and_a_list_of_which_none_can_be_is_refused() {
        let hardened =
            ["ECDHE_RSA_WITH_CHACHA20_POLY1305", "ECDHE_RSA_WITH_AES_256_GCM_SHA384", WEAK_SUITES[12]];
        assert_eq!(older_suites(None, &[]).unwrap(), 6);
        assert_eq!(older_suites(None, &hardened).unwrap(), 2);
        assert_eq!(older_suites(Some(TlsVersion::V13), &hardened).unwrap(), 0);
        assert_eq!(older_suites(None, &["AES_128_GCM_SHA256"]).unwrap(), 0);
        assert!(older_suites(None, &WEAK_SUITES).unwrap_err().to_string().contains("list one with ECDHE"));
        assert!(older_suites(None, &["ROT13"]).unwrap_err().to_string().contains("TLS_ROT13"));
    }
}
