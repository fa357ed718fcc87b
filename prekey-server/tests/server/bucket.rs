//! Files in a real S3-compatible server. Every bucket here is given its endpoint and keys.
#![cfg(feature = "s3")]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use kwaay_proto::Code;
use kwaay_server::{Bucket, Options, Service};

use crate::files::{File, THREE_CHUNKS};
use crate::support::{
    Backend, DAY, Database, Link, Process, World, code, command, free_address, letter, until,
};

/// A SeaweedFS for one test alone.
struct Seaweed {
    settings: [(&'static str, String); 3],
    script: Child,
}

impl Seaweed {
    fn start() -> Self {
        let names = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
        let hold = format!("printf '%s\\n' ${}; cat", names.join(" $"));
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/with-seaweedfs"))
                .args(["sh", "-c", &hold])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
        let mut lines = BufReader::new(script.stdout.take().unwrap()).lines();
        let mut line = || lines.next().expect("scripts/with-seaweedfs started nothing").unwrap();
        Self { settings: names.map(|name| (name, line())), script }
    }

    /// How many objects lie in a folder, as the server itself lists them.
    fn objects(&self, folder: &str) -> usize {
        let [endpoint, user, key] = self.settings.each_ref().map(|(_, value)| value);
        let listed = Command::new("curl")
            .args(["--silent", "--fail", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"])
            .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
            .args(["--user", &format!("{user}:{key}"), &format!("{endpoint}/kwaay")])
            .output()
            .unwrap();
        assert!(listed.status.success());
        str::from_utf8(&listed.stdout).unwrap().matches(&format!("<Key>{folder}/")).count()
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        // Waiting closes its input, on which it cleans up.
        _ = self.script.wait();
    }
}

#[tokio::test]
async fn chunks_live_and_end_in_a_bucket() {
    let s3 = Seaweed::start();
    for (backend, folder) in [(Backend::Sqlite, "one"), (Backend::Postgres, "two")] {
        let bucket = Bucket::s3(&format!(" S3://kwaay/{folder}/"), s3.settings.clone()).unwrap();
        bucket.check().await.unwrap();
        let world = World::with_options(backend, |options| options.bucket = Some(bucket)).await;
        let (alice, bob) = (world.account("alice").await, world.account("bob").await);
        let [dropped, deleted, expired, earlier] = [1, 2, 3, 4].map(|id| File(id, THREE_CHUNKS));
        for (file, owner) in [(dropped, &alice), (deleted, &alice), (expired, &bob)] {
            file.upload(owner).await;
            assert_eq!(file.download(&bob).await, Ok(()));
        }
        let stored = world.database.numbers("SELECT seq FROM chunks WHERE length(bytes) > 0").await;
        assert_eq!((stored.len(), s3.objects(folder)), (0, 9));

        // As a server had it before the bucket, and as an operator's command has it.
        let without = Service::open(&world.database.location, Options::default()).await.unwrap();
        let there = bob.via(Link::Direct(without.clone()));
        earlier.upload(&there).await;
        assert_eq!(earlier.download(&bob).await, Ok(()));
        assert_eq!(expired.download(&there).await, Err(Code::Internal));

        dropped.drop(&alice).await;
        assert_eq!(s3.objects(folder), 6);
        without.delete(&alice.address.account).await.unwrap();
        world.service.sweep().await.unwrap();
        assert_eq!(s3.objects(folder), 3);
        world.pass(31 * DAY);
        world.service.sweep().await.unwrap();
        assert_eq!(s3.objects(folder), 0);
    }

    let database = Database::new(Backend::Sqlite).await;
    let server = serve(&database, &s3.settings).await;
    let (alice, file) = (server.account("alice").await, File(1, THREE_CHUNKS));
    file.upload(&alice).await;
    assert_eq!((file.download(&alice).await, s3.objects("served")), (Ok(()), 3));

    let mut wrong = s3.settings.clone();
    wrong[2].1 = "wrong".into();
    assert!(Bucket::s3("s3://kwaay", wrong).unwrap().check().await.is_err());
}

async fn serve(database: &Database, settings: &[(&str, String)]) -> Process {
    let mut serve = command(&["serve", "--database", &database.location]);
    serve.args(["--listen", "127.0.0.1:0", "--file-bucket", "s3://kwaay/served"]);
    Process::spawn(serve.envs(settings.iter().cloned())).await
}

fn settings(endpoint: String) -> [(&'static str, String); 3] {
    let keys = [("AWS_ACCESS_KEY_ID", "user"), ("AWS_SECRET_ACCESS_KEY", "hidden")];
    let [user, secret] = keys.map(|(name, value)| (name, value.to_owned()));
    [("AWS_ENDPOINT_URL", endpoint), user, secret]
}

#[tokio::test]
async fn a_bucket_that_is_down_stops_only_files() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = settings(format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let database = Database::new(Backend::Sqlite).await;
    let server = serve(&database, &settings).await;
    until(async || server.log().contains("the bucket for files failed")).await;
    let alice = server.account("alice").await;
    assert_eq!(code(alice.call(File(1, 1).chunk(0)).await), Code::Internal);
    assert_eq!(database.numbers("SELECT seq FROM chunks").await, [0; 0]);
    alice.post(&alice, &[&letter(1)]).await.unwrap();
    assert!(!server.log().contains("hidden"));
}

#[test]
fn a_malformed_bucket_is_refused_without_its_secrets() {
    let address = free_address();
    for (url, endpoint) in [
        ("kwaay", format!("http://{address}")),
        ("s3://user:hidden@kwaay", format!("http://{address}")),
        ("s3://kwaay/a/../b", format!("http://{address}")),
        ("s3://kwaay", format!("http://user:hidden@{address}")),
        ("s3://kwaay", address.to_string()),
    ] {
        let error = Bucket::s3(url, settings(endpoint)).unwrap_err().to_string();
        assert!(error.contains("://") && !error.contains("hidden"), "{error}");
    }
}
