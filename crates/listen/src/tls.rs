//! TLS from files that may be rotated.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

const REREAD: Duration = Duration::from_secs(10);

pub enum Clients {
    Any,
    /// A certificate is asked for, and verified against the authority in this file if one is shown.
    Optional(PathBuf),
    /// By this authority, in PEM.
    Required(String),
}

pub struct Tls {
    files: (PathBuf, PathBuf),
    clients: Clients,
    alpn: &'static [&'static [u8]],
    current: (Instant, TlsAcceptor),
}

impl Tls {
    pub fn new(files: (PathBuf, PathBuf), clients: Clients, alpn: &'static [&'static [u8]]) -> Result<Self, String> {
        Ok(Self { current: (Instant::now(), read(&files, &clients, alpn)?), files, clients, alpn })
    }

    pub fn acceptor(&mut self) -> TlsAcceptor {
        if self.current.0.elapsed() > REREAD {
            self.current.0 = Instant::now();
            match read(&self.files, &self.clients, self.alpn) {
                Ok(acceptor) => self.current.1 = acceptor,
                Err(why) => tracing::warn!(why, "kept the old certificate"),
            }
        }
        self.current.1.clone()
    }
}

fn read((certificate, key): &(PathBuf, PathBuf), clients: &Clients, alpn: &[&[u8]]) -> Result<TlsAcceptor, String> {
    let bytes = |path: &Path| std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()));
    let certificates = |pem: &[u8]| CertificateDer::pem_slice_iter(pem).flatten().collect::<Vec<_>>();
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = |pem: &[u8]| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(pem));
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
    };
    let verifier = match clients {
        Clients::Any => Ok(WebPkiClientVerifier::no_client_auth()),
        Clients::Optional(path) => verifier(&bytes(path)?).allow_unauthenticated().build(),
        Clients::Required(pem) => verifier(pem.as_bytes()).build(),
    };
    // The parser's own message may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&bytes(key)?)
        .map_err(|_| format!("{} holds no private key in PEM", key.display()))?;
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let builder =
        builder.with_client_cert_verifier(verifier.map_err(|error| format!("the clients' authority: {error}"))?);
    let mut config = builder
        .with_single_cert(certificates(&bytes(certificate)?), key)
        .map_err(|error| format!("{}: {error}", certificate.display()))?;
    config.alpn_protocols = alpn.iter().map(|protocol| protocol.to_vec()).collect();
    Ok(Arc::new(config).into())
}

pub(crate) fn common_name(certificate: &CertificateDer) -> String {
    use x509_cert::der::{Decode, oid::db::rfc4519::CN};
    let subject =
        x509_cert::Certificate::from_der(certificate).map(|it| it.tbs_certificate.subject).unwrap_or_default();
    let name = subject.0.iter().flat_map(|part| part.0.iter()).find(|attribute| attribute.oid == CN);
    name.map(|name| String::from_utf8_lossy(name.value.value()).into_owned()).unwrap_or_default()
}
