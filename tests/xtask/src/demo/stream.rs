//! Runs the agent and two decoders, and counts the datagrams that pass between them.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use emberwire_e2e::{Process, Run, free_udp_addr, wait_for_udp_listener};

use super::screen::Screen;
use super::{Environment, Model, Programs};
use crate::tools;

pub(super) const CAPTURE: &str = "demo.ew";
const SCHEDULE: &str = "--node demo --interval 50ms --count 200 --max-delay 1s --model-interval 2s";

/// Returns the lines that it showed.
pub(super) fn run(
    programs: &Programs,
    dir: &Path,
    model: Option<&Model>,
    gpu: Environment,
) -> Result<String> {
    let (text, text_addr) = decoder(programs, "text");
    let (proto, proto_addr) = decoder(programs, "proto");
    let tap = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    tap.set_read_timeout(Some(Duration::from_millis(100)))?;
    // The checkout's path may be too long for a socket.
    let scratch = tempfile::tempdir()?;
    let socket = scratch.path().join("ingest.sock");

    let mut agent = Command::new(&programs.agent);
    agent.arg("run").args(SCHEDULE.split(' ')).envs(gpu).arg("--ingest-socket").arg(&socket);
    agent.args(["--to", &format!("udp://{}", tap.local_addr()?), "--to"]).arg(dir.join(CAPTURE));
    if let Some(model) = model {
        agent.arg("--model").arg(&model.library).arg("--tvm-lib").arg(tools::TVM_FFI.dir());
    }
    println!("The agent streams over UDP for 10 s. Some of what `emberwire decode` receives:\n");
    let mut agent = agent.start();

    let mut compile_log = model.map(|model| File::open(&model.compile_log)).transpose()?;
    let (mut screen, mut wire_bytes, mut datagram) = (Screen::default(), 0, vec![0; 1 << 16]);
    loop {
        if let Some(log) = &mut compile_log
            && let Ok(mut ingest) = UnixStream::connect(&socket)
        {
            io::copy(log, &mut ingest)?;
            compile_log = None;
        }
        let running = agent.is_running();
        match tap.recv(&mut datagram) {
            Ok(len) => {
                wire_bytes += len;
                tap.send_to(&datagram[..len], text_addr)?;
                tap.send_to(&datagram[..len], proto_addr)?;
            }
            Err(_) if running => screen.update(&text.stdout()),
            Err(_) => break,
        }
    }
    let [agent, text, proto] = [agent.wait(), text.terminate(), proto.terminate()];
    for finished in [&agent, &text, &proto] {
        ensure!(finished.status.success(), "{finished}");
    }
    screen.update(&text.text());

    let (records, proto_bytes) = (text.text().lines().count(), proto.stdout.len());
    let ratio = proto_bytes as f64 / wire_bytes as f64;
    println!(
        "\n{records} records took {wire_bytes} bytes on the wire, with framing and checksums."
    );
    println!("As protobuf they take {proto_bytes} bytes: {ratio:.1} times as many.");
    Ok(screen.into_shown())
}

fn decoder(programs: &Programs, format: &str) -> (Process, SocketAddr) {
    let addr = free_udp_addr();
    let mut decode = Command::new(&programs.emberwire);
    let process = decode.args(["decode", &format!("udp://{addr}"), "--format", format]).start();
    wait_for_udp_listener(addr);
    (process, addr)
}
