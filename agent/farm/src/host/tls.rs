//! Serving over TLS.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const LONGEST_HANDSHAKE: Duration = Duration::from_secs(10);

pub struct Tls(TlsAcceptor);

impl Tls {
    /// Both are PEM files. The error is for the person who named them.
    pub fn from_files(certificate: &Path, key: &Path) -> Result<Self, String> {
        let chain =
            CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain =
            chain.map_err(|error| format!("{} is not a PEM certificate: {error}", certificate.display()))?;
        let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| {
            format!("{} is not a PEM private key without a password: {error}", key.display())
        })?;
        let config = ServerConfig::builder_with_provider(Arc::new(llm::crypto_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, secret));
        let config = config.map_err(|error| {
            format!("{} and {} do not make a pair: {error}", certificate.display(), key.display())
        })?;
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) fn listening_on(self, sockets: TcpListener) -> TlsListener {
        TlsListener { acceptor: self.0, sockets, handshakes: JoinSet::new() }
    }
}

pub(super) struct TlsListener {
    acceptor: TlsAcceptor,
    sockets: TcpListener,
    /// Side by side, so that a silent client holds up no other.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (mut socket, address) = Listener::accept(&mut self.sockets) => {
                    remote_api::send_at_once(&mut socket);
                    let handshake = tokio::time::timeout(LONGEST_HANDSHAKE, self.acceptor.accept(socket));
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
