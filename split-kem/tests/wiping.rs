//! Searches the whole process for spent secrets, and so shares it with no other test.
#![cfg(test)]
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::hint::black_box;
use std::os::unix::fs::FileExt;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use kwaay_split_kem::{ReceiverSecret, Scheme, SenderSecret};
use shake::{ExtendableOutput, Shake256};
use zeroize::Zeroizing;

/// One hash lane of a secret, inverted so that the needle is not itself a copy. They come
/// from past the start, which the allocator overwrites in a freed block.
type Needle = [u8; 8];

#[inline(never)]
fn needle(secret: &[u8]) -> Needle {
    std::array::from_fn(|i| !secret[16 + i])
}

fn seeds(count: usize, side: u8) -> Zeroizing<Vec<[u8; 32]>> {
    let mut seeds = Zeroizing::new(vec![[0; 32]; count]);
    for (i, byte) in seeds.as_flattened_mut().iter_mut().enumerate() {
        *byte = black_box((i as u8).wrapping_mul(side) ^ side);
    }
    seeds
}

/// Pieces of the seed, of S, and of the last block of D, which stays in the hash state.
#[inline(never)]
fn frodokex_needles(label: &str, seed: &[u8; 32]) -> Vec<Needle> {
    let input = Zeroizing::new([b"FrodoKEX+ v1 ", label.as_bytes(), seed].concat());
    let mut stream = Zeroizing::new(vec![0; 2900]);
    Shake256::digest_xof(&*input, &mut stream);
    vec![needle(seed), needle(&stream), needle(&stream[2856..])]
}

/// Pieces of the seed, of the AES key, which starts its schedule, and of the stream behind s and e.
#[inline(never)]
fn sparrow_needles(label: &str, seed: &[u8; 32]) -> Vec<Needle> {
    let input = Zeroizing::new([b"K-Waay Sparrow v1 ", label.as_bytes(), seed].concat());
    let mut key = Zeroizing::new([0; 32]);
    Shake256::digest_xof(&*input, &mut *key);
    let stream = |block: u128| {
        let mut blocks = [block.to_be_bytes().into(); 2];
        aes::Aes256Enc::new((&*key).into()).encrypt_blocks(&mut blocks);
        needle(aes::cipher::Array::slice_as_flattened(&blocks))
    };
    vec![needle(seed), needle(&*key), stream(2), stream(287), stream(575)]
}

fn is_in_memory(needles: &[Needle]) -> std::io::Result<bool> {
    let memory = File::open("/proc/self/mem")?;
    let maps = fs::read_to_string("/proc/self/maps")?;
    let ranges = maps.lines().filter_map(|line| {
        let (start, end) = line.split_once(" rw")?.0.split_once('-')?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    });
    let mut bytes = Vec::new();
    let mut found = false;
    for range in ranges {
        bytes.resize((range.end - range.start) as usize, 0);
        if memory.read_exact_at(&mut bytes, range.start).is_ok() {
            found |= bytes.windows(8).any(|window| {
                needles.iter().any(|needle| needle.iter().zip(window).all(|(a, b)| *a == !b))
            });
        }
        zeroize::zeroize_bytes(&mut bytes);
    }
    Ok(found)
}

/// Runs `work` that many times 64 KiB down the stack, where later calls do not cover its traces.
#[inline(never)]
fn at_depth<T>(depth: usize, work: impl FnOnce() -> T) -> T {
    let padding = [0u8; 65536];
    black_box(&padding);
    let result = if depth == 0 { work() } else { at_depth(depth - 1, work) };
    black_box(&padding);
    result
}

#[test]
fn spent_secrets_leave_no_copy_in_the_process() {
    check::<frodokex_plus::FrodoKexPlus>(frodokex_needles);
    check::<kwaay_sparrow::Sparrow>(sparrow_needles);
}

fn check<S: Scheme>(key_needles: fn(&str, &[u8; 32]) -> Vec<Needle>) {
    let mut needles = key_needles("receiver key", &seeds(1, 0x9d)[0]);
    needles.extend(key_needles("sender key", &seeds(1, 0x6b)[0]));
    zeroize::zeroize_stack::<65536>();

    let (secret, receiver) =
        at_depth(4, || ReceiverSecret::<S>::from_seeds(&seeds(1, 0x9d)).remove(0));
    let (sender_secret, sender) =
        at_depth(3, || SenderSecret::<S>::from_seeds(&seeds(11, 0x6b)).remove(0));
    let (key, ciphertext) = at_depth(2, || sender_secret.encapsulate(&receiver));
    assert!(at_depth(1, || secret.decapsulate_batch(&[(&sender, &ciphertext)])).is_ok());
    assert!(!is_in_memory(&needles).unwrap());

    let needles = [needle(key.as_bytes())];
    assert!(is_in_memory(&needles).unwrap(), "the search must find a live key");
    drop(key);
    assert!(!is_in_memory(&needles).unwrap());
}
