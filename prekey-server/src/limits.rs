use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use kwaay_core::{MAX_BATCH, MAX_PREKEYS};
use kwaay_proto::{MAX_ENVELOPE, MAX_FILE, MAX_POOL};

use crate::rate::Rate;
use crate::units::{any_size, count, size, time};

/// What the server allows. Each field is a flag of `kwaay-server serve`, with the same default.
#[derive(Clone, Debug, Args)]
#[non_exhaustive]
#[command(next_help_heading = "Limits", about = None, long_about = None)]
pub struct Limits {
    /// The largest envelope; the default fits 1 MiB of plaintext
    #[arg(long, value_name = "SIZE", default_value_t = MAX_ENVELOPE)]
    #[arg(value_parser = size::<MAX_ENVELOPE>)]
    pub envelope_bytes: usize,
    /// The most prekeys in one upload
    #[arg(long, value_name = "N", default_value_t = MAX_PREKEYS)]
    #[arg(value_parser = count::<MAX_PREKEYS>)]
    pub batch_prekeys: usize,
    /// The most unclaimed one-time prekeys of a device
    #[arg(long, value_name = "N", default_value_t = MAX_POOL, value_parser = count::<HUGE>)]
    pub one_time_prekeys: usize,
    /// The most shared prekeys of a device
    #[arg(long, value_name = "N", default_value = "16", value_parser = count::<HUGE>)]
    pub shared_prekeys: usize,
    /// How many of a device's newest sender prekeys stay readable
    #[arg(long, value_name = "N", default_value = "256", value_parser = count::<HUGE>)]
    pub sender_prekeys: usize,
    /// The most handshakes on one shared prekey
    #[arg(long, value_name = "N", default_value_t = MAX_BATCH, value_parser = count::<MAX_BATCH>)]
    pub shared_handshakes: usize,
    /// The size of a mailbox
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = size::<HUGE>)]
    pub mailbox_bytes: usize,
    /// How long an envelope waits for its recipient, and a file after its last chunk
    #[arg(long, value_name = "TIME", default_value = "30days", value_parser = time)]
    pub mailbox_age: Duration,
    /// One sending account may fill one in this many parts of a mailbox
    #[arg(long, value_name = "N", default_value = "8", value_parser = count::<HUGE>)]
    pub mailbox_shares: usize,
    /// What an account with nothing waiting may post even to a full mailbox
    #[arg(long, value_name = "SIZE", default_value = "64KiB", value_parser = size::<HUGE>)]
    pub small_envelope_bytes: usize,
    /// The largest file
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    #[arg(value_parser = size::<{ MAX_FILE as usize }>)]
    pub file_bytes: usize,
    /// What the files of one account may take
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = any_size)]
    pub file_quota: u64,
    /// New claims by one account on one device, across all processes
    #[arg(long, value_name = "RATE", default_value = "10,1/min")]
    pub claim_rate: Rate,
    /// Uploads and seals by one device, across all processes
    #[arg(long, value_name = "RATE", default_value = "10000,1/s")]
    pub upkeep_rate: Rate,
    /// Requests by one device to one process
    #[arg(long, value_name = "RATE", default_value = "5000,500/s")]
    pub request_rate: Rate,
    /// Registrations from one non-loopback address with one process
    #[arg(long, value_name = "RATE", default_value = "10,1/min")]
    pub registration_rate: Rate,
    /// The most devices that wait to join one account; a further one displaces the oldest
    #[arg(long, value_name = "N", default_value = "16", value_parser = count::<HUGE>)]
    pub joiners: usize,
    /// The longest that a long poll waits
    #[arg(long, value_name = "TIME", default_value = "50s", value_parser = time)]
    pub long_poll: Duration,
    /// How long a connection may be idle or stalled; keep it above a load balancer's own
    #[arg(long, value_name = "TIME", default_value = "75s", value_parser = time)]
    pub idle_timeout: Duration,
    /// The slowest that a request body may arrive, in bytes a second
    #[arg(long, value_name = "SIZE", default_value = "128", value_parser = size::<HUGE>)]
    pub min_body_rate: usize,
    /// The most requests at work, long polls aside; one device gets an eighth
    #[arg(long, value_name = "N", default_value = "2048", value_parser = count::<HUGE>)]
    pub requests_in_flight: usize,
    /// Memory for large bodies on their way in or out; one client gets an eighth
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = size::<HUGE>)]
    pub buffer_bytes: usize,
    /// The most open connections; one non-loopback address gets an eighth
    #[arg(long, value_name = "N", default_value = "16384", value_parser = count::<HUGE>)]
    pub connections: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let no_flags = Self::augment_args(Command::new("")).get_matches_from([""]);
        Self::from_arg_matches(&no_flags).expect("every flag has a default")
    }
}

const HUGE: usize = usize::MAX >> 1;
