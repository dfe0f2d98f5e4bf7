//! Serves Intel's Levelzero service on a unix socket, with tonic.
//!
//! The async runtime has one thread, and exists only if the socket is asked for.

mod authority;
mod call;
mod connections;
mod service;
pub mod sidecar;

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use tokio::net::UnixListener;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Server;

use self::service::LevelzeroService;
use crate::log::say;
use crate::providers::levelzero::Monitor;
use crate::providers::sysfs::Sysfs;
use crate::socket::Listener;
use crate::source::Sources;

/// Most calls that one client can have open.
const MAX_CALLS: u32 = 32;
/// Most bytes of one client's requests that wait in memory: HTTP/2's default window.
const WINDOW_BYTES: u32 = 65_535;
/// Most threads that wait for Level Zero or sysfs.
const MAX_BLOCKING_THREADS: usize = 4;

/// Listens on `path` until the shutdown.
pub fn start(path: &Path, monitor: Monitor, sysfs: Sysfs, sources: &Sources) -> Result<()> {
    let socket = Listener::bind(path).context("cannot open the gRPC socket")?;
    socket.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .build()?;
    let listener = {
        let _inside = runtime.enter();
        UnixListener::from_std(socket.try_clone()?)?
    };
    let service = Arc::new(LevelzeroService { monitor, sysfs });
    // The server has nothing to flush, so its thread simply ends with the process.
    thread::Builder::new()
        .name("grpc".into())
        .spawn(move || runtime.block_on(serve(listener, service)))?;
    sources.spawn("grpc-socket", move |context| {
        context.shutdown.wait_until_requested();
        drop(socket);
        Ok(())
    })
}

async fn serve(listener: UnixListener, service: Arc<LevelzeroService>) {
    let (accepted, incoming) = mpsc::channel(1);
    tokio::spawn(connections::accept(listener, accepted));
    let calls = tower::service_fn(move |request| {
        let response = call::answer(service.clone(), request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let server = Server::builder()
        .max_concurrent_streams(MAX_CALLS)
        .initial_connection_window_size(WINDOW_BYTES)
        .initial_stream_window_size(WINDOW_BYTES)
        .http2_max_header_list_size(authority::MAX_HEADERS as u32)
        .serve_with_incoming(calls, ReceiverStream::new(incoming).map(Ok::<_, Infallible>));
    if let Err(error) = server.await {
        say!("the gRPC service has stopped: {error}");
    }
}
