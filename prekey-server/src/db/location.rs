use std::fmt;
use std::path::{Path, PathBuf};

use sqlx::postgres::PgConnectOptions;

/// Where a database is: a `postgres://` URL, or else the path of a SQLite file. It is displayed
/// without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Location(pub(super) Place);

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Place {
    File(PathBuf),
    Url(String),
}

impl Location {
    /// The SQLite file, unless it is a URL.
    pub fn file(&self) -> Option<&Path> {
        match &self.0 {
            Place::File(path) => Some(path),
            Place::Url(_) => None,
        }
    }
}

impl<T: AsRef<Path>> From<T> for Location {
    fn from(location: T) -> Self {
        let path = location.as_ref();
        let text = path.to_str().unwrap_or_default().trim();
        Self(match text.split_once("://") {
            Some((scheme, file)) if scheme.eq_ignore_ascii_case("sqlite") => {
                Place::File(file.into())
            }
            Some(_) => Place::Url(text.into()),
            None => Place::File(path.into()),
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = match &self.0 {
            Place::File(path) => return path.display().fmt(f),
            Place::Url(url) => url,
        };
        let scheme = url.split("://").next().unwrap_or_default();
        match url.parse::<PgConnectOptions>() {
            Ok(options) => {
                let (host, port) = (options.get_host(), options.get_port());
                write!(f, "{scheme}://{host}:{port}/{}", options.get_database().unwrap_or_default())
            }
            Err(_) => write!(f, "{scheme}://..."),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}
