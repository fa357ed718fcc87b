use std::time::SystemTime;

use kwaay_client as client;

use super::{Cause, Outgoing, each};

/// An account that this one has written to, heard from or blocked, on any of its devices.
#[derive(uniffi::Record)]
pub struct Contact {
    /// Its name.
    pub name: String,
    /// The 60 digits to compare with its owner: those of the new identity, if it has changed.
    pub safety_number: Option<String>,
    /// The numbers of its devices.
    pub devices: Vec<u32>,
    /// Whether it has a new identity that is not accepted yet. Nothing is sent to it until then.
    pub changed: bool,
    /// How many of its messages wait for that.
    pub held: u32,
    /// Whether it is blocked.
    pub blocked: bool,
    /// How many of this device's messages would go to the new identity once it is accepted.
    pub waiting: u32,
    /// Whether the user has compared its present safety number.
    pub verified: bool,
    /// Whether the user had compared the number that it had before the change.
    pub was_verified: bool,
    /// Whether this account has ever written to it. If not, it is a stranger.
    pub written: bool,
}

impl From<client::Contact> for Contact {
    fn from(contact: client::Contact) -> Self {
        Self {
            name: contact.name.to_string(),
            safety_number: contact.safety_number.map(|number| number.to_string()),
            devices: contact.devices,
            changed: contact.changed,
            held: contact.held,
            blocked: contact.blocked,
            waiting: contact.waiting,
            verified: contact.verified,
            was_verified: contact.was_verified,
            written: contact.written,
        }
    }
}

/// A device of this account.
#[derive(uniffi::Record)]
pub struct Device {
    /// Its number, for unlinking it.
    pub number: u32,
    /// The code that it showed to be linked.
    pub code: String,
    /// What the user calls it. Only this account's devices can read that.
    pub label: Option<String>,
    /// When it was linked, or founded the account. Not known for a device from release 0.1.0.
    pub linked_at: Option<SystemTime>,
    /// The number of the device that linked it.
    pub linked_by: Option<u32>,
}

impl From<client::Device> for Device {
    fn from(device: client::Device) -> Self {
        Self {
            number: device.number,
            code: device.code.to_string(),
            label: device.label,
            linked_at: device.linked_at.map(Into::into),
            linked_by: device.linked_by,
        }
    }
}

/// A device's state, as its store has it.
#[derive(uniffi::Record)]
pub struct Status {
    /// The server's address.
    pub server: Option<String>,
    /// This account's half of every safety number. All its devices show the same.
    pub account_code: Option<String>,
    /// This account's devices.
    pub devices: Vec<Device>,
    /// How many messages are unread.
    pub unread: u32,
    /// The account's messages that are not delivered, but for dismissed ones.
    pub undelivered: Vec<Outgoing>,
    /// Why the last upload of prekeys failed.
    pub refill_failure: Option<Cause>,
}

impl From<client::Status> for Status {
    fn from(status: client::Status) -> Self {
        Self {
            server: status.server,
            account_code: status.account_code.map(|code| code.to_string()),
            devices: each(status.devices),
            unread: status.unread,
            undelivered: each(status.undelivered),
            refill_failure: status.refill_failure.map(Into::into),
        }
    }
}

/// The prekeys that are ready for use.
#[derive(uniffi::Record)]
pub struct Pools {
    /// One-time prekeys on the server.
    pub one_time: u32,
    /// Shared prekeys on the server.
    pub shared: u32,
    /// Published sender prekeys that are not spent.
    pub sender: u32,
    /// How many one-time prekeys it refills to at present.
    pub one_time_target: u32,
}

impl From<client::Pools> for Pools {
    fn from(pools: client::Pools) -> Self {
        let [one_time, shared, sender, one_time_target] =
            [pools.one_time, pools.shared, pools.sender, pools.one_time_target].map(|n| n as u32);
        Self { one_time, shared, sender, one_time_target }
    }
}
