use std::time::Duration;

/// How to open a database. `Options` describes each field.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub create: bool,
    pub sync: bool,
    pub connections: u32,
    pub timeout: Duration,
}
