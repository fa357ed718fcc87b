//! What people type and compare.

use std::time::{Duration, UNIX_EPOCH};

use kwaay_core::*;

use crate::support::*;

#[test]
fn names_are_folded_or_refused_with_the_cause() {
    let longest = "x".repeat(64);
    for (typed, expected) in [
        (" Bob\r\n", Ok("bob")),
        ("+4912", Ok("+4912")),
        ("A.b_c-d@E", Ok("a.b_c-d@e")),
        (&longest, Ok(&longest[..])),
        (&"x".repeat(65), Err(NameError::Length)),
        (" ", Err(NameError::Length)),
        ("bob/1", Err(NameError::Character('/'))),
        ("b ob", Err(NameError::Character(' '))),
        ("b\u{43e}b", Err(NameError::Character('\u{43e}'))),
        ("..", Err(NameError::Start('.'))),
        ("-rf", Err(NameError::Start('-'))),
        ("_a", Err(NameError::Start('_'))),
        ("@a", Err(NameError::Start('@'))),
    ] {
        assert_eq!(typed.parse::<Name>().map(|name| name.to_string()), expected.map(String::from));
    }
    assert!(!"\x1b[2J".parse::<Name>().unwrap_err().to_string().contains('\x1b'));
}

#[test]
fn an_address_is_a_name_and_a_number() {
    let address: Address = " Bob/07 ".parse().unwrap();
    assert_eq!((address.account.as_str(), address.to_string()), ("bob", "bob/7".into()));
    assert_eq!(address.account.device(7), address);
    for typed in ["bob", "bob/", "bob/x", "bob/-1", "bob/1/2", "bob/4294967296"] {
        assert_eq!(typed.parse::<Address>(), Err(NameError::Address));
    }
    assert_eq!("/1".parse::<Address>(), Err(NameError::Length));
}

#[test]
fn suites_go_by_name() {
    assert_eq!(
        Suite::ALL.map(|suite| suite.to_string()),
        ["hybrid", "pq512", "pq512-falcon", "compact"]
    );
    assert_eq!(Suite::default(), Suite::Hybrid);
    for suite in Suite::ALL {
        assert_eq!(format!(" {}\n", suite.name().to_uppercase()).parse(), Ok(suite));
    }
    assert_eq!(
        "kyber".parse::<Suite>().unwrap_err().to_string(),
        "there is no suite \"kyber\"; choose hybrid, pq512, pq512-falcon or compact (experimental)"
    );
}

#[test]
fn a_safety_number_covers_both_names_and_both_identities() {
    for world in World::all() {
        let (alice, bob) = (world.alice.peer().identity(), world.bob.peer().identity());
        let (ours, theirs) = (AccountCode::new("alice", alice), AccountCode::new("bob", bob));
        let number = SafetyNumber::new(ours, theirs);
        assert_eq!(number, SafetyNumber::new(theirs, ours));
        for other in [AccountCode::new("bot", bob), AccountCode::new("bob", alice)] {
            assert!(!number.matches(&SafetyNumber::new(ours, other).to_string()));
        }
        let text = number.to_string();
        assert_eq!(text.split(' ').map(str::len).collect::<Vec<_>>(), [5; 12]);
        assert!(
            number.matches(&text.replace(' ', "")) && number.matches(&text.replace(' ', "\r\n"))
        );
        assert!(!number.matches(&text[1..]) && !number.matches(""));
    }
}

#[test]
fn a_link_code_reads_back_however_it_is_typed() {
    let world = World::new(Suite::Hybrid);
    let identity = world.bob.peer().identity();
    let code = LinkCode::of(identity);
    assert_eq!(code.as_bytes(), &identity.fingerprint()[..16]);
    let text = code.to_string();
    assert_eq!(text.split('-').map(str::len).collect::<Vec<_>>(), [4; 8]);
    for typed in [text.clone(), text.to_uppercase().replace('-', " ") + "\r\n"] {
        assert_eq!(typed.parse(), Ok(code));
    }
    for typed in [&text[1..], &format!("{text}00"), &format!("g{}", &text[1..]), "é"] {
        assert_eq!(typed.parse::<LinkCode>(), Err(NameError::LinkCode));
    }
}

#[test]
fn a_system_clock_becomes_whole_seconds() {
    assert_eq!(Time::from(UNIX_EPOCH + Duration::from_millis(5_900)).unix(), 5);
    assert_eq!(Time::from(UNIX_EPOCH - Duration::from_secs(5)).unix(), 0);
}
