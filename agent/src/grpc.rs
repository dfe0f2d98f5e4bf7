//! Serves unary gRPC calls on a unix socket.

mod authority;
mod service;
pub mod sidecar;

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::{BufMut, Bytes};
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, Request, Response};
use tokio::net::{UnixListener, UnixStream};

use self::service::Service;
use crate::log::say;
use crate::providers::levelzero::Monitor;
use crate::providers::sysfs::Sysfs;
use crate::socket::Listener;
use crate::source::Sources;

/// Most clients at once, and most calls that each can have open.
const MAX_CLIENTS: usize = 64;
const MAX_CALLS: u32 = 32;
/// Most bytes in a request. A real one holds a PCI address.
const MAX_REQUEST: usize = 4096;

/// The gRPC status codes that a call can fail with.
#[derive(Clone, Copy, Debug)]
enum Status {
    InvalidArgument = 3,
    ResourceExhausted = 8,
    Unimplemented = 12,
}

/// Listens on `path` until the shutdown.
pub fn start(path: &Path, monitor: Monitor, sysfs: Sysfs, sources: &Sources) -> Result<()> {
    let socket = Listener::bind(path).context("cannot open the gRPC socket")?;
    socket.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(4)
        .build()?;
    let listener = {
        let _inside = runtime.enter();
        UnixListener::from_std(socket.try_clone()?)?
    };
    // It has nothing to flush, so it simply ends with the process.
    let serve = move || runtime.block_on(accept(listener, Arc::new(Service { monitor, sysfs })));
    thread::Builder::new().name("grpc".into()).spawn(serve)?;
    sources.spawn("grpc-socket", move |context| {
        while !context.shutdown.wait(Duration::from_secs(3600)) {}
        drop(socket);
        Ok(())
    })
}

async fn accept(listener: UnixListener, service: Arc<Service>) {
    let clients = Arc::new(());
    loop {
        match listener.accept().await {
            Ok(_) if Arc::strong_count(&clients) > MAX_CLIENTS => {
                say!("a gRPC client was turned away: {MAX_CLIENTS} are connected");
            }
            Ok((stream, _)) => {
                let (service, place) = (service.clone(), clients.clone());
                tokio::spawn(async move {
                    // A client may hang up at any moment, which shows as an I/O error.
                    if let Some(error) =
                        converse(stream, service).await.err().filter(|e| !e.is_io())
                    {
                        say!("a gRPC client was cut off: {error}");
                    }
                    drop(place);
                });
            }
            Err(error) => {
                say!("cannot accept a gRPC client: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn converse(stream: UnixStream, service: Arc<Service>) -> Result<(), h2::Error> {
    let (from_client, to_client) = stream.into_split();
    let (filtered, _filter) = authority::strip(from_client);
    let mut server = h2::server::Builder::new();
    server.max_concurrent_streams(MAX_CALLS).max_header_list_size(authority::MAX_HEADERS as u32);
    let mut connection = server.handshake(tokio::io::join(filtered, to_client)).await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        // A call fails only when its client has cancelled it or gone.
        tokio::spawn(call(request, respond, service.clone()));
    }
    Ok(())
}

async fn call(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    service: Arc<Service>,
) -> Result<(), h2::Error> {
    let (head, body) = request.into_parts();
    let outcome = match read_message(body).await? {
        Ok(message) => service.call(head.uri.path(), &message).await,
        Err(status) => Err(status),
    };
    let mut response = Response::new(());
    let grpc = http::HeaderValue::from_static("application/grpc");
    response.headers_mut().insert(http::header::CONTENT_TYPE, grpc);
    let mut stream = respond.send_response(response, false)?;
    if let Ok(reply) = &outcome {
        let mut framed = vec![0];
        framed.put_u32(reply.len() as u32);
        framed.put_slice(reply);
        stream.send_data(framed.into(), false)?;
    }
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", outcome.map_or_else(|status| status as u16, |_| 0).into());
    stream.send_trailers(trailers)
}

/// A call's one message: a byte that says whether it is compressed, a length, and the bytes.
async fn read_message(mut body: RecvStream) -> Result<Result<Vec<u8>, Status>, h2::Error> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        if bytes.len() + chunk.len() > MAX_REQUEST {
            return Ok(Err(Status::ResourceExhausted));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(match bytes.split_first_chunk::<5>() {
        Some(([0, length @ ..], message))
            if u32::from_be_bytes(*length) == message.len() as u32 =>
        {
            Ok(message.to_vec())
        }
        Some(([1, ..], _)) => Err(Status::Unimplemented),
        _ => Err(Status::InvalidArgument),
    })
}
