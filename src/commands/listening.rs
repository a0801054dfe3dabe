//! Opens the socket of a command that serves HTTP.

use std::net::SocketAddr;

use tokio::net::TcpListener;

use crate::error::{CliError, CliResult};

/// Also returns the address that was bound, which has the real port if `address` asked for port 0.
pub async fn listen(address: &str) -> CliResult<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        CliError::usage(format!("cannot listen on {address}: {error}"))
            .help("name a free HOST:PORT with --bind")
    })?;
    let address = listener.local_addr().map_err(CliError::error)?;
    Ok((listener, address))
}
