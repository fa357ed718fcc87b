//! The command as a user runs it. No test looks at how long anything took.

#![cfg(test)]

use std::process::{Command, Output};

use serde_json::Value;

fn command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kwaay-bench"));
    command.args(args.split(' '));
    command
}

fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success() && stderr.is_empty(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn refusal(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(matches!(status.code(), Some(1 | 2)) && stdout.is_empty());
    String::from_utf8(stderr).unwrap()
}

struct Report(Value);

impl Report {
    /// Runs one round, and checks what every report must have, its plot included.
    fn of(args: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let plot = folder.path().join("a plot.SVG");
        let json = stdout(command(args).args(["--rounds=1", "--format=json", "--plot"]).arg(&plot));
        let report = Self(serde_json::from_str(&json).unwrap());
        let x = report.median("x25519", "dh");
        for row in report.rows().filter(|row| row["unit"] == "us") {
            let [median, in_x] = ["median", "x"].map(|key| row[key].as_f64().unwrap());
            assert!((median / x - in_x).abs() < 1e-6, "{row}");
        }
        let svg = std::fs::read_to_string(plot).unwrap();
        assert!(svg.starts_with("<svg") && svg.contains(" µs") && svg.contains(" B\n"));
        report
    }

    fn rows(&self) -> impl Iterator<Item = &Value> {
        self.0["results"].as_array().unwrap().iter()
    }

    fn row(&self, subject: &str, metric: &str) -> &Value {
        let row = self.rows().find(|row| row["subject"] == subject && row["metric"] == metric);
        row.unwrap_or_else(|| panic!("no row {subject} {metric}"))
    }

    fn median(&self, subject: &str, metric: &str) -> f64 {
        self.row(subject, metric)["median"].as_f64().unwrap()
    }
}

#[test]
fn compare_is_the_default_and_has_every_phase_and_size() {
    let report = Report::of("--protocols KWAAY-pq512,spqr,vodozemac,spqr,kwaay-compact");
    for subject in ["kwaay-pq512", "kwaay-compact", "spqr", "vodozemac"] {
        for metric in ["identity", "receiver_prekey", "sender_prekey", "send", "receive", "total"] {
            assert_eq!(report.row(subject, metric)["unit"], "us");
        }
        assert!(report.median(subject, "wire_bytes") > report.median(subject, "prekey_bytes"));
    }
    assert!(report.rows().all(|row| row["subject"] != "kwaay-hybrid"));
    assert_eq!(report.row("spqr", "send")["samples"], 100);
    assert_eq!(report.median("spqr", "sender_prekey"), 0.0);
    assert_eq!(report.median("kwaay-pq512", "prekey_bytes"), 25_000.0);
    assert!(report.median("kwaay-compact", "first_message_bytes") < 10_600.0);
    assert_eq!(report.row("kwaay-compact", "one_receiver_prekey")["samples"], 10);
    assert_eq!(report.row("kwaay-pq512", "first_message")["target"], 6.5);
}

#[test]
fn split_kem_says_which_kernel_ran() {
    let report = Report::of("split-kem --kernel Portable");
    assert_eq!(report.0["machine"]["kernel"], "portable");
    for metric in ["keygen", "keygen_batch", "encapsulate", "decapsulate", "matrix"] {
        assert!(report.row("frodokex-plus", metric)["met"].is_boolean(), "{metric}");
    }
    if cfg!(target_os = "linux") {
        assert!(report.median("frodokex-plus", "matrix_bytes") > 1452.0 * 1452.0 * 2.0);
    }
}

#[test]
fn a_spoiler_costs_only_senders_on_shared_prekeys_a_reset() {
    let report = Report::of("batch --entries 1,20 --pools 0,4 --senders 3 --spoilers 0,8");
    assert_eq!(report.row("kwaay-hybrid", "receive_each_20_two_threads")["unit"], "us");
    let median = |pool, spoilers, metric| {
        report.median(&format!("pool={pool} senders=3 spoilers={spoilers}"), metric)
    };
    assert_eq!(median(0, 0, "recovery_bytes"), 0.0);
    assert_eq!(median(0, 0, "visits"), 1.0);
    assert_eq!(median(4, 8, "senders_reset"), 0.0);
    assert!(median(4, 0, "stored_bytes") - median(0, 0, "stored_bytes") > 4.0 * 21_780.0);

    // The server deals the shared prekeys out at random, so the share is whatever came out.
    let reset = (median(0, 8, "senders_reset") * 3.0 / 100.0).round();
    assert_eq!(median(0, 8, "visits"), if reset > 0.0 { 2.0 } else { 1.0 });
    let envelopes = 8.0 + 2.0 * reset;
    let each = median(0, 8, "recovery_bytes") / envelopes;
    assert!((25_000.0..31_000.0).contains(&each), "{each}");
}

#[test]
fn ratchet_counts_the_key_exchange_in_its_overhead() {
    let report = Report::of("ratchet --sizes 100,300");
    let overhead = |pattern| report.median("kwaay-hybrid", &format!("{pattern}_overhead_bytes"));
    let plain = overhead("same_chain");
    assert_eq!(overhead("same_chain_300"), plain);
    assert_eq!(overhead("first_chain"), plain);
    // In 50 turns each side makes one ML-KEM offer and answers one.
    assert!((overhead("alternating") - plain - 2.0 * (1184.0 + 1088.0) / 50.0).abs() < 0.01);
    assert_eq!(report.row("vodozemac", "alternating_300")["unit"], "us");
}

#[test]
fn tls_measures_the_papers_bytes_and_round_trips() {
    let report = Report::of("tls --kems ML-KEM-512,ml-kem-768,ML-KEM-1024");
    for (handshake, bytes, round_trips) in [
        ("kemtls", 5556.0, 2.0),
        ("kemtls-mutual", 9544.0, 3.0),
        ("kemtls-pdk", 2336.0, 2.0),
        ("kemtls-pdk-mutual", 6324.0, 2.0),
        ("pq-tls13", 7720.0, 2.0),
    ] {
        let median = |metric| report.median(&format!("{handshake}/ml-kem-512"), metric);
        assert_eq!((median("crypto_bytes"), median("round_trips")), (bytes, round_trips));
        assert!((bytes..bytes + 1000.0).contains(&median("total_bytes")), "{handshake}");
        assert!(median("emulated_196ms_10mbit") > 196.0 * round_trips + bytes * 8.0 / 10e3);
    }
    assert_eq!(report.median("tls13-mutual", "crypto_bytes"), 384.0);
    let half = report.row("pq-tls13", "server_cpu")["x"].as_f64().unwrap() / 2.0;
    let target = report.row("kemtls-pdk", "server_cpu")["target"].as_f64().unwrap();
    assert!((target - half).abs() < 1e-6);
}

#[test]
fn primitives_can_be_filtered() {
    let report = Report::of("primitives --only ML-KEM-512,25519,gandalf,falcon-rs,dsa-44,plus");
    assert_eq!(report.median("ml-kem-512", "ciphertext_bytes"), 768.0);
    assert_eq!(report.median("ml-dsa-44", "signature_bytes"), 2420.0);
    assert_eq!(report.median("gandalf", "signature_bytes"), 1276.0);
    assert!(report.rows().all(|row| row["subject"] != "ml-kem-768"));
}

#[test]
fn server_loads_both_databases_and_leaves_nothing_behind() {
    let url = std::env::var("KWAAY_TEST_POSTGRES").expect("run this with scripts/with-postgres");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let postgres = runtime.block_on(sqlx::PgPool::connect(&url)).unwrap();
    // An operator's table, in the way of one of the server's, and first on the URL's search path.
    let mine =
        "DROP SCHEMA IF EXISTS mine CASCADE; CREATE SCHEMA mine; CREATE TABLE mine.devices ()";
    runtime.block_on(sqlx::raw_sql(mine).execute(&postgres)).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let report = Report::of(&format!(
        "server --devices 64 --tenfold --postgres {url}?options[search_path]=mine --folder {}",
        folder.path().display()
    ));
    for subject in ["sqlite", "postgres"] {
        for call in ["claims", "uploads", "posts", "fetches"] {
            assert!(report.median(subject, &format!("{call}_per_second")) > 0.0);
            let kept = report.row(subject, &format!("{call}_tenfold"));
            assert_eq!(kept["met"], kept["median"].as_f64() >= Some(80.0));
        }
        assert!(report.median(subject, "device_bytes") > 52.0 * 21_780.0);
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    let left = "SELECT count(*) FROM pg_tables WHERE schemaname ~ '^(mine$|kwaay_bench)'";
    let left: i64 = runtime.block_on(sqlx::query_scalar(left).fetch_one(&postgres)).unwrap();
    assert_eq!(left, 1);
}

#[test]
fn the_other_formats_show_times_in_x_beside_sizes() {
    let print =
        |format| stdout(command("compare --protocols x3dh --rounds 1 --format").arg(format));
    for format in ["table", "Markdown"] {
        let text = print(format);
        let row = text.lines().find(|line| line.contains(" x3dh ")).unwrap();
        assert!(row.contains(" µs") && row.contains(" 308 B") && text.contains(" X)"), "{text}");
        assert_eq!(row.starts_with('|'), format == "Markdown");
    }
    let csv = print("csv");
    assert!(
        csv.starts_with("subject,metric,unit,median,q1,q3,samples,x,target,met\nx25519,dh,us,")
    );
    assert!(csv.contains("\nx3dh,prekey_bytes,bytes,32.0,32.0,32.0,100,,,\n"));
}

#[test]
fn completions_know_the_subcommands() {
    assert!(stdout(&mut command("completions bash")).contains("split-kem"));
}

#[test]
fn a_mistake_is_named_before_anything_runs() {
    for (args, cause) in [
        ("--protocols x4dh", "choose from kwaay-hybrid, "),
        ("--protocols libsignal", "--peer libsignal"),
        ("--protocols x3dh ratchet", "go after the subcommand"),
        ("--plot plot.png", "must end in .svg"),
        ("--plot no/such/folder.svg", "folder does not exist"),
        ("--rounds 0", "from 1 to 10000"),
        ("split-kem --kernel sse9", "portable"),
        ("batch --entries 1025", "from 1 to 1024"),
        ("batch --pools 513", "from 0 to 512"),
        ("ratchet --sizes 1048577", "from 1 to 1048576"),
        ("tls --kems sike", "ML-KEM-768"),
        ("server --postgres kwaay.db", "takes a URL"),
        ("server --folder no/such/folder", "is not a folder"),
        ("primitives --only rsa", "this build has only"),
    ] {
        let message = refusal(&mut command(args));
        assert!(message.contains(cause), "{args}: {message}");
    }
}

#[test]
fn libsignal_without_node_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let mut command = command("--peer libsignal");
    let message = refusal(command.env("PATH", empty.path()).env("XDG_CACHE_HOME", empty.path()));
    assert!(message.contains("needs Node.js and npm"), "{message}");
}

#[test]
fn client_counts_what_crosses_the_link() {
    let report = Report::of("client --quick --link 1gbit,2ms");
    let cost = |work: &str, cost: &str| report.median("library", &format!("{work}_{cost}"));
    for work in ["sign_up", "first_message", "later_message", "send_5_at_once", "post_to_2"] {
        assert!((cost(work, "round_trips") - cost(work, "time") / 2e3).abs() < 0.01, "{work}");
        assert!(cost(work, "requests") >= 1.0 && cost(work, "bytes_down") > 0.0, "{work}");
    }
    // A prekey or a handshake has over 20 KB, and a short message none of either.
    for (work, way) in [("sign_up", "up"), ("first_message", "up"), ("receive_8_first", "down")] {
        assert!(cost(work, &format!("bytes_{way}")) > 20_000.0, "{work}");
    }
    assert!(cost("later_message", "bytes_up") < 20_000.0);
    assert!(cost("device", "on_server") > 20_000.0);
    assert!((1.0..1.1).contains(&(cost("send_1mib", "bytes_up") / 1_048_576.0)));
    assert!((1.0..1.1).contains(&(cost("receive_1mib", "bytes_down") / 1_048_576.0)));
    assert!(cost("first_post_to_2", "bytes_up") > 4.0 * 20_000.0);
    assert!(cost("post_to_2", "bytes_up") < 4_000.0 && cost("post_to_2", "requests") == 1.0);
    assert!((3.0..3.1).contains(&(cost("upload", "bytes_up") / 1_048_576.0)));
    assert!((3.0..3.1).contains(&(cost("download", "bytes_down") / 1_048_576.0)));
    assert!(cost("receive_100", "bytes_down") > 100.0 * 50.0);
    assert!(cost("idle_hour", "requests") >= 72.0 && cost("repost_1mib", "requests") >= 1.0);
    assert!(report.rows().all(|row| row["target"].is_null()));
}

#[cfg(target_os = "linux")]
#[test]
fn client_counts_the_syncs_of_the_command_too() {
    let kwaay = std::path::Path::new(env!("CARGO_BIN_EXE_kwaay-bench")).with_file_name("kwaay");
    assert!(kwaay.exists(), "build the command first: cargo build --workspace");
    let arguments = "client --quick --link 0ms --only Calls --sync 1ms --command";
    let report = Report::of(&format!("{arguments} {}", kwaay.display()));
    for subject in ["library", "command"] {
        let [before, all] =
            ["send_syncs_before_post", "send_syncs"].map(|metric| report.median(subject, metric));
        // A session's state is committed before its ciphertext leaves.
        assert!(1.0 <= before && before <= all, "{subject}: {before} of {all}");
        assert!(report.median(subject, "receive_syncs") >= 1.0);
    }
}

#[test]
fn client_names_a_mistake() {
    for (arguments, cause) in [
        ("--link 10", "has no unit"),
        ("--sync 4mbit", "such as 4ms"),
        ("--only signup", "choose from sign_up"),
        ("--server kwaay-server", "needs --command"),
        ("--folder /nonexistent", "cannot make a folder"),
        ("--command /nonexistent", "cannot run"),
        ("--python /nonexistent", "cannot run"),
    ] {
        let refusal = refusal(&mut command(&format!("client --quick {arguments}")));
        assert!(refusal.contains(cause), "{arguments}: {refusal}");
    }
}
