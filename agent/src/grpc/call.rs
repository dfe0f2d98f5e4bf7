//! Answers one gRPC call: finds its method, reads its request, and frames the reply.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::server::Grpc;
use tonic::{Code, Request, Response, Status, Streaming};

use super::service::{LevelzeroService, Method};

/// Most bytes in a request. A real one holds a PCI address.
const MAX_REQUEST: usize = 4096;

/// The response to a call. A failure is a response too, with its status in the headers.
pub async fn answer(
    service: Arc<LevelzeroService>,
    request: http::Request<Body>,
) -> http::Response<Body> {
    let path = request.uri().path().to_owned();
    let handler = tower::service_fn(move |request: Request<Streaming<Bytes>>| {
        let (service, method) = (service.clone(), Method::from_path(&path));
        async move {
            let message = read_request(request.into_inner()).await?;
            let method = method.ok_or_else(|| Status::unimplemented("no such method"))?;
            service.call(method, &message).await.map(Response::new)
        }
    });
    let mut grpc = Grpc::new(BytesCodec).max_decoding_message_size(MAX_REQUEST);
    grpc.client_streaming(handler, request).await
}

/// The one message of a unary call.
async fn read_request(mut messages: Streaming<Bytes>) -> Result<Bytes, Status> {
    let message = messages.message().await.map_err(blame_request)?;
    if messages.message().await.map_err(blame_request)?.is_some() {
        return Err(Status::invalid_argument("the call has more than one request message"));
    }
    message.ok_or_else(|| Status::invalid_argument("the call has no request message"))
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
