//! Standard output, for lines that are erased once they have been handed over.

use std::fs::{File, FileType};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::thread;
use std::time::Duration;

use crate::notices::Waiting;
use crate::system;

/// A reader that is waiting takes a line within this many turns, and any other is slept for.
const TURNS: usize = 16;

/// The shortest and the longest pause between looks at a pipe.
const PAUSES: (Duration, Duration) = (Duration::from_micros(20), Duration::from_millis(20));

pub struct Output {
    file: File,
    kind: FileType,
}

impl Output {
    pub fn open() -> io::Result<Self> {
        if system::stdout_was_closed() {
            return Err(io::Error::other("standard output is closed"));
        }
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(Self { kind: file.metadata()?.file_type(), file })
    }

    /// Returns once the reader has taken the line. A pipe never holds two, since a reader that
    /// wants only the first would take both.
    pub fn line(&mut self, mut line: String) -> io::Result<()> {
        line.push('\n');
        // A notice may be in the same pipe.
        self.drain()?;
        let blocked = (line.len() > libc::PIPE_BUF).then(waiting);
        self.file.write_all(line.as_bytes())?;
        drop(blocked);
        self.drain()
    }

    /// Has a file's lines outlast a power cut, as their erasure will.
    pub fn sync(&self) -> io::Result<()> {
        if self.kind.is_file() { self.file.sync_data() } else { Ok(()) }
    }

    fn drain(&self) -> io::Result<()> {
        if !self.kind.is_fifo() && !self.kind.is_socket() {
            return Ok(());
        }
        let holds_bytes = || system::holds_bytes(&self.file, self.kind.is_socket());
        for _ in 0..TURNS {
            if !holds_bytes()? {
                return Ok(());
            }
            thread::yield_now();
        }
        let (_waiting, mut pause) = (waiting(), PAUSES.0);
        while holds_bytes()? {
            thread::sleep(pause);
            pause = PAUSES.1.min(2 * pause);
        }
        Ok(())
    }
}

fn waiting() -> Waiting {
    Waiting::on("the reader of standard output to take a message")
}
