//! The authorities that sign clients' certificates: those of a file, or those that the API server trusts.

use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use plimsoll_runtime::Service;
use plimsoll_runtime::kubernetes::call;
use plimsoll_runtime::watch::{Event, Watch};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::watch;

use super::flags::AuthenticationFlags;
use super::pem;

const NAMESPACE: &str = "kube-system";
const CONFIG_MAP: &str = "extension-apiserver-authentication";

#[derive(Clone)]
pub(super) enum Authorities {
    None,
    /// It is read at each use, so that a renewed one is picked up.
    File(PathBuf),
    ConfigMap(watch::Receiver<RootCertStore>),
}

impl Authorities {
    pub(super) async fn new(
        flags: &AuthenticationFlags,
        client: Option<Client>,
        service: &Service,
    ) -> Result<Self> {
        if let Some(path) = &flags.client_ca_file {
            let file = Self::File(path.clone());
            return file.roots().map(|_| file);
        }
        let Some(client) = client.filter(|_| !flags.skip_lookup) else { return Ok(Self::None) };
        let api = Api::<ConfigMap>::namespaced(client, NAMESPACE);
        let first = match call(api.get_opt(CONFIG_MAP)).await {
            // The watch will say so, and go on trying.
            Err(_) if flags.tolerate_lookup_failure => None,
            result => result.with_context(|| {
                format!("--authentication-tolerate-lookup-failure=false: cannot read ConfigMap {NAMESPACE}/{CONFIG_MAP}")
            })?,
        };
        let (sender, roots) = watch::channel(roots_in(first));
        let watch = Watch::new(api, service.status.optional("client-ca"))
            .fields(&format!("metadata.name={CONFIG_MAP}"));
        service.tasks.spawn("client-ca", async move {
            let mut events = pin!(watch.events());
            while let Some(event) = events.next().await {
                match event {
                    Event::Applied(config_map) => drop(sender.send_replace(roots_in(Some(config_map)))),
                    Event::Deleted(_) | Event::Unreadable(..) => drop(sender.send_replace(roots_in(None))),
                    _ => {}
                }
            }
        });
        Ok(Self::ConfigMap(roots))
    }

    pub(super) fn roots(&self) -> Result<RootCertStore> {
        match self {
            Self::None => Ok(RootCertStore::empty()),
            Self::File(path) => {
                let roots = parse(&pem::read(path).context("--client-ca-file")?);
                ensure!(!roots.is_empty(), "--client-ca-file: {} holds no PEM certificate", path.display());
                Ok(roots)
            }
            Self::ConfigMap(roots) => Ok(roots.borrow().clone()),
        }
    }
}

fn roots_in(config_map: Option<ConfigMap>) -> RootCertStore {
    let text = config_map.and_then(|config_map| config_map.data?.remove("client-ca-file"));
    parse(text.unwrap_or_default().as_bytes())
}

fn parse(pem: &[u8]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    roots
}
