use std::time::Duration;

use kwaay_proto::Code;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// What this process has done. No label comes from a client.
pub(crate) struct Metrics {
    registry: Registry,
    calls: Family<Labels<2>, Counter>,
    latency: Family<Labels<1>, Histogram>,
    claims: Family<Labels<1>, Counter>,
    files: Family<Labels<1>, Counter>,
    /// A family without labels, so that it is absent until it is known.
    room: Family<Labels<0>, Gauge>,
    pub ready: Gauge,
    pub failed_sweeps: Counter,
    pub empty_pools: Counter,
    pub displaced_letters: Counter,
    pub sealed_handshakes: Histogram,
    pub uploaded_prekeys: Histogram,
    pub mailbox_bytes: Gauge,
    pub long_polls: Gauge,
    pub connections: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("kwaay");
        macro_rules! add {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, Clone::clone(&metric));
                metric
            }};
        }
        let seconds: fn() -> _ = || Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
        let sizes = |buckets| Histogram::new(exponential_buckets(1.0, 2.0, buckets));
        Self {
            calls: add!("calls", "Calls answered", Family::<_, Counter>::default()),
            latency: add!("call_seconds", "Time to answer", Family::new_with_constructor(seconds)),
            claims: add!("claims", "Prekeys handed out", Family::<_, Counter>::default()),
            files: add!("file_bytes", "Bytes of files", Family::<_, Counter>::default()),
            room: add!("room_bytes", "What the disk can still take", Family::<_, Gauge>::default()),
            ready: add!("ready", "Whether a post could be stored", Gauge::default()),
            failed_sweeps: add!("failed_sweeps", "Sweeps that failed", Counter::default()),
            empty_pools: add!("empty_pools", "Claims with no one-time prekey", Counter::default()),
            displaced_letters: add!("displaced_letters", "Dropped for room", Counter::default()),
            sealed_handshakes: add!("sealed_handshakes", "Handshakes in a batch", sizes(11)),
            uploaded_prekeys: add!("uploaded_prekeys", "Prekeys in an upload", sizes(8)),
            mailbox_bytes: add!("mailbox_bytes", "Waiting at the last sweep", Gauge::default()),
            long_polls: add!("long_polls", "Long polls waiting", Gauge::default()),
            connections: add!("connections", "Connections open", Gauge::default()),
            registry,
        }
    }

    pub fn answered(&self, call: &'static str, refusal: Option<Code>, took: Duration) {
        let code = refusal.map_or("OK", |code| code.as_str_name().trim_start_matches("CODE_"));
        self.calls.get_or_create(&[("call", call), ("code", code)]).inc();
        self.latency.get_or_create(&[("call", call)]).observe(took.as_secs_f64());
        tracing::debug!(call, code, micros = took.as_micros() as u64, "answered");
    }

    pub fn claimed(&self, kind: &'static str) {
        self.claims.get_or_create(&[("kind", kind)]).inc();
    }

    pub fn file_bytes(&self, event: &'static str, bytes: u64) {
        self.files.get_or_create(&[("event", event)]).inc_by(bytes);
    }

    pub fn room(&self, bytes: i64) {
        self.room.get_or_create(&[]).set(bytes);
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes all that is written");
        text
    }
}
