//! Proxies, and a server that hangs.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::support::{PATIENCE, Running, World, lines, settle};

/// An HTTP proxy that leads only to `server`. Gives its URL, and each request's first line.
fn proxy(server: SocketAddr) -> (String, Receiver<String>) {
    let (listener, (log, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let head = BufReader::new(&client).lines().map(Result::unwrap);
            _ = log.send(String::from_iter(head.take_while(|line| !line.is_empty())));
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
    });
    (url, requests)
}

#[test]
fn a_proxy_is_used_or_the_command_fails() {
    let (world, nowhere) = (World::new(), World::stopped());
    let (alice, bob) = world.couple();
    let (url, requests) = proxy(world.address());
    alice.ok(&["send", "bob", "by proxy", "--proxy", &url]);
    assert!(requests.try_recv().unwrap().starts_with(&format!("CONNECT {}", world.address())));

    alice.run(&["receive", "--proxy", "ftp://127.0.0.1"]).says(1, &["--proxy"]);
    alice.run(&["receive", "--proxy", &nowhere.url]).says(75, &["proxy", "--proxy"]);
    alice.run(&["send", "bob", "not direct", "--proxy", &nowhere.url]).says(75, &["proxy"]);
    assert_eq!(bob.read(), ["alice: by proxy"]);
    // It is not remembered.
    assert_eq!(settle([&alice, &bob])[1], ["alice: not direct"]);
}

#[test]
fn a_long_wait_says_why_and_a_suspended_receive_holds_up_nothing() {
    let world = World::new();
    let (alice, bob) = world.couple();
    world.signal("STOP");
    let mut receive = Running::spawn(&mut bob.command(&["receive"]));
    let notices = lines(receive.0.stderr.take().unwrap());
    while notices.recv_timeout(PATIENCE).unwrap() != "kwaay: waiting for the server" {}
    receive.signal("STOP");
    world.signal("CONT");

    alice.send("bob", "meanwhile");
    bob.send("alice", "meanwhile");
    assert_eq!(settle([&alice, &bob]), [["bob: meanwhile"], ["alice: meanwhile"]]);
    receive.signal("CONT");
    assert_eq!(receive.first_line(), "");
    assert!(receive.0.wait().unwrap().success());
}
