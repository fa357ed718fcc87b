use std::collections::BTreeMap;

use kwaay_primitives::Digest;
use kwaay_proto as proto;
use prost::Message;

use crate::codec::unframe;
use crate::{AccountCode, Address, DecodeError, Identity, Name, Party, Peer, Suite};

/// The most devices that an account has at once.
pub const MAX_DEVICES: usize = 8;

/// The most devices that an account has in its life, the first included. Removals are always
/// possible.
pub const MAX_LINKS: usize = 1025;
const MAX_ENCODED: usize = MAX_LINKS * (10 << 10);

const PURPOSE: &str = "device statement";

/// An account's devices: the first, and a chain of signed links and removals from it.
#[derive(Clone, Debug)]
pub struct Roster {
    account: Name,
    first: (u32, Identity),
    /// Every number ever used, with its identity while the device is active.
    devices: BTreeMap<u32, Option<Identity>>,
    removed: Vec<Identity>,
    /// The number of each of those.
    removed_numbers: Vec<u32>,
    /// The digest of the chain at its start and after each statement, which the next one signs.
    heads: Vec<Digest>,
    /// How many statements there were up to the last removal.
    last_removal: usize,
    framed: proto::Roster,
}

/// Why a roster or statement was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RosterError {
    /// It is malformed.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// No active device signed it at this place in the chain.
    #[error("the change is not signed by one of the account's present devices")]
    Unendorsed,
    /// The number was used before.
    #[error("device number {0} has been used in this account")]
    NumberTaken(u32),
    /// There is no such device to remove.
    #[error("the account has no device {0}")]
    UnknownDevice(u32),
    /// An account needs a device.
    #[error("the last device cannot be unlinked; delete the account instead")]
    LastDevice,
    /// There are too many devices.
    #[error("an account has at most {MAX_DEVICES} devices; unlink one")]
    TooMany,
    /// There have been too many.
    #[error(
        "this account has had {MAX_LINKS} devices, which is the most in its life; to add another, \
         delete the account and register it anew"
    )]
    Exhausted,
    /// All devices of an account have one suite.
    #[error("the account uses the suite {0}; set up the new device with that suite")]
    Suite(Suite),
}

/// What a roster from the server means to someone who has pinned one.
#[derive(Debug)]
pub enum Verdict {
    /// The same account, with whatever its own devices have signed since. Pin this.
    Trusted(Roster),
    /// An identity that nothing pinned vouches for. Ask the user before pinning this.
    Changed(Roster),
}

impl Roster {
    /// An account with one device.
    pub fn new(first: Address, identity: Identity) -> Self {
        let Address { account, device } = first;
        let fields = [account.as_str().as_bytes(), &device.to_be_bytes(), identity.fingerprint()];
        Self {
            heads: vec![identity.suite().domain().digest("first device", &fields)],
            removed: vec![],
            removed_numbers: vec![],
            last_removal: 0,
            framed: proto::Roster {
                first: Some(frame(device, Some(&identity))),
                statements: vec![],
                ..Default::default()
            },
            devices: BTreeMap::from([(device, Some(identity.clone()))]),
            first: (device, identity),
            account,
        }
    }

    /// Reads a roster and verifies its whole chain.
    pub fn verify(account: &Name, framed: &proto::Roster) -> Result<Self, RosterError> {
        let mut roster = Self::start(account, framed)?;
        framed.statements.iter().try_for_each(|statement| roster.append(statement))?;
        Ok(roster)
    }

    /// Reads what [`Roster::export`] gave to one's own store, without verifying signatures again.
    pub fn import(account: &Name, bytes: &[u8]) -> Result<Self, RosterError> {
        let framed: proto::Roster = unframe("roster", bytes, MAX_ENCODED)?;
        let mut roster = Self::start(account, &framed)?;
        for statement in &framed.statements {
            let change = roster.admit(statement)?;
            roster.apply(change, statement);
        }
        Ok(roster)
    }

    /// Its encoded framing.
    pub fn export(&self) -> Vec<u8> {
        self.framed.encode_to_vec()
    }

    /// Its framing.
    pub fn as_proto(&self) -> &proto::Roster {
        &self.framed
    }

