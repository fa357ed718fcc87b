use std::fs::File;
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kwaay_proto::{Answer, Refusal, Wait};
use prost::Message;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::{Device, Link, letter, until};

/// `kwaay-server` with these arguments and no others from the environment.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kwaay-server"));
    command.args(arguments).env_clear().kill_on_drop(true);
    command
}

/// A running `kwaay-server serve`, killed on drop.
pub struct Process {
    pub child: Child,
    pub address: SocketAddr,
    pub http: Http,
    pub output: Lines<BufReader<ChildStdout>>,
    log: NamedTempFile,
}

impl Process {
    pub async fn start(database: &str, flags: &[&str]) -> Self {
        let mut serve = command(&["serve", "--database", database]);
        Self::spawn(serve.env("KWAAY_LISTEN", "127.0.0.1:0").args(flags)).await
    }

    /// One whose long polls end only when they are woken.
    pub async fn patient(database: &str) -> Self {
        Self::start(database, &["--long-poll", "1h"]).await
    }

    pub async fn spawn(serve: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let errors = File::options().append(true).open(log.path()).unwrap();
        let mut child = serve.stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        let line = output.next_line().await.unwrap();
        let line = line.unwrap_or_else(|| panic!("{:?}", std::fs::read_to_string(log.path())));
        let url = line.strip_prefix("listening on ").unwrap();
        let address = url.split_once("://").unwrap().1.parse().unwrap();
        Self { child, address, http: Http::new(url), output, log }
    }

    pub fn stranger(&self, address: &str) -> Device {
        Device::new(address, Link::Http(self.http.clone()), Arc::new(SystemTime::now))
    }

    pub async fn account(&self, name: &str) -> Device {
        self.stranger(&format!("{name}/1")).registered().await
    }

    /// The URL of its metrics, if it was asked for them.
    pub async fn metrics(&mut self) -> Http {
        let line = self.output.next_line().await.unwrap().unwrap();
        Http::new(line.strip_prefix("metrics on ").unwrap().trim_end_matches("/metrics"))
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// Asks it to stop, and returns whether it did so cleanly.
    pub async fn terminate(&mut self) -> bool {
        let kill = format!("kill -TERM {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
        self.child.wait().await.unwrap().success()
    }

    /// Its resident memory.
    pub async fn megabytes(&self) -> u64 {
        let id = self.child.id().unwrap().to_string();
        // Linux's peak where there is one, and otherwise the present figure.
        let kibibytes = match std::fs::read_to_string(format!("/proc/{id}/status")) {
            Ok(status) => status.split_once("VmHWM:").unwrap().1.to_owned(),
            Err(_) => {
                let ps = Command::new("ps").args(["-o", "rss=", "-p", &id]).output().await;
                String::from_utf8(ps.unwrap().stdout).unwrap()
            }
        };
        kibibytes.split_whitespace().next().unwrap().parse::<u64>().unwrap() * 1024 / 1_000_000
    }
}

/// Has a device wait at one server while it gets a post through another, and empties its mailbox.
pub async fn a_post_wakes_a_poll(from: &Process, at: &Process, device: &Device) {
    let [sender, waiter] = [from, at].map(|server| device.via(Link::Http(server.http.clone())));
    let post = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        sender.post(device, &[&letter(1)]).await.unwrap();
    };
    let wait = async || waiter.call(Wait { seconds: 3600, ..Wait::default() }).await.unwrap().mail;
    tokio::join!(post, until(wait));
    assert_eq!(waiter.drain().await.len(), 1);
}

/// A plain HTTP client for one base URL.
#[derive(Clone)]
pub struct Http {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    client: Client<HttpConnector, Full<Bytes>>,
}

impl Http {
    pub fn new(url: &str) -> Self {
        let client = Client::builder(TokioExecutor::new()).build_http();
        Self { url: url.into(), headers: Vec::new(), client }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Link {
        Link::Http(Self { headers: vec![(name, value.into())], ..self.clone() })
    }

    /// `None` if the connection failed.
    pub async fn send(&self, mut request: Request<Bytes>) -> Option<Response<Bytes>> {
        let url = format!("{}{}", self.url, request.uri());
        *request.uri_mut() = url.parse().unwrap();
        for (name, value) in &self.headers {
            request.headers_mut().append(*name, value.parse().unwrap());
        }
        let (head, body) = self.client.request(request.map(Full::new)).await.ok()?.into_parts();
        Some(Response::from_parts(head, body.collect().await.ok()?.to_bytes()))
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let response = self.send(Request::get(path).body(Bytes::new()).unwrap()).await.unwrap();
        (response.status().as_u16(), String::from_utf8_lossy(response.body()).into_owned())
    }

    /// A failed connection comes back as `INTERNAL`.
    pub async fn call(&self, name: &str, token: &[u8; 32], request: Bytes) -> Answer {
        let Some(response) = self.send(post(name, token, request)).await else {
            let refusal = Refusal { message: "no answer".into(), ..Refusal::default() };
            return Answer { refusal: Some(refusal), ..Answer::default() };
        };
        let answer =
            Answer::decode(response.body().clone()).unwrap_or_else(|_| panic!("{response:?}"));
        let wait = answer.refusal.as_ref().map_or(0, |refusal| refusal.retry_after);
        let header = response.headers().get("retry-after");
        assert_eq!(header.map_or(0, |wait| wait.to_str().unwrap().parse().unwrap()), wait);
        assert_eq!(response.status().is_success(), answer.refusal.is_none());
        assert_eq!(response.headers()["content-type"], "application/x-protobuf");
        assert!(answer.time > 0);
        answer
    }
}

pub fn post(name: &str, token: &[u8; 32], body: Bytes) -> Request<Bytes> {
    let bearer = format!("Bearer {}", hex::encode(token));
    Request::post(format!("/v1/{name}")).header("authorization", bearer).body(body).unwrap()
}
