//! Noticing that the folder is a copy, with no help from the server.
//!
//! The store names an empty file beside it, and remembers what the file system says of that file.
//! Soon after any change it moves on to a new one. A copy, or a backup that is put back, then has
//! no such file or one that was made later.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::sql::{Sql, record};
use crate::StoreError;
use crate::error::Result;
use crate::platform::{self, Fingerprint};

const PREFIX: &str = "stamp-";

record! {
    struct Stamp {
        number: i64,
        inode: Option<i64>,
        born: Option<i64>,
        changed: Option<i64>,
    }
}

/// Whether the folder has the very file that the store names, if it names one.
pub(super) fn is_original(sql: Sql<'_>, folder: &Path) -> Result<bool> {
    let Some(stamp) = sql.first::<Stamp>("SELECT {*} FROM stamp", &[])? else { return Ok(true) };
    let Stamp { number, inode, born, changed } = stamp;
    match fs::metadata(path(folder, number)) {
        Ok(file) => Ok(is_same(Fingerprint { inode, born, changed }, file.into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(StoreError::file(path(folder, number))(error).into()),
    }
}

/// No program can set the time of a file's last change, so that alone proves it, also where inode
/// numbers are not stable. A new owner or mode changes that time, but not the other two.
fn is_same(was: Fingerprint, is: Fingerprint) -> bool {
    was.changed == is.changed
        || (was.born.is_some() && (was.inode, was.born) == (is.inode, is.born))
}

/// Makes the next file, and names it in the present transaction.
pub(super) fn renew(sql: Sql<'_>, folder: &Path) -> Result<i64> {
    let number = sql.one("SELECT ifnull(max(number), 0) + 1 FROM stamp", &[])?;
    let path = path(folder, number);
    let make = || {
        // An older copy of the store may have been put over a later one.
        let _ = fs::remove_file(&path);
        platform::private_file(&path)?;
        platform::sync_folder(folder)?;
        fs::metadata(&path)
    };
    let Fingerprint { inode, born, changed } = make().map_err(StoreError::file(&path))?.into();
    sql.run("DELETE FROM stamp", &[])?;
    sql.put("INSERT INTO stamp ({*}) VALUES ({?})", &Stamp { number, inode, born, changed })?;
    Ok(number)
}

/// Removes the files before `number`, once the commit that names it is durable.
pub(super) fn remove_before(folder: &Path, number: i64) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let other = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse::<i64>().ok());
        if other.is_some_and(|other| other < number) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn path(folder: &Path, number: i64) -> PathBuf {
    folder.join(format!("{PREFIX}{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_differs_but_a_new_inode_number_or_owner_does_not() {
        let file =
            |inode, born, changed| Fingerprint { inode: Some(inode), born, changed: Some(changed) };
        let original = file(1, Some(10), 10);
        assert!(is_same(original, file(2, Some(10), 10)), "inode numbers are not stable");
        assert!(is_same(original, file(1, Some(10), 20)), "it has a new owner");
        assert!(!is_same(original, file(1, Some(20), 20)), "a copy that got the freed inode");
        assert!(!is_same(original, file(2, Some(10), 20)), "a copy that keeps birth times");
        assert!(!is_same(file(1, None, 10), file(1, None, 20)), "there are no birth times");
    }
}
