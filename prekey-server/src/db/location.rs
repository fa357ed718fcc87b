use std::fmt;
use std::path::{Path, PathBuf};

use super::url::Url;

/// Where a database is: a `postgres://` URL, or else the path of a SQLite file. A URL is displayed
/// as its hosts and its database alone.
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
        let text = path.to_string_lossy();
        let text = text.trim().trim_start_matches('\u{feff}');
        Self(match text.split_once("://") {
            Some((scheme, file)) if scheme.eq_ignore_ascii_case("sqlite") => {
                Place::File(file.into())
            }
            _ if meant_for_a_server(text) => Place::Url(text.into()),
            _ => Place::File(path.into()),
        })
    }
}

/// A mistyped URL must not be taken for a file, whose name would show its password.
fn meant_for_a_server(text: &str) -> bool {
    let text = text.to_lowercase();
    let login = text.split_once(':').is_some_and(|(user, rest)| {
        user.starts_with("postgres")
            || (user.len() > 1 && !user.contains('/') && rest.contains('@'))
    });
    login || ["://", "password=", "host=", "dbname="].iter().any(|mark| text.contains(mark))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::File(path) => path.display().fmt(f),
            Place::Url(url) => match Url::parse(url) {
                Ok(url) => url.fmt(f),
                Err(_) => f.write_str("at the given URL"),
            },
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}
