//! Loads the host's certificate and accepts TLS connections.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The certificate and key with which a host serves HTTPS.
pub struct TlsConfig(TlsAcceptor);

/// Why a certificate and key cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// The certificate's file cannot be read or parsed.
    #[error("{} is not a PEM certificate: {}", .0.display(), .1)]
    InvalidCertificate(PathBuf, pem::Error),
    /// The key's file cannot be read or parsed, or it is encrypted.
    #[error("{} is not a PEM private key without a password: {}", .0.display(), .1)]
    InvalidKey(PathBuf, pem::Error),
    /// The key, in the second file, does not belong to the certificate in the first.
    #[error("{} and {} do not make a pair: {}", .0.display(), .1.display(), .2)]
    Mismatch(PathBuf, PathBuf, Box<rustls::Error>),
}

impl TlsConfig {
    /// Reads a certificate chain and its private key from two PEM files.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, TlsError> {
        let chain = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| TlsError::InvalidCertificate(certificate.to_owned(), error))?;
        let private_key =
            PrivateKeyDer::from_pem_file(key).map_err(|error| TlsError::InvalidKey(key.to_owned(), error))?;
        let config = ServerConfig::builder_with_provider(Arc::new(llm::crypto_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private_key))
            .map_err(|error| TlsError::Mismatch(certificate.to_owned(), key.to_owned(), Box::new(error)))?;
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) fn into_listener(self, sockets: TcpListener) -> TlsListener {
        TlsListener { acceptor: self.0, sockets, handshakes: JoinSet::new() }
    }
}

pub(super) struct TlsListener {
    acceptor: TlsAcceptor,
    sockets: TcpListener,
    /// Handshakes run concurrently, so that a client that sends nothing cannot delay the others.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (mut socket, address) = Listener::accept(&mut self.sockets) => {
                    http_server::set_no_delay(&mut socket);
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.acceptor.accept(socket));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, address)) });
                }
                Some(finished) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = finished {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.sockets.local_addr()
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::routing::get;

    use super::*;
    use crate::{FarmClient, FarmError};

    fn self_signed() -> rcgen::CertifiedKey<rcgen::KeyPair> {
        rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
    }

    fn load(certificate: &str, key: &str) -> Result<TlsConfig, TlsError> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("certificate"), certificate).unwrap();
        std::fs::write(dir.path().join("key"), key).unwrap();
        TlsConfig::load(&dir.path().join("certificate"), &dir.path().join("key"))
    }

    #[test]
    fn a_wrong_key_is_refused() {
        let certificate = self_signed().cert.pem();
        assert!(matches!(load(&certificate, "not a key"), Err(TlsError::InvalidKey(..))));
        let other_key = self_signed().signing_key.serialize_pem();
        assert!(matches!(load(&certificate, &other_key), Err(TlsError::Mismatch(..))));
    }

    #[tokio::test]
    async fn a_client_recognises_a_certificate_that_it_does_not_trust() {
        let host = self_signed();
        let tls = load(&host.cert.pem(), &host.signing_key.serialize_pem()).unwrap();
        let sockets = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("https://{}", sockets.local_addr().unwrap());
        let routes = Router::new().route("/v1/devices", get(async || r#"{"devices": []}"#));
        tokio::spawn(http_server::serve_connections(tls.into_listener(sockets), routes));

        let list_trusting = async |pem: String| {
            let client = FarmClient::new(&address, "token".parse().unwrap(), Some(pem.as_bytes())).unwrap();
            client.list_phones().await
        };
        assert!(list_trusting(host.cert.pem()).await.unwrap().is_empty());
        let error = list_trusting(self_signed().cert.pem()).await.unwrap_err();
        assert!(matches!(error, FarmError::UntrustedCertificate(_)), "{error:?}");
    }
}
