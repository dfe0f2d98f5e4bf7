//! Posts a request until the server has given its final answer.

use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use emberwire_core::pacing::Backoff;
use emberwire_schema::text;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

use super::request::WriteRequest;
use crate::console::say;
use crate::export::control::{Control, Stopped};
use crate::export::tally::Tally;

const TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// Bytes of an error's body that are read.
const MAX_BODY: u64 = 1024;

/// Why the server will never take a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// A sample is older than the server takes.
    TooOld,
    /// A series already has a newer sample.
    OutOfOrder,
    /// Some sample is at fault in another way.
    Conflict,
    /// The request is at fault as a whole.
    Request,
}

/// The server's final answer.
pub(super) enum Answer {
    Accepted,
    Refused {
        refusal: Refusal,
        /// The status, and the start of the response's body.
        server_said: String,
    },
}

/// A receiver of remote write: the real one, or a model of it in tests.
pub(super) trait Server {
    fn send(&mut self, request: &WriteRequest) -> Result<Answer, Stopped>;
}

pub(super) struct Client {
    agent: Agent,
    url: Uri,
    token_file: Option<PathBuf>,
    control: Arc<Control>,
    tally: Arc<Tally>,
}

pub(in crate::export::prometheus) fn parse_url(text: &str) -> Result<Uri, &'static str> {
    let valid = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|host| !host.is_empty())
    };
    text.parse()
        .ok()
        .filter(valid)
        .ok_or("expected a URL such as http://127.0.0.1:9090/api/v1/write")
}

impl Client {
    pub fn new(
        url: &Uri,
        token_file: Option<&Path>,
        ca_file: Option<&Path>,
        control: Arc<Control>,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let secure = url.scheme_str() == Some("https");
        if token_file.map(token).transpose()?.is_some() && !secure && !local {
            say!("warning: the bearer token goes to {host} unencrypted: use https");
        }
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, but builds without AWS-LC"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls =
            TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(provider)).root_certs(
                RootCerts::new_with_certs(&if secure { roots(ca_file)? } else { Vec::new() }),
            );
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("emberwire/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            // A redirect would turn the POST into a GET, or take the token elsewhere.
            .max_redirects(0);
        let agent = if local { config.proxy(None) } else { config }.build().into();
        Ok(Self { agent, url: url.clone(), token_file: token_file.map(Into::into), control, tally })
    }

    /// Posts once. An error is worth another try, and `wait` is raised if the server asks for that.
    fn post(&self, body: &[u8], wait: &mut Duration) -> Result<Answer> {
        let mut request = (self.agent.post(&self.url))
            .header("Content-Encoding", "snappy")
            .header("Content-Type", "application/x-protobuf")
            .header("X-Prometheus-Remote-Write-Version", "0.1.0");
        // The token is read each time, so that it can be rotated.
        if let Some(file) = &self.token_file {
            request = request.header("Authorization", format!("Bearer {}", token(file)?));
        }
        let mut response = request.send(body)?;
        let mut words = Vec::new();
        // The status says enough if the rest does not come.
        let _ = response.body_mut().as_reader().take(MAX_BODY).read_to_end(&mut words);
        let (status, words) = (response.status(), String::from_utf8_lossy(&words));
        let said = format!("{status}: {}", words.trim().chars().take(200).collect::<String>());
        if status.is_success() {
            return Ok(Answer::Accepted);
        }
        if let Some(refusal) = refusal(status.as_u16(), &words) {
            return Ok(Answer::Refused { refusal, server_said: said });
        }
        let asked = response
            .headers()
            .get("Retry-After")
            .and_then(|value| value.to_str().ok()?.parse().ok());
        *wait = asked
            .map_or(*wait, |seconds| Duration::from_secs(seconds).clamp(*wait, MAX_RETRY_AFTER));
        bail!(said)
    }
}

impl Server for Client {
    fn send(&mut self, request: &WriteRequest) -> Result<Answer, Stopped> {
        let body = match request.compress() {
            Ok(body) => body,
            Err(error) => {
                return Ok(Answer::Refused {
                    refusal: Refusal::Request,
                    server_said: error.to_string(),
                });
            }
        };
        let mut backoff = Backoff::new(FIRST_BACKOFF, MAX_BACKOFF);
        let mut failure_reported: Option<Instant> = None;
        loop {
            let mut wait = backoff.next_delay();
            self.control.check()?;
            match self.post(&body, &mut wait) {
                Ok(answer) => {
                    if failure_reported.is_some() {
                        say!("remote write: the server answers again");
                    }
                    return Ok(answer);
                }
                Err(error) if failure_reported.is_none_or(|at| at.elapsed() > MAX_RETRY_AFTER) => {
                    say!(
                        "remote write: {error:#}; the data waits in the store, and is tried again"
                    );
                    failure_reported = Some(Instant::now());
                }
                Err(_) => {}
            }
            self.tally.counts().retries += 1;
            self.control.sleep(wait)?;
        }
    }
}

/// The specification has 5xx and 429 tried again, and no other 4xx. Prometheus, though, answers
/// a sample that is too old with 500, and would do so for ever.
fn refusal(status: u16, body: &str) -> Option<Refusal> {
    let body = body.to_lowercase().replace(['-', '_'], " ");
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        400..500 if says(&["in the future", "far in future"]) => Some(Refusal::Conflict),
        _ if says(&["too old"]) => Some(Refusal::TooOld),
        429 => None,
        400..500 if says(&["out of bounds"]) => Some(Refusal::TooOld),
        400..500 if says(&["out of order"]) => Some(Refusal::OutOfOrder),
        400..500 if says(&["duplicate"]) => Some(Refusal::Conflict),
        400..500 => Some(Refusal::Request),
        _ => None,
    }
}

fn token(file: &Path) -> Result<String> {
    let context = || format!("cannot read a bearer token from {}", file.display());
    let bytes = std::fs::read(file).with_context(context)?;
    let text = text::decode(&bytes);
    let token = text.trim();
    let valid = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(valid, "{}: it must hold the token alone, on one line", context());
    Ok(token.into())
}

/// The certificates in `ca_file`, or else the system's.
fn roots(ca_file: Option<&Path>) -> Result<Vec<Certificate<'static>>> {
    let Some(file) = ca_file else {
        let system = rustls_native_certs::load_native_certs().certs;
        ensure!(
            !system.is_empty(),
            "the system has no CA certificates: give --remote-write-ca-file"
        );
        return Ok(system.iter().map(|der| Certificate::from_der(der).to_owned()).collect());
    };
    let pem = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let pem = text::decode(&pem);
    let certificates =
        parse_pem(pem.as_bytes()).map_while(Result::ok).filter_map(|item| match item {
            PemItem::Certificate(certificate) => Some(certificate),
            _ => None,
        });
    let certificates: Vec<_> = certificates.collect();
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", file.display());
    Ok(certificates)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_old_is_final_whatever_the_status_and_other_server_errors_are_not() {
        for (status, body, expected) in [
            (500, "too old sample", Some(Refusal::TooOld)),
            (429, "err-mimir-sample-timestamp-too-old", Some(Refusal::TooOld)),
            (400, "out of bounds", Some(Refusal::TooOld)),
            (400, "out of bounds: timestamp is too far in the future", Some(Refusal::Conflict)),
            (409, "out of order sample", Some(Refusal::OutOfOrder)),
            (401, "", Some(Refusal::Request)),
            (500, "index out of bounds", None),
            (429, "slow down", None),
            (308, "", None),
        ] {
            assert_eq!(refusal(status, body), expected, "{status} {body}");
        }
    }
}
