//! A minimal HTTP server for scrapes, with limits on connections, request size and time.

use std::io::{self, BufWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::lock::lock;

/// Further connections are closed at once.
const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST: usize = 8 * 1024;
/// For reading the request, and for each write of the response.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Serves `page` at `/metrics` for as long as the process runs.
pub(in crate::export::prometheus) fn spawn(
    listener: TcpListener,
    page: impl FnMut() -> Vec<String> + Send + 'static,
) -> io::Result<()> {
    // Scrapes take turns, so that there is only ever one page in memory.
    let page = Arc::new(Mutex::new(page));
    let accept = move || {
        for connection in listener.incoming() {
            match connection {
                Ok(stream) if Arc::strong_count(&page) <= MAX_CONNECTIONS => {
                    let page = page.clone();
                    // Only this client is concerned by a failure, and it will notice.
                    let _ = thread::Builder::new().spawn(move || answer(&stream, &page));
                }
                Ok(_) => {}
                // File descriptors have run out, and asking again at once would spin.
                Err(_) => thread::sleep(Duration::from_millis(100)),
            }
        }
    };
    thread::Builder::new().name("metrics".into()).spawn(accept).map(drop)
}

fn answer(stream: &TcpStream, page: &Mutex<impl FnMut() -> Vec<String>>) -> io::Result<()> {
    stream.set_write_timeout(Some(TIMEOUT))?;
    let text = |text: &str| [format!("{text}\n")];
    let Some((method, path)) = read_request(stream)? else {
        return respond(stream, "400 Bad Request", &text("this is an HTTP server"), true);
    };
    let with_body = method != "HEAD";
    match (method.as_str(), path.split('?').next()) {
        ("GET" | "HEAD", Some("/metrics")) => {
            let mut page = lock(page);
            respond(stream, "200 OK", &page(), with_body)
        }
        ("GET" | "HEAD", _) => respond(stream, "404 Not Found", &text("see /metrics"), with_body),
        _ => respond(stream, "405 Method Not Allowed", &text("use GET"), true),
    }
}

/// The method and the path, unless the request is malformed or too long.
fn read_request(mut stream: &TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut buffer, mut length, deadline) = ([0; MAX_REQUEST], 0, Instant::now() + TIMEOUT);
    loop {
        // Past the deadline the timeout is zero, which is an error and so ends the connection.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let read = stream.read(&mut buffer[length..])?;
        length += read;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..length]) {
            Ok(status) if status.is_complete() => {
                return Ok(request.method.map(Into::into).zip(request.path.map(Into::into)));
            }
            Ok(_) if read > 0 => {}
            _ => return Ok(None),
        }
    }
}

fn respond(stream: &TcpStream, status: &str, body: &[String], with_body: bool) -> io::Result<()> {
    let length: usize = body.iter().map(String::len).sum();
    let mut out = BufWriter::new(stream);
    write!(
        out,
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {length}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )?;
    body.iter().filter(|_| with_body).try_for_each(|piece| out.write_all(piece.as_bytes()))?;
    out.flush()
}
