//! Accepts gRPC clients, and carries the bytes of each to the server and back.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use tokio::io::DuplexStream;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::Sender;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::authority;
use crate::log::say;

/// Most clients at once. When one more connects, the one that has been idle longest is cut off, so
/// that idle connections keep nobody out. A gRPC client reconnects for its next call.
const MAX_CLIENTS: usize = 64;

struct Connection {
    task: JoinHandle<()>,
    /// When the client last began a call, or else when it connected.
    last_call: watch::Receiver<Instant>,
}

/// Sends the server one stream for each client that connects.
pub async fn accept(listener: UnixListener, server: Sender<DuplexStream>) {
    let mut connections = Vec::new();
    loop {
        let client = match listener.accept().await {
            Ok((client, _)) => client,
            Err(error) => {
                say!("cannot accept a gRPC client: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        make_room(&mut connections);
        let (our_end, servers_end) = tokio::io::duplex(authority::MAX_HEADERS);
        let (note_call, last_call) = watch::channel(Instant::now());
        let task = tokio::spawn(relay(client, our_end, note_call));
        connections.push(Connection { task, last_call });
        if server.send(servers_end).await.is_err() {
            return;
        }
    }
}

/// Leaves fewer than [`MAX_CLIENTS`] connections open.
fn make_room(connections: &mut Vec<Connection>) {
    connections.retain(|connection| !connection.task.is_finished());
    if connections.len() >= MAX_CLIENTS {
        connections.sort_by_key(|connection| *connection.last_call.borrow());
        connections.remove(0).task.abort();
        say!("the gRPC client that was idle longest was cut off: {MAX_CLIENTS} are connected");
    }
}

/// Copies both ways until either side hangs up.
async fn relay(mut client: UnixStream, server: DuplexStream, note_call: watch::Sender<Instant>) {
    let on_call = || _ = note_call.send(Instant::now());
    let (from_client, mut to_client) = client.split();
    let (mut from_server, to_server) = tokio::io::split(server);
    let outcome = tokio::select! {
        biased;
        replies = tokio::io::copy(&mut from_server, &mut to_client) => replies.map(drop),
        requests = authority::copy_without(from_client, to_server, on_call) => requests,
    };
    // Any other error means only that the client has hung up, which it may do at any moment.
    if let Some(error) = outcome.err().filter(|error| error.kind() == ErrorKind::InvalidData) {
        say!("a gRPC client was cut off: {error}");
    }
}