    /// Its account.
    pub fn account(&self) -> &Name {
        &self.account
    }

    /// The suite of all its devices.
    pub fn suite(&self) -> Suite {
        self.first.1.suite()
    }

    /// Its half of a safety number, which links and removals do not change.
    pub fn code(&self) -> AccountCode {
        AccountCode::new(self.account.as_str(), &self.first.1)
    }

    /// How many links and removals it has.
    pub fn statements(&self) -> u32 {
        self.framed.statements.len() as u32
    }

    /// The number and identity of the device that it starts from, which may have been removed.
    pub fn first(&self) -> (u32, &Identity) {
        (self.first.0, &self.first.1)
    }

    /// The digest of the chain after its first `statements`, if it has as many.
    pub fn head(&self, statements: u32) -> Option<&Digest> {
        self.heads.get(statements as usize)
    }

    /// How many statements it has up to its last removal.
    pub fn last_removal(&self) -> u32 {
        self.last_removal as u32
    }

    /// The device that linked `device`.
    pub fn linked_by(&self, device: u32) -> Option<u32> {
        let is_link = |linked: &proto::Device| linked.number == device;
        let mut statements = self.framed.statements.iter();
        statements.find(|s| s.device.as_ref().is_some_and(is_link)).map(|link| link.signer)
    }

    /// The identity that a removed device had.
    pub fn former_identity(&self, device: u32) -> Option<&Identity> {
        self.removed.get(self.removed_numbers.iter().position(|&number| number == device)?)
    }

    /// The active devices, by number.
    pub fn devices(&self) -> impl Iterator<Item = (u32, &Identity)> {
        self.devices.iter().filter_map(|(&number, identity)| Some((number, identity.as_ref()?)))
    }

    /// The identity of an active device.
    pub fn identity(&self, device: u32) -> Option<&Identity> {
        self.devices.get(&device)?.as_ref()
    }

    /// An active device, as the handshake knows it.
    pub fn peer(&self, device: u32) -> Option<Peer> {
        Peer::new(self.account.device(device).to_string(), self.identity(device)?.clone()).ok()
    }

    /// Whether the account had this device and removed it.
    pub fn is_removed(&self, device: u32) -> bool {
        self.devices.get(&device).is_some_and(Option::is_none)
    }

    /// The identities that the account had and removed.
    pub fn removed(&self) -> &[Identity] {
        &self.removed
    }

    /// Verifies a statement and adds it.
    pub fn append(&mut self, statement: &proto::Statement) -> Result<(), RosterError> {
        let change = self.admit(statement)?;
        let signer = self.identity(statement.signer).ok_or(RosterError::Unendorsed)?;
        if !signer.signed(PURPOSE, &[&change.head], &statement.signature) {
            return Err(RosterError::Unendorsed);
        }
        self.apply(change, statement);
        Ok(())
    }

    /// The statement by which `signer` links a device with `identity`, or removes it if `None`.
    /// A party can sign only for an account that it is an active device of.
    pub fn sign(
        &self,
        signer: &Party,
        device: u32,
        identity: Option<&Identity>,
    ) -> Result<proto::Statement, RosterError> {
        let is_signer = |&number: &u32| self.peer(number).as_ref() == Some(signer.peer());
        let mut statement = proto::Statement {
            device: Some(frame(device, identity)),
            signer: self.devices.keys().copied().find(is_signer).ok_or(RosterError::Unendorsed)?,
            signature: Default::default(),
        };
        statement.signature = signer.sign(PURPOSE, &[&self.admit(&statement)?.head]).into();
        Ok(statement)
    }

