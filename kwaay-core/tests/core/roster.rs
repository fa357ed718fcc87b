//! Links, removals, and what a server can make of them.

use kwaay_core::*;
use kwaay_proto as proto;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::flipped;

fn bob() -> Name {
    "bob".parse().unwrap()
}

fn device(suite: Suite, number: u32) -> Party {
    let mut rng = StdRng::seed_from_u64(number.into());
    Party::generate(suite, format!("bob/{number}"), &mut rng).unwrap()
}

fn id(party: &Party) -> &Identity {
    party.peer().identity()
}

/// Bob's devices 1 to 4 in each suite, and a roster of the first.
fn accounts() -> impl Iterator<Item = ([Party; 4], Roster)> {
    Suite::ALL.into_iter().map(|suite| {
        let devices = [1, 2, 3, 4].map(|number| device(suite, number));
        let roster = Roster::new(bob().device(1), id(&devices[0]).clone());
        (devices, roster)
    })
}

/// `roster` after `signer` has linked `new` as `number`, or removed that number.
fn changed(roster: &Roster, signer: &Party, number: u32, new: Option<&Party>) -> Roster {
    let mut roster = roster.clone();
    roster.append(&roster.sign(signer, number, new.map(id)).unwrap()).unwrap();
    roster
}

/// `roster` with a link that nobody signed.
fn slipped_in(roster: &Roster, number: u32, new: &Party) -> proto::Roster {
    let mut framed = roster.as_proto().clone();
    let device = proto::Device { number, identity: id(new).as_bytes().to_vec().into() };
    framed.statements.push(proto::Statement { device: Some(device), signer: 1, ..<_>::default() });
    framed
}

fn numbers(roster: &Roster) -> Vec<u32> {
    roster.devices().map(|(number, _)| number).collect()
}

#[track_caller]
fn trusted(pinned: &Roster, offered: &proto::Roster) -> Vec<u32> {
    let Verdict::Trusted(roster) = pinned.reconcile(offered).unwrap() else { panic!("changed") };
    assert_eq!(roster.code(), pinned.code());
    numbers(&roster)
}

#[track_caller]
fn replacement(pinned: &Roster, offered: &proto::Roster) -> Roster {
    let Verdict::Changed(roster) = pinned.reconcile(offered).unwrap() else { panic!("trusted") };
    assert_ne!(roster.code(), pinned.code());
    roster
}

#[test]
fn links_and_removals_form_a_chain_that_anyone_can_verify() {
    for ([one, two, three, _], first) in accounts() {
        let roster = changed(&changed(&first, &one, 2, Some(&two)), &two, 3, Some(&three));
        let roster = changed(&roster, &three, 1, None);
        let verified = Roster::verify(&bob(), roster.as_proto()).unwrap();
        for roster in [verified, Roster::import(&bob(), &roster.export()).unwrap()] {
            assert_eq!((numbers(&roster), roster.statements()), (vec![2, 3], 3));
            assert_eq!((roster.account(), roster.suite()), (&bob(), one.suite()));
            assert_eq!([1, 2, 4].map(|number| roster.is_removed(number)), [true, false, false]);
            assert_eq!(roster.removed(), [id(&one).clone()]);
            assert_eq!((roster.peer(1), roster.peer(2).as_ref()), (None, Some(two.peer())));
            assert_eq!(roster.code(), AccountCode::new("bob", id(&one)));
            assert_eq!(trusted(&first, roster.as_proto()), [2, 3]);
            assert_eq!(trusted(&roster, first.as_proto()), [2, 3]);
            assert_eq!(trusted(&roster, roster.as_proto()), [2, 3]);
        }
    }
}

#[test]
fn a_statement_holds_only_as_signed_and_where_signed() {
    for ([one, two, three, four], first) in accounts() {
        let before = changed(&first, &one, 2, Some(&two));
        let link = before.sign(&one, 3, Some(id(&three))).unwrap();
        let with = |number, party: &Party| {
            let identity = id(party).as_bytes().to_vec().into();
            proto::Statement { device: Some(proto::Device { number, identity }), ..link.clone() }
        };
        let last = link.signature.len() - 1;
        for forged in [
            with(4, &three),
            with(3, &four),
            proto::Statement { signer: 2, ..link.clone() },
            proto::Statement { signer: 3, ..link.clone() },
            proto::Statement { signature: flipped(&link.signature, 5).into(), ..link.clone() },
            proto::Statement { signature: flipped(&link.signature, last).into(), ..link.clone() },
            proto::Statement { signature: link.signature.slice(..9), ..link.clone() },
        ] {
            let mut roster = before.clone();
            assert_eq!(roster.append(&forged), Err(RosterError::Unendorsed));
            assert_eq!(roster.export(), before.export());
        }
        assert_eq!(first.clone().append(&link), Err(RosterError::Unendorsed));
        let elsewhere = Roster::verify(&"bot".parse().unwrap(), before.as_proto());
        assert_eq!(elsewhere.unwrap_err(), RosterError::Unendorsed);
        assert_eq!(before.clone().append(&link), Ok(()));
    }
}

#[test]
fn only_a_present_device_makes_only_a_possible_change() {
    for ([one, two, three, _], first) in accounts() {
        let roster = changed(&changed(&first, &one, 2, Some(&two)), &two, 2, None);
        let alien = device(*Suite::ALL.iter().find(|&&suite| suite != one.suite()).unwrap(), 3);
        for (signer, number, new, expected) in [
            (&two, 3, Some(&three), RosterError::Unendorsed),
            (&three, 3, Some(&three), RosterError::Unendorsed),
            (&one, 1, Some(&three), RosterError::NumberTaken(1)),
            (&one, 2, Some(&three), RosterError::NumberTaken(2)),
            (&one, 3, Some(&alien), RosterError::Suite(one.suite())),
            (&one, 2, None, RosterError::UnknownDevice(2)),
            (&one, 3, None, RosterError::UnknownDevice(3)),
            (&one, 1, None, RosterError::LastDevice),
        ] {
            assert_eq!(roster.sign(signer, number, new.map(id)), Err(expected));
        }
        let foreign = Roster::new("bot/1".parse().unwrap(), id(&one).clone());
        assert_eq!(foreign.sign(&one, 2, Some(id(&two))), Err(RosterError::Unendorsed));
    }
}

