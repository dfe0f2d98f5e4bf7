//! Answers one gRPC call: finds its method, reads its request, and frames the reply.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::server::Grpc;
use tonic::{Code, Request, Response, Status, Streaming};

use super::service::{LevelzeroService, Method};

/// Most bytes in a request. A real one holds a PCI address.
const MAX_REQUEST: usize = 4096;
/// How long the request may take to follow its headers.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// The response to a call. A failure is a response too, with its status in the headers.
pub async fn answer(
    service: Arc<LevelzeroService>,
    request: http::Request<Body>,
) -> http::Response<Body> {
    // The body of an unknown method is never read, because its stream may have no end.
    let Some(method) = Method::from_path(request.uri().path()) else {
        let message = "this server has only the four methods of the Levelzero service";
        return Status::unimplemented(message).into_http();
    };
    let handler = tower::service_fn(move |request: Request<Streaming<Bytes>>| {
        let service = service.clone();
        async move {
            let message = read_request(request.into_inner()).await?;
            service.call(method, &message).await.map(Response::new)
        }
    });
    let mut grpc = Grpc::new(BytesCodec).max_decoding_message_size(MAX_REQUEST);
    grpc.client_streaming(handler, request).await
}

/// The first message of a call. The call is answered without waiting for its stream to end.
async fn read_request(mut messages: Streaming<Bytes>) -> Result<Bytes, Status> {
    let late = |_| Status::deadline_exceeded(format!("no request came within {REQUEST_TIMEOUT:?}"));
    let message = tokio::time::timeout(REQUEST_TIMEOUT, messages.message()).await.map_err(late)?;
    message
        .map_err(blame_request)?
        .ok_or_else(|| Status::invalid_argument("the call has no request"))
}

/// Gives tonic's errors about a request the codes that tell a client that the fault is its own.
fn blame_request(status: Status) -> Status {
    match status.code() {
        Code::OutOfRange => Status::resource_exhausted(status.message()),
        Code::Internal => Status::invalid_argument(status.message()),
        _ => status,
    }
}

/// Leaves messages encoded, so that one handler serves every method.
struct BytesCodec;

impl Codec for BytesCodec {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for BytesCodec {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for BytesCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
