//! Values that leave nothing behind, even for someone with the store's key.
//!
//! Deleting a row does not erase it: SQLite leaves copies when it rebalances a tree, and
//! `secure_delete` misses those. So each secret and message is encrypted under a key of its own,
//! in a table whose rows never move. They have one size, are only appended, and are never deleted,
//! so SQLite overwrites them in place. Dropping a value zeroes its key, and frees the slot.

use kwaay_core::DecodeError;
use kwaay_primitives::Secret;
use kwaay_primitives::aead::{self, NONCE_LEN};
use zeroize::Zeroizing;

use super::Tx;
use super::sql::record;
use crate::StoreError;
use crate::error::Result;

record! {
    /// An encrypted value, and the place of its key.
    pub(super) struct Sealed {
        pub slot: i64,
        pub sealed: Vec<u8>,
    }
}

impl Tx<'_> {
    pub(super) fn seal(&self, plaintext: &[u8]) -> Result<Sealed> {
        let slot = match self.sql.first("SELECT slot FROM free_slots LIMIT 1", &[])? {
            Some(slot) => {
                self.sql.run("DELETE FROM free_slots WHERE slot = ?", &[&slot]).map(|()| slot)
            }
            None => {
                let appended = self.sql.run("INSERT INTO keys (key) VALUES (zeroblob(32))", &[]);
                appended.map(|()| self.sql.last_row())
            }
        };
        self.reseal(slot?, plaintext)
    }

    /// Seals under a new key in the slot of the value that this one replaces.
    pub(super) fn reseal(&self, slot: i64, plaintext: &[u8]) -> Result<Sealed> {
        let key = Secret::<32>::random(&mut **self.rng());
        self.sql.run("UPDATE keys SET key = ? WHERE slot = ?", &[key.expose(), &slot])?;
        let mut sealed = Vec::new();
        aead::seal(&key, &[0; NONCE_LEN], &[], plaintext, &mut sealed);
        Ok(Sealed { slot, sealed })
    }

    pub(super) fn unseal(&self, slot: i64, sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let key: [u8; 32] = self.sql.one("SELECT key FROM keys WHERE slot = ?", &[&slot])?;
        let plaintext =
            aead::open(&Secret::copy_of(&Zeroizing::new(key)), &[0; NONCE_LEN], &[], sealed);
        Ok(plaintext.map_err(|_| StoreError::damaged("a value does not decrypt"))?.into())
    }

    /// Unseals a secret and decodes it.
    pub(super) fn import<T>(
        &self,
        Sealed { slot, sealed }: &Sealed,
        import: fn(&[u8]) -> Result<T, DecodeError>,
    ) -> Result<T> {
        Ok(import(&self.unseal(*slot, sealed)?).map_err(StoreError::damaged)?)
    }
}
