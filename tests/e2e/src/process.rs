//! Child processes that never outlive their test, and whose output is kept.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::wait::{DEADLINE, poll};

/// Ways to run a [`Command`] under a [`Process`] guard.
pub trait Run {
    /// Starts the command with empty standard input.
    fn start(&mut self) -> Process;

    /// Runs the command to its end, with `input` on standard input.
    fn run_with_input(&mut self, input: &[u8]) -> Finished;

    /// Runs the command to its end.
    #[track_caller]
    fn run(&mut self) -> Finished {
        self.start().wait()
    }
}

impl Run for Command {
    #[track_caller]
    fn start(&mut self) -> Process {
        Process::spawn(self.stdin(Stdio::null()))
    }

    #[track_caller]
    fn run_with_input(&mut self, input: &[u8]) -> Finished {
        let mut process = Process::spawn(self.stdin(Stdio::piped()));
        let mut stdin = process.child.stdin.take().expect("stdin is piped");
        let input = input.to_vec();
        // A program may rightly stop reading early, so a failed write is no failure.
        thread::spawn(move || stdin.write_all(&input));
        process.wait()
    }
}

/// A running child. Dropping it kills the child, and prints its stderr if the test is failing.
pub struct Process {
    command: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    #[track_caller]
    fn spawn(command: &mut Command) -> Self {
        let mut child = match command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {command:?}: {error}"),
        };
        let stdout = Capture::new(child.stdout.take().expect("stdout is piped"));
        let stderr = Capture::new(child.stderr.take().expect("stderr is piped"));
        Self { command: format!("{command:?}"), child, stdout, stderr }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has written to stdout so far, as text. The last line may be incomplete.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// What it has written to stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Whether it has not yet exited.
    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Returns once stdout contains `text`. Panics if it is closed first.
    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) {
        assert!(self.stdout.wait_for(text), "no {text:?} on stdout:\n{}", self.stdout());
    }

    /// Returns once stderr contains `text`. Panics if it is closed first.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        assert!(self.stderr.wait_for(text), "no {text:?} on stderr");
    }

    /// Sends it a signal, unless it has exited.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).expect("cannot signal a child");
        }
    }

    /// Sends it SIGTERM, and waits for its end.
    #[track_caller]
    pub fn terminate(mut self) -> Finished {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Waits for its end. Panics at the [`DEADLINE`].
    #[track_caller]
    pub fn wait(self) -> Finished {
        self.wait_at_most(DEADLINE)
    }

    /// Waits for its end. Panics after `limit`.
    #[track_caller]
    pub fn wait_at_most(mut self, limit: Duration) -> Finished {
        let status = poll(limit, || self.child.try_wait().expect("cannot wait for a child"));
        let Some(status) = status else { panic!("still running after {limit:?}") };
        let closed =
            poll(DEADLINE, || (self.stdout.closed() && self.stderr.closed()).then_some(()));
        assert!(closed.is_some(), "it has exited, but a process that it started holds its output");
        let stdout = std::mem::take(&mut *self.stdout.bytes());
        Finished { command: self.command.clone(), status, stdout, stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the child is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- stderr of {}\n{}", self.command, self.stderr());
        }
    }
}

/// A child that has exited.
pub struct Finished {
    command: String,
    /// How it exited.
    pub status: ExitStatus,
    /// All that it wrote to stdout.
    pub stdout: Vec<u8>,
    /// All that it wrote to stderr.
    pub stderr: String,
}

impl Finished {
    /// Asserts that it exited with status 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{self}");
        self
    }

    /// Asserts that it exited with status `code`, and that its stderr contains `cause`.
    #[track_caller]
    pub fn failure(self, code: i32, cause: &str) -> Self {
        let as_expected = self.status.code() == Some(code) && self.stderr.contains(cause);
        assert!(as_expected, "expected status {code} and {cause:?}, but {self}");
        self
    }

    /// Its stdout as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Its stdout as a sequence of JSON values.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        let values = serde_json::Deserializer::from_slice(&self.stdout).into_iter();
        values.collect::<Result<_, _>>().expect("stdout is not JSON")
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ended with {}\n--- stderr\n{}", self.command, self.status, self.stderr)
    }
}

/// What has come out of a pipe. A thread shares it until the pipe closes.
struct Capture(Arc<Mutex<Vec<u8>>>);

impl Capture {
    fn new(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::default();
        let writer = Self(Arc::clone(&bytes));
        thread::spawn(move || {
            let mut chunk = [0; 16 << 10];
            while let Ok(len @ 1..) = pipe.read(&mut chunk) {
                writer.bytes().extend_from_slice(&chunk[..len]);
            }
        });
        Self(bytes)
    }

    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    fn closed(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    fn wait_for(&self, text: &str) -> bool {
        poll(DEADLINE, || (self.closed() || self.text().contains(text)).then_some(()));
        self.text().contains(text)
    }
}
