//! The fuzz targets. Each takes valid samples, most of them from the frozen fixtures, applies the
//! fuzzer's edits, and panics if the outcome breaks the rule at the top of its module.
//!
//! An input is thus a few bytes where a sample has 30 KB, and no corpus is needed to get past the
//! decoders.

// A panic is how a target reports.
#![allow(clippy::unwrap_used, clippy::panic)]

pub mod client_sync;
pub mod handshake;
pub mod kemtls_handshake;
pub mod kemtls_records;
pub mod prekey;
pub mod ratchet_message;
pub mod ratchet_session;
pub mod ring_signature;
pub mod server_request;
pub mod split_kem;
pub mod stored_state;

mod edit;
mod kemtls;
mod samples;

#[cfg(test)]
mod tests {
    use arbitrary::{Arbitrary, Unstructured};
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    /// Runs each target on a few seeded inputs. The empty one leaves its sample valid.
    macro_rules! smoke {
        ($($target:ident),*) => {$(
            #[test]
            fn $target() {
                let mut rng = StdRng::seed_from_u64(1);
                for len in (0..240).step_by(10) {
                    let mut bytes = vec![0; len];
                    rng.fill_bytes(&mut bytes);
                    let input = Arbitrary::arbitrary_take_rest(Unstructured::new(&bytes));
                    crate::$target::run(input.unwrap());
                }
            }
        )*};
    }

    smoke!(client_sync, server_request, kemtls_handshake, kemtls_records, ring_signature);
    smoke!(handshake, prekey, ratchet_message, ratchet_session, split_kem, stored_state);
}
