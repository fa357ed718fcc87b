//! What the standard library does not tell about standard output. All `unsafe` code is here.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static WAS_CLOSED: AtomicBool = AtomicBool::new(false);

// Before `main`, Rust's runtime puts /dev/null in the place of a closed descriptor, and nothing
// tells that from a /dev/null that the user asked for. The loader runs this earlier still.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn look() {
        // SAFETY: F_GETFD takes no pointer, and only fails if the descriptor is closed.
        WAS_CLOSED.store(unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) } < 0, Relaxed);
    }
    look
};

/// Whether the process was started with no standard output.
pub fn stdout_was_closed() -> bool {
    WAS_CLOSED.load(Relaxed)
}

/// Whether a pipe or a socket holds bytes that its reader has not taken. It is an error if the
/// reader has gone and left some.
pub fn holds_bytes(file: &File, is_socket: bool) -> io::Result<bool> {
    let held = || match cfg!(any(target_os = "linux", target_os = "android")) {
        true => {
            let request = if is_socket { libc::TIOCOUTQ } else { libc::FIONREAD };
            let mut bytes: c_int = 0;
            // SAFETY: both requests write one `int` through the pointer.
            check(unsafe { libc::ioctl(file.as_raw_fd(), request, &raw mut bytes) })?;
            Ok(bytes > 0)
        }
        // Darwin gives it as the size of a pipe's writing end.
        false => file.metadata().map(|metadata| !is_socket && metadata.len() > 0),
    };
    let was_held = held()?;
    let mut watch = libc::pollfd { fd: file.as_raw_fd(), events: 0, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, as the count says.
    check(unsafe { libc::poll(&raw mut watch, 1, 0) })?;
    // A pipe keeps what its last reader has left. A socket drops it, and has an error instead.
    let is_left = match is_socket {
        true => watch.revents & libc::POLLERR != 0,
        false => watch.revents != 0 && held()?,
    };
    if is_left { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(was_held) }
}

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
