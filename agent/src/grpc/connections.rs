//! Accepts gRPC clients, and carries the bytes of each to the server and back.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::DuplexStream;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::Sender;

use super::authority;
use crate::log::say;

/// Most clients at once.
const MAX_CLIENTS: usize = 64;

/// Sends the server one stream for each client that connects.
pub async fn accept(listener: UnixListener, server: Sender<DuplexStream>) {
    let clients = Arc::new(());
    loop {
        let client = match listener.accept().await {
            Ok((client, _)) => client,
            Err(error) => {
                say!("cannot accept a gRPC client: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        if Arc::strong_count(&clients) > MAX_CLIENTS {
            say!("a gRPC client was turned away: {MAX_CLIENTS} are connected");
            continue;
        }
        let (our_end, servers_end) = tokio::io::duplex(authority::MAX_HEADERS);
        let place = clients.clone();
        tokio::spawn(async move {
            relay(client, our_end).await;
            drop(place);
        });
        if server.send(servers_end).await.is_err() {
            return;
        }
    }
}

/// Copies both ways until either side hangs up.
async fn relay(mut client: UnixStream, server: DuplexStream) {
    let (from_client, mut to_client) = client.split();
    let (mut from_server, to_server) = tokio::io::split(server);
    let outcome = tokio::select! {
        biased;
        replies = tokio::io::copy(&mut from_server, &mut to_client) => replies.map(drop),
        requests = authority::copy_without(from_client, to_server) => requests,
    };
    // Any other error means only that the client has hung up, which it may do at any moment.
    if let Some(error) = outcome.err().filter(|error| error.kind() == ErrorKind::InvalidData) {
        say!("a gRPC client was cut off: {error}");
    }
}
