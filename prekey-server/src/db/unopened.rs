use super::schema::VERSION;
use crate::{Error, Location};

/// Why a database did not open.
pub(crate) enum Unopened {
    Newer(i64),
    Because(String),
}

impl Unopened {
    pub(super) fn at(self, location: &Location) -> Error {
        let location = location.to_string();
        match self {
            Self::Newer(found) => Error::Newer { location, found, known: VERSION },
            Self::Because(cause) => Error::Open { location, cause },
        }
    }
}

impl From<sqlx::Error> for Unopened {
    fn from(error: sqlx::Error) -> Self {
        Self::Because(match error {
            sqlx::Error::Database(error) => error.message().into(),
            sqlx::Error::Configuration(error) => error.to_string(),
            sqlx::Error::Io(error) => error.to_string(),
            error => error.to_string(),
        })
    }
}

impl From<rusqlite::Error> for Unopened {
    fn from(error: rusqlite::Error) -> Self {
        Self::Because(error.to_string())
    }
}

impl From<std::io::Error> for Unopened {
    fn from(error: std::io::Error) -> Self {
        Self::Because(error.to_string())
    }
}
