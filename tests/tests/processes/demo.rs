//! `scripts/demo`, which checks its own results.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use kwaay_client::{Kernel, Suite};
use tempfile::TempDir;

use crate::support::{Ran, binary, command, repository, scale};

/// Runs it on a folder of binaries, and checks that it leaves nothing behind.
fn demo(binaries: &Path, arguments: &[&str]) -> Ran {
    let scratch = TempDir::with_prefix("with a space").unwrap();
    let mut demo = command(repository("scripts/demo"));
    demo.args(arguments).env("KWAAY_BIN", binaries).env("TMPDIR", scratch.path());
    // The user's settings for a real server must not reach the demo's.
    let ran = Ran::to_end(demo.env("KWAAY_REQUIRE_INVITE", "true"));
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
    ran
}

fn installed(names: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    names.iter().for_each(|name| symlink(binary(name), folder.path().join(name)).unwrap());
    folder
}

#[test]
fn it_tells_every_story() {
    let out = demo(installed(&["kwaay", "kwaay-server", "kwaay-faults"]).path(), &[]).ok();
    let kernel = format!("ran on the {} kernel", Kernel::best().name());
    for line in [
        "all 12 messages, 10 of them opened in batches",
        "Zoe read all 3",
        "A group of 3 got",
        &kernel,
    ] {
        assert!(out.contains(line), "{line} in {out}");
    }
}

#[test]
fn it_tells_them_over_kemtls() {
    let binaries = installed(&["kwaay", "kwaay-server", "kwaay-faults"]);
    let out = demo(binaries.path(), &["--kemtls", "--senders", "3"]).ok();
    for line in ["on kemtls://", "PDK was declined", "all 3 messages", "Zoe read all 3"] {
        assert!(out.contains(line), "{line} in {out}");
    }
    assert!(!out.contains("http://"), "{out}");
}

#[test]
fn with_no_one_time_prekeys_everyone_gets_through_in_each_suite() {
    let (binaries, senders) = (installed(&["kwaay", "kwaay-server"]), scale(8, 200).to_string());
    for suite in Suite::ALL.map(Suite::name) {
        let out =
            demo(binaries.path(), &["--prekeys=0", "--senders", &senders, "--suite", suite]).ok();
        assert!(
            out.contains(&format!("all {senders} messages, {senders} of them opened")),
            "{out}"
        );
        let mark = if suite == "compact" { " (experimental)" } else { "" };
        assert!(out.contains(&format!("registered bob (suite {suite}{mark},")), "{out}");
        assert!(out.contains("left out: it needs kwaay-faults"), "{out}");
    }
}

#[test]
fn it_fails_when_a_message_goes_missing() {
    let binaries = installed(&["kwaay-server"]);
    let lossy = binaries.path().join("kwaay");
    let script =
        format!("#!/bin/sh\n'{}' \"$@\" | grep -v 'Z carol:'\ntrue\n", binary("kwaay").display());
    fs::write(&lossy, script).unwrap();
    fs::set_permissions(&lossy, fs::Permissions::from_mode(0o755)).unwrap();
    let ran = demo(binaries.path(), &["--senders", "2"]);
    assert!(ran.code == Some(1) && ran.err.contains("this is carol"), "{ran:?}");
}

#[test]
fn it_names_a_wrong_argument() {
    let empty = installed(&[]);
    for (arguments, cause) in [
        (&["--senders", "many"][..], "--senders needs a number"),
        (&["--suite"], "--suite needs a value"),
        (&["--fast"], "no option --fast"),
        (&[], "lacks kwaay or kwaay-server"),
    ] {
        let ran = demo(empty.path(), arguments);
        assert!(ran.code == Some(1) && ran.err.contains(cause), "{ran:?}");
    }
}
