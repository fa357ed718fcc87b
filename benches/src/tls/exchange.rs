//! One connection in memory, from the client's hello to the answer to its first request.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::measure::{Samples, Trial, timed};
use crate::report::COUNT;

/// The metrics of the two ends' times.
pub const CPU: [&str; 2] = ["server_cpu", "client_cpu"];

/// A sample is the mean of this many connections, or of those that fit into the slice.
const CONNECTIONS: usize = 50;
const SLICE: Duration = Duration::from_millis(40);

/// The length of the request and of the answer.
const DATA_LEN: usize = 32;

/// A record's header, content type and tag, in both protocols.
const RECORD_OVERHEAD: usize = 5 + 1 + 16;

/// Mutual KEMTLS needs three.
const MAX_ROUND_TRIPS: usize = 4;

/// The links of "More efficient post-quantum KEMTLS with pre-distributed public keys".
pub const LINKS: [Link; 2] = [
    Link { metric: "emulated_31ms_1000mbit", round_trip_micros: 31e3, bits_per_micro: 1000.0 },
    Link { metric: "emulated_196ms_10mbit", round_trip_micros: 196e3, bits_per_micro: 10.0 },
];

pub struct Link {
    pub metric: &'static str,
    round_trip_micros: f64,
    bits_per_micro: f64,
}

/// A handshake, with both sides' keys.
pub trait Protocol {
    type End: End;

    fn client(&self) -> Result<Self::End>;
    fn server(&self) -> Result<Self::End>;

    /// Checks that the intended handshake ran, and gives the bytes of its public keys, ciphertexts
    /// and signatures.
    fn crypto_bytes(&self, client: &Self::End, server: &Self::End) -> Result<usize>;
}

/// One side of a connection.
pub trait End {
    /// Takes a flight, and gives the application data in it.
    fn receive(&mut self, flight: &[u8]) -> Result<Vec<u8>>;
    fn can_send(&self) -> bool;
    fn send(&mut self, data: &[u8]) -> Result<()>;
    fn take_flight(&mut self) -> Result<Vec<u8>>;
}

pub fn trial(subject: &str, protocol: impl Protocol + 'static) -> Trial<'static> {
    Trial::new(subject, move |samples| {
        let (started, mut costs) = (Instant::now(), Vec::new());
        while costs.is_empty() || (costs.len() < CONNECTIONS && started.elapsed() < SLICE) {
            costs.push(connect(&protocol)?);
        }
        record(&costs, samples);
        Ok(())
    })
}

fn record(costs: &[Cost], samples: &mut Samples) {
    let mean = |of: &dyn Fn(&Cost) -> f64| costs.iter().map(of).sum::<f64>() / costs.len() as f64;
    samples.bytes("crypto_bytes", costs[0].crypto_bytes);
    samples.bytes("total_bytes", costs[0].bytes - 2 * (DATA_LEN + RECORD_OVERHEAD));
    samples.record("round_trips", COUNT, costs[0].round_trips as f64);
    samples.micros(CPU[0], mean(&|cost| cost.server_micros));
    samples.micros(CPU[1], mean(&|cost| cost.client_micros));
    for link in &LINKS {
        samples.record(link.metric, "ms", mean(&|cost| cost.micros_on(link)) / 1e3);
    }
}

#[derive(Default)]
struct Cost {
    client_micros: f64,
    server_micros: f64,
    round_trips: usize,
    bytes: usize,
    crypto_bytes: usize,
}

impl Cost {
    /// The two sides and the link take turns, so their times add up.
    fn micros_on(&self, link: &Link) -> f64 {
        let latency = self.round_trips as f64 * link.round_trip_micros;
        let transmission = (8 * self.bytes) as f64 / link.bits_per_micro;
        self.client_micros + self.server_micros + latency + transmission
    }
}

/// The client sends its request as early as it may, and the server echoes it.
fn connect(protocol: &impl Protocol) -> Result<Cost> {
    let request: [u8; DATA_LEN] = rand::random();
    let mut cost = Cost::default();
    let mut client = charge(&mut cost.client_micros, || protocol.client())?;
    let mut server = charge(&mut cost.server_micros, || protocol.server())?;
    let (mut unsent, mut answer) = (Some(request), Vec::new());
    while answer.is_empty() && cost.round_trips < MAX_ROUND_TRIPS {
        let up = charge(&mut cost.client_micros, || {
            if let Some(request) = unsent.take_if(|_| client.can_send()) {
                client.send(&request)?;
            }
            client.take_flight()
        })?;
        let down = charge(&mut cost.server_micros, || {
            let request = server.receive(&up)?;
            if !request.is_empty() {
                server.send(&request)?;
            }
            server.take_flight()
        })?;
        answer = charge(&mut cost.client_micros, || client.receive(&down))?;
        cost.round_trips += 1;
        cost.bytes += up.len() + down.len();
    }
    ensure!(answer == request, "the request did not come back");
    cost.crypto_bytes = protocol.crypto_bytes(&client, &server)?;
    Ok(cost)
}

fn charge<T>(micros: &mut f64, work: impl FnOnce() -> T) -> T {
    let (output, took) = timed(work);
    *micros += took;
    output
}
