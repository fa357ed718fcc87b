//! Records all that the project's crates log, at every level, in the whole process.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// What has been logged.
#[derive(Default)]
pub struct Logs {
    /// For each prekey that was opened, in hex, the digests of the inputs that it met.
    pub openings: HashMap<String, HashSet<String>>,
    /// Every distinct value of every field.
    pub values: HashSet<String>,
}

/// The logs so far. The first call starts the recording.
pub fn logs() -> MutexGuard<'static, Logs> {
    static LOGS: LazyLock<Mutex<Logs>> = LazyLock::new(|| {
        tracing::subscriber::set_global_default(Recorder).expect("nothing else subscribes");
        Mutex::default()
    });
    LOGS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("kwaay")
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = BTreeMap::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            fields.insert(field.name(), format!("{value:?}").trim_matches('"').to_owned());
        });
        let mut logs = logs();
        if let (Some(prekey), Some(input)) = (fields.get("prekey"), fields.get("input")) {
            logs.openings.entry(prekey.clone()).or_default().insert(input.clone());
        }
        logs.values.extend(fields.into_values());
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
