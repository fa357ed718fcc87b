use crate::*;

fn plain_record(kind: u8, content: &[u8]) -> Vec<u8> {
    [&[kind, 3, 3], &(content.len() as u16).to_be_bytes()[..], content].concat()
}

#[test]
fn bytes_may_arrive_in_pieces_of_any_size() {
    let data: Vec<u8> = (0..40_000).map(|index| (index % 251) as u8).collect();
    for setup in Setup::all() {
        for size in [1, 2, 3, 4, 5, 6, 7, 100, 1_460, 16_389] {
            let deliver = |from: &mut Connection, to: &mut Connection| {
                from.take_outgoing().chunks(size).for_each(|piece| to.receive(piece).unwrap());
            };
            let Pair { mut client, mut server } = setup.start();
            while !client.can_send() {
                deliver(&mut client, &mut server);
                deliver(&mut server, &mut client);
            }
            client.send(&data).unwrap();
            deliver(&mut client, &mut server);
            assert_eq!(server.take_received(), data);
        }
    }
}

#[test]
fn a_message_may_span_records() {
    let mut pair = Setup::new(Mode::Pdk, false).start();
    for byte in &pair.client.take_outgoing()[5..] {
        pair.server.receive(&plain_record(22, &[*byte])).unwrap();
    }
    pair.client.receive(&pair.server.take_outgoing()).unwrap();
    pair.run().assert_connected();
}

#[test]
fn a_cut_anywhere_before_the_end_of_close_notify_is_an_error() {
    let setup = Setup::new(Mode::Pdk, false);
    for cut in 0.. {
        let Pair { mut client, mut server } = setup.connect();
        client.send(b"all of it").unwrap();
        client.close();
        let bytes = client.take_outgoing();
        server.receive(&bytes[..cut]).unwrap();
        if cut == bytes.len() {
            assert_eq!(server.receive_end(), Ok(()));
            return assert_eq!(server.take_received(), b"all of it");
        }
        assert_eq!(server.receive_end(), Err(Error::Truncated));
    }
}

#[test]
fn close_notify_cannot_be_forged() {
    let (setup, forged) = (Setup::new(Mode::Kemtls, false), plain_record(21, &[1, 0]));
    assert_eq!(setup.start().client.receive(&forged), Err(Error::Alert(Alert::CLOSE_NOTIFY)));
    let mut client = setup.connect().client;
    assert_eq!(client.receive(&forged), Err(Error::Unexpected("unencrypted record")));
    assert!(!client.peer_closed());
}

#[test]
fn closing_ends_one_direction() {
    let Pair { mut client, mut server } = Setup::new(Mode::Pdk, false).connect();
    client.close();
    assert_eq!(client.send(b"more"), Err(Error::NotWritable));
    server.receive(&[client.outgoing(), b"ignored"].concat()).unwrap();
    assert!(server.peer_closed());
    server.send(b"last word").unwrap();
    client.receive(server.outgoing()).unwrap();
    assert_eq!(client.take_received(), b"last word");
}

#[test]
fn data_records_cannot_be_dropped_repeated_or_reordered() {
    let setup = Setup::new(Mode::Pdk, false);
    for (order, intact) in [([0, 2], &b"a"[..]), ([0, 0], b"a"), ([1, 0], b"")] {
        let Pair { mut client, mut server } = setup.connect();
        [b"a", b"b", b"c"].iter().for_each(|data| client.send(*data).unwrap());
        let records = split_records(client.outgoing());
        let bytes = order.map(|index| &records[index][..]).concat();
        assert_eq!(server.receive(&bytes), Err(Error::BadRecord));
        assert_eq!(server.take_received(), intact);
        assert_eq!(server.receive(&records[1]), Err(Error::BadRecord));
    }
}

#[test]
fn many_key_updates_get_one_answer() {
    let Pair { mut client, mut server } = Setup::new(Mode::Pdk, false).connect();
    (0..100).for_each(|_| client.update_keys().unwrap());
    server.receive(client.outgoing()).unwrap();
    assert_eq!(server.outgoing(), b"");
    (0..2).for_each(|_| server.send(b"a").unwrap());
    assert_eq!(split_records(server.outgoing()).len(), 3);
    client.receive(server.outgoing()).unwrap();
    assert_eq!(client.take_received(), b"aa");
}

#[test]
fn sizes_past_a_limit_are_refused_at_the_header() {
    let setup = Setup::new(Mode::Kemtls, false);
    assert_eq!(setup.start().server.receive(&[22, 3, 3, 0x40, 0]), Ok(()));
    assert_eq!(setup.start().server.receive(&[22, 3, 3, 0x40, 1]), Err(Error::RecordTooLong));
    assert_eq!(setup.connect().server.receive(&[23, 3, 3, 0x41, 0]), Ok(()));
    assert_eq!(setup.connect().server.receive(&[23, 3, 3, 0x41, 1]), Err(Error::RecordTooLong));

    let limit = DEFAULT_MAX_MESSAGE_LEN;
    let announce = |low| setup.start().server.receive(&plain_record(22, &[1, 0, 0xff, low]));
    assert_eq!(announce(0xfc), Ok(()));
    assert_eq!(announce(0xfd), Err(Error::MessageTooLong { len: limit + 1, limit }));
    assert_eq!(
        setup.start().server.receive(&plain_record(22, &[])),
        Err(Error::Unexpected("record"))
    );
}

#[test]
fn a_skipped_certificate_is_bounded_too() {
    let setup = Setup::new(Mode::Fallback, true);
    let mut pair = Setup { server: setup.server.with_max_message_len(3_000), ..setup }.start();
    let hello = &split_records(pair.client.outgoing())[0];
    assert!(hello.len() < 3_000);
    assert!(matches!(pair.server.receive(hello), Err(Error::MessageTooLong { limit: 3_000, .. })));
}

#[test]
fn other_protocols_are_named_as_such() {
    let setup = Setup::new(Mode::Kemtls, false);
    let tls_hello = plain_record(22, &[1, 0, 0, 2, 3, 3]);
    for bytes in [&b"GET / HTTP/1.1\r\n"[..], &[22, 3, 1, 2, 0], &tls_hello] {
        assert_eq!(setup.start().server.receive(bytes), Err(Error::NotKemtls));
    }
    assert_eq!(setup.start().client.receive(b"HTTP/1.1 400 Bad Request"), Err(Error::NotKemtls));
}
