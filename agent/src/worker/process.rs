//! One worker process: its start, its output, and how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use super::channel::WorkerChannel;
use super::failure::Failure;
use crate::log::say;

/// How long a process gets to die.
const EXIT_WAIT: Duration = Duration::from_millis(500);
/// A worker's output is cut into lines of at most this many bytes.
const MAX_LINE: u64 = 400;

/// A worker process, which is killed when this is dropped.
pub struct Process {
    pub channel: WorkerChannel,
    pub started: Instant,
    child: Child,
    last_line: Receiver<String>,
}

impl Process {
    pub fn spawn(
        name: &str,
        args: &[OsString],
        env: &BTreeMap<OsString, OsString>,
    ) -> io::Result<Self> {
        let (channel, stdin) = WorkerChannel::pair()?;
        let (output, output_end) = io::pipe()?;
        let (tell, last_line) = mpsc::sync_channel(1);
        let name = name.to_owned();
        thread::Builder::new()
            .name("worker-output".into())
            .spawn(move || tell.send(relay(&name, output)))?;
        // This path is the running program even after an upgrade has replaced its file.
        let child = Command::new("/proc/self/exe")
            .arg0("emberwire-agent")
            .args(args)
            .envs(env)
            .stdin(OwnedFd::from(stdin))
            .stdout(output_end.try_clone()?)
            .stderr(output_end)
            // Ctrl-C is for the agent. In a worker it would look like a crash.
            .process_group(0)
            .spawn()?;
        Ok(Self { channel, started: Instant::now(), child, last_line })
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.wait_briefly();
    }

    /// Makes sure that the process is gone, and says why a call to it failed with `error`.
    pub fn diagnose(&mut self, error: &io::Error, timeout: Duration) -> Failure {
        if error.kind() == ErrorKind::TimedOut {
            self.kill();
            return Failure::Hung(timeout);
        }
        let status = self.wait_briefly();
        self.kill();
        let how = match status.map(|status| (status.signal(), status.code())) {
            Some((Some(signal), _)) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => format!("died of {name}"),
                None => format!("died of signal {signal}"),
            },
            Some((None, Some(code))) => format!("exited with status {code}"),
            _ => format!("broke off ({error}), and was killed"),
        };
        Failure::Crashed(match self.last_line.recv_timeout(EXIT_WAIT) {
            Ok(line) if !line.is_empty() => format!("{how}, after printing: {line}"),
            _ => how,
        })
    }

    /// This never blocks for long, since a process inside a wedged kernel driver ignores even SIGKILL.
    fn wait_briefly(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + EXIT_WAIT;
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
                status => return status.ok().flatten(),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Copies a worker's output to stderr until it ends, and returns the last line.
fn relay(name: &str, output: PipeReader) -> String {
    let mut output = BufReader::with_capacity(MAX_LINE as usize, output);
    let (mut line, mut last) = (Vec::new(), String::new());
    while output.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        if !line.trim_ascii().is_empty() {
            last = String::from_utf8_lossy(line.trim_ascii()).replace(char::is_control, " ");
            say!("{name} worker: {last}");
        }
        line.clear();
    }
    last
}