#[test]
fn an_account_has_8_devices_at_once_and_links_1024_in_its_life() {
    let ([one, two, ..], mut roster) = accounts().next().unwrap();
    for number in 2..=8 {
        roster = changed(&roster, &one, number, Some(&two));
    }
    assert_eq!(roster.sign(&one, 9, Some(id(&two))), Err(RosterError::TooMany));
    let mut change = |number, new: Option<&Party>| {
        roster.append(&roster.sign(&one, number, new.map(id)).unwrap()).unwrap();
    };
    for number in 9..=1025 {
        change(number - 7, None);
        change(number, Some(&two));
    }
    (1019..=1025).for_each(|number| change(number, None));
    assert_eq!(roster.sign(&one, 1026, Some(id(&two))), Err(RosterError::Exhausted));
    assert_eq!(Roster::import(&bob(), &roster.export()).unwrap().statements(), 2048);
    assert_eq!((roster.linked_by(9), roster.former_identity(9)), (Some(1), Some(id(&two))));
    let oversized = Roster::import(&bob(), &vec![0; 1025 * 10_240 + 1]);
    assert_eq!(oversized.unwrap_err(), DecodeError::TooLong("roster").into());
}

#[test]
fn a_new_first_identity_is_a_change_even_if_it_vouches_for_the_old() {
    for ([one, two, ..], pinned) in accounts() {
        let anew = changed(&Roster::new(bob().device(2), id(&two).clone()), &two, 1, Some(&one));
        assert_eq!(replacement(&pinned, anew.as_proto()).export(), anew.export());
    }
}

#[test]
fn a_slipped_in_device_is_a_change_until_it_is_accepted() {
    for ([one, two, three, _], first) in accounts() {
        let pinned = changed(&first, &one, 2, Some(&two));
        for number in [2, 3] {
            let offered = slipped_in(&pinned, number, &three);
            assert!(Roster::verify(&bob(), &offered).is_err());
            let accepted = replacement(&pinned, &offered);
            assert_eq!(accepted.devices().collect::<Vec<_>>(), [(number, id(&three))]);
            assert_eq!(trusted(&accepted, &offered), [number]);
        }
        // A damaged link to a device that is pinned already raises no alarm.
        assert_eq!(trusted(&pinned, &slipped_in(&first, 2, &two)), [1, 2]);
    }
}

#[test]
fn a_malformed_roster_or_forged_removal_is_an_error() {
    for ([one, two, ..], first) in accounts() {
        let pinned = changed(&first, &one, 2, Some(&two));
        let mut offered = changed(&pinned, &one, 2, None).as_proto().clone();
        offered.statements[1].signer = 2;
        assert_eq!(pinned.reconcile(&offered).unwrap_err(), RosterError::Unendorsed);
        offered.statements[1].device = None;
        let cut = |what| RosterError::from(DecodeError::Truncated(what));
        assert_eq!(pinned.reconcile(&offered).unwrap_err(), cut("statement"));
        assert_eq!(pinned.reconcile(&proto::Roster::default()).unwrap_err(), cut("roster"));
    }
}

#[test]
fn a_fork_is_followed_if_it_keeps_every_removal() {
    for ([one, two, three, four], first) in accounts() {
        let removed = changed(&changed(&first, &one, 2, Some(&two)), &one, 2, None);
        for base in [first, removed] {
            let pinned = changed(&base, &one, 3, Some(&three));
            assert_eq!(trusted(&pinned, changed(&base, &one, 4, Some(&four)).as_proto()), [1, 4]);
        }
    }
}

#[test]
fn a_removed_device_cannot_come_back() {
    for ([one, stolen, three, _], first) in accounts() {
        let before = changed(&first, &one, 2, Some(&stolen));
        let pinned = Roster::import(&bob(), &changed(&before, &one, 2, None).export()).unwrap();
        for offered in [
            before.as_proto(),
            changed(&before, &stolen, 1, None).as_proto(),
            Roster::new(bob().device(2), id(&stolen).clone()).as_proto(),
            &slipped_in(&pinned, 5, &stolen),
        ] {
            assert_eq!(trusted(&pinned, offered), [1]);
        }
        let fork = changed(&before, &stolen, 3, Some(&three));
        assert_eq!(numbers(&replacement(&pinned, fork.as_proto())), [3]);
    }
}

/// A user who compares numbers would accept such a change, and the removals would be forgotten.
#[test]
fn no_change_keeps_the_safety_number() {
    for ([one, two, three, _], first) in accounts() {
        let before = changed(&first, &one, 2, Some(&two));
        let renumbered = Roster::new(bob().device(9), id(&one).clone());
        for (removed, left) in [(1, 2), (2, 1)] {
            let pinned = changed(&before, &two, removed, None);
            assert_eq!(trusted(&pinned, renumbered.as_proto()), [left]);
            assert_eq!(trusted(&pinned, &slipped_in(&pinned, 9, &one)), [left]);
            let fork = changed(&before, &one, 3, Some(&three));
            assert_eq!(numbers(&replacement(&pinned, fork.as_proto())), [3]);
        }
    }
}