    /// Judges the roster that a server gives for this account.
    ///
    /// A [`Verdict::Changed`] always has another safety number, and never starts from a device
    /// that this roster has removed.
    pub fn reconcile(&self, offered: &proto::Roster) -> Result<Verdict, RosterError> {
        // What is pinned has been verified before.
        let extends = offered.first == self.framed.first
            && offered.statements.starts_with(&self.framed.statements);
        let mut theirs = if extends { self.clone() } else { Self::start(&self.account, offered)? };
        for statement in &offered.statements[theirs.framed.statements.len()..] {
            if let Err(error) = theirs.append(statement) {
                // A device that the server slipped in is an identity of its own.
                let alone = Self::alone(&self.account, statement.device.as_ref()).or(Err(error))?;
                return Ok(self.stranger_in(&alone));
            }
        }
        let common = self.heads.iter().zip(&theirs.heads).take_while(|(a, b)| a == b).count();
        Ok(if common == 0 && self.may_yield_to(&theirs.first.1) {
            Verdict::Changed(theirs)
        } else if common == theirs.heads.len() {
            // No news, or a server that went back in time.
            Verdict::Trusted(self.clone())
        } else if common > self.last_removal {
            Verdict::Trusted(theirs)
        } else {
            // A fork that undoes a removal, as a stolen device could sign it.
            self.stranger_in(&theirs)
        })
    }

    /// Judges devices that nothing pinned vouches for: the first new one is a change of identity.
    fn stranger_in(&self, theirs: &Self) -> Verdict {
        let is_new = |&(number, identity): &(u32, &Identity)| {
            self.identity(number) != Some(identity) && self.may_yield_to(identity)
        };
        match theirs.devices().find(is_new) {
            Some((number, new)) => {
                Verdict::Changed(Self::new(self.account.device(number), new.clone()))
            }
            None => Verdict::Trusted(self.clone()),
        }
    }

    /// Whether a user may be asked to replace this roster with one that starts from `first`. With
    /// an unchanged safety number they would agree, and so forget every removal.
    fn may_yield_to(&self, first: &Identity) -> bool {
        *first != self.first.1 && !self.removed.contains(first)
    }

    fn start(account: &Name, framed: &proto::Roster) -> Result<Self, DecodeError> {
        Self::alone(account, framed.first.as_ref())
    }

    fn alone(account: &Name, device: Option<&proto::Device>) -> Result<Self, DecodeError> {
        let device = device.ok_or(DecodeError::Truncated("roster"))?;
        Ok(Self::new(account.device(device.number), Identity::from_bytes(&device.identity)?))
    }

    /// Every check on a statement but that of its signature.
    fn admit(&self, statement: &proto::Statement) -> Result<Change, RosterError> {
        let device = statement.device.as_ref().ok_or(DecodeError::Truncated("statement"))?;
        let (number, active) = (device.number, self.devices().count());
        let identity =
            (!device.identity.is_empty()).then(|| Identity::from_bytes(&device.identity));
        let identity = identity.transpose()?;
        match &identity {
            Some(_) if self.devices.contains_key(&number) => Err(RosterError::NumberTaken(number)),
            Some(_) if self.devices.len() == MAX_LINKS => Err(RosterError::Exhausted),
            Some(_) if active == MAX_DEVICES => Err(RosterError::TooMany),
            Some(new) if new.suite() != self.suite() => Err(RosterError::Suite(self.suite())),
            None if self.identity(number).is_none() => Err(RosterError::UnknownDevice(number)),
            None if active == 1 => Err(RosterError::LastDevice),
            _ => Ok(()),
        }?;
        let fields = [
            &self.heads[self.heads.len() - 1][..],
            &statement.signer.to_be_bytes(),
            &number.to_be_bytes(),
            identity.as_ref().map_or(&[], |identity| identity.fingerprint()),
        ];
        let head = self.suite().domain().digest("device change", &fields);
        Ok(Change { number, identity, head })
    }

    fn apply(&mut self, change: Change, statement: &proto::Statement) {
        self.framed.statements.push(statement.clone());
        if let Some(removed) = self.devices.insert(change.number, change.identity).flatten() {
            self.removed.push(removed);
            self.removed_numbers.push(change.number);
            self.last_removal = self.framed.statements.len();
        }
        self.heads.push(change.head);
    }
}

struct Change {
    number: u32,
    identity: Option<Identity>,
    head: Digest,
}

fn frame(number: u32, identity: Option<&Identity>) -> proto::Device {
    let identity = identity.map(|identity| identity.as_bytes().to_vec()).unwrap_or_default();
    proto::Device { number, identity: identity.into() }
}
