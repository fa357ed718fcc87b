//! Looking into a device's folder as someone who has its key can, and copying one.

use std::fs;
use std::path::{Path, PathBuf};

use aes::Aes256;
use aes::cipher::{BlockCipherDecrypt, KeyInit};
use anyhow::{Context, Result};
use kwaay_primitives::{Domain, Secret, aead};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::copy_folder;

/// The key of every device that a [`Host`](crate::Host) makes.
pub const KEY: [u8; 32] = [7; 32];

/// The key of `data.db`, in a folder that is under [`KEY`] or a key file.
fn data_key(folder: &Path) -> Result<Vec<u8>> {
    let user = fs::read(folder.join("key")).map_or(Ok(KEY.to_vec()), hex::decode)?;
    let front = Connection::open(folder.join("store.db"))?;
    let (salt, locked): (Vec<u8>, Vec<u8>) =
        front.query_one("SELECT salt, key FROM lock", (), |row| row.try_into())?;
    let wrapping: Secret<32> =
        Domain::new("K-Waay v1 client store").xof("data key", &[&user, &salt]);
    Ok(aead::open(&wrapping, &[0; aead::NONCE_LEN], &[], &locked)?)
}

/// The encrypted database of the device in `folder`.
pub fn open_store(folder: &Path) -> Result<Connection> {
    let database = Connection::open(folder.join("data.db"))?;
    database.execute_batch(&format!("PRAGMA key = \"x'{}'\"", hex::encode(data_key(folder)?)))?;
    Ok(database)
}

/// How many rows each of `tables` has.
pub fn count_rows<const N: usize>(database: &Connection, tables: [&str; N]) -> Result<[u32; N]> {
    let mut counts = [0; N];
    for (count, table) in counts.iter_mut().zip(tables) {
        *count =
            database.query_one(&format!("SELECT count(*) FROM {table}"), (), |row| row.get(0))?;
    }
    Ok(counts)
}

/// Every page of a closed store in the clear, with what SQLite has left in its free space.
pub fn decrypt_pages(folder: &Path) -> Result<Vec<u8>> {
    // SQLCipher ends each page with its IV and 64 bytes of HMAC, and uses CBC.
    const PAGE: usize = 4096;
    const IV: usize = PAGE - 80;
    let (cipher, mut plain) = (Aes256::new_from_slice(&data_key(folder)?)?, Vec::new());
    for (number, page) in fs::read(folder.join("data.db"))?.chunks(PAGE).enumerate() {
        let mut previous = &page[IV..IV + 16];
        for block in page[if number == 0 { 16 } else { 0 }..IV].chunks(16) {
            let mut clear = block.try_into()?;
            cipher.decrypt_block(&mut clear);
            plain.extend(clear.iter().zip(previous).map(|(a, b)| a ^ b));
            previous = block;
        }
    }
    Ok(plain)
}

/// A folder as it was while no client had it open.
pub struct Backup {
    folder: PathBuf,
    copy: TempDir,
}

impl Backup {
    /// Copies `folder`.
    pub fn of(folder: &Path) -> Result<Self> {
        let copy = tempfile::tempdir_in(folder.parent().context("no parent")?)?;
        copy_folder(folder, &copy.path().join("files"))?;
        for stamp in stamps(folder)? {
            fs::hard_link(folder.join(&stamp), copy.path().join(stamp))?;
        }
        Ok(Self { folder: folder.into(), copy })
    }

    /// Puts the files back, as a user or a backup program does.
    pub fn restore(&self) -> Result<()> {
        // File times move in steps of some milliseconds.
        std::thread::sleep(std::time::Duration::from_millis(11));
        fs::remove_dir_all(&self.folder)?;
        copy_folder(&self.copy.path().join("files"), &self.folder)
    }

    /// Puts them back as the image of a whole disk does, which the device itself cannot notice.
    pub fn restore_image(&self) -> Result<()> {
        self.restore()?;
        for stamp in stamps(&self.folder)? {
            fs::remove_file(self.folder.join(&stamp))?;
            fs::hard_link(self.copy.path().join(&stamp), self.folder.join(stamp))?;
        }
        Ok(())
    }
}

fn stamps(folder: &Path) -> Result<Vec<String>> {
    let names =
        fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| name.starts_with("stamp-")).collect())
}
