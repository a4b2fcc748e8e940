//! Checks each parser's property on its samples in `tests/data/parsers`, and on variations of them
//! that are the same on every run.
#![cfg(all(feature = "dns", feature = "http", feature = "sim"))]

#[path = "../common/mod.rs"]
mod common;
#[allow(unreachable_pub, reason = "the crate in `fuzz/` exports them")]
mod properties;

use std::path::Path;
use std::{fs, panic};

use fastrand::Rng;

macro_rules! check {
    ($($property:ident: $variations:literal,)*) => {$(
        #[test]
        fn $property() {
            check(stringify!($property), properties::$property, $variations);
        }
    )*};
}

check! {
    address: 5000,
    http1_request: 300,
    http1_response: 300,
    mux: 2000,
    resolver: 300,
    socks5: 300,
    url: 5000,
}

#[test]
fn control_message() {
    if common::emulated() {
        return common::skip("an emulator keeps the descriptors that do not fit");
    }
    check("control_message", properties::control_message, 1000);
}

fn check(name: &str, property: fn(&[u8]), variations: usize) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/parsers");
    let files = fs::read_dir(folder.join(name)).unwrap();
    let mut samples = Vec::from_iter(files.map(|file| fs::read(file.unwrap().path()).unwrap()));
    samples.sort();

    let mut rng = Rng::with_seed(1);
    let varied = (0..variations).map(|_| vary(&samples, &mut rng));
    for input in samples.iter().cloned().chain(varied) {
        let held = panic::catch_unwind(|| property(&input)).is_ok();
        assert!(held, "it fails on b\"{}\"", input.escape_ascii());
    }
}

/// One of `samples` with a few short parts replaced, by nothing, any byte or a part of a sample.
fn vary(samples: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let part_of = |bytes: &[u8], rng: &mut Rng| {
        let start = rng.usize(..=bytes.len());
        start..bytes.len().min(start + rng.usize(..6))
    };
    let mut input = rng.choice(samples).unwrap().clone();
    for _ in 0..rng.usize(1..4) {
        let donor = rng.choice(samples).unwrap();
        let replacement = match rng.u8(..4) {
            0 => Vec::new(),
            1 => vec![rng.u8(..)],
            _ => donor[part_of(donor, rng)].to_vec(),
        };
        input.splice(part_of(&input, rng), replacement);
    }
    input
}
