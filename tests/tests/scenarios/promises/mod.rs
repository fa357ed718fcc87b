//! No leak and no false report. These use only the API of release 0.1.0, so they can run on it too.

mod addresses;
mod copies;
mod floods;
mod identities;
mod reports;
mod secrecy;
