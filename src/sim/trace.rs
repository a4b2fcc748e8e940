//! The record of a run: its packets, faults and delays, to be printed or compared with another's.

use std::cell::{Cell, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::runtime::Nanos;
use crate::runtime::primitives::with_inline;

/// What a packet carries.
pub(super) enum Payload<'a> {
    Plain(&'a [u8]),
    /// So many bytes of TLS. Its keys and the lengths of its signatures differ from run to run, so
    /// they are not compared.
    Encrypted(usize),
}

/// One event of a run.
pub(super) struct Line {
    pub(super) time: Duration,
    pub(super) text: String,
    /// It covers this event and the order in which goroutines have run before it.
    pub(super) digest: u64,
}

struct Recorder {
    started: Nanos,
    prints: bool,
    lines: Option<Vec<Line>>,
}

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
    /// A digest of which goroutine ran when, which is kept whether or not the trace is on.
    static STEPS: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn start(prints: bool, keeps: bool) {
    STEPS.set(0);
    IS_ON.set(prints || keeps);
    RECORDER.set(Some(Recorder {
        started: Nanos::now(),
        prints,
        lines: keeps.then(Vec::new),
    }));
}

/// Returns the lines that were kept, and the digest of the steps.
pub(super) fn finish() -> (Vec<Line>, u64) {
    note(|| "the run ends".to_owned());
    IS_ON.set(false);
    let lines = RECORDER.take().and_then(|recorder| recorder.lines);
    (lines.unwrap_or_default(), STEPS.get())
}

#[inline]
pub(super) fn is_on() -> bool {
    IS_ON.get()
}

/// Records that the goroutine with this number runs, `elapsed` after the start.
#[inline]
pub(super) fn step(goroutine: u64, elapsed: Duration) {
    const FNV_PRIME: u64 = 0x100_0000_01b3;
    let mut digest = STEPS.get();
    for word in [goroutine, elapsed.as_nanos() as u64] {
        digest = (digest ^ word).wrapping_mul(FNV_PRIME);
    }
    with_inline!(STEPS, |steps| steps.set(digest));
}

#[inline]
pub(super) fn note(describe: impl FnOnce() -> String) {
    if is_on() {
        record(describe(), None);
    }
}

/// The caller has asked [`is_on`].
pub(super) fn packet(event: String, payload: Payload<'_>) {
    record(event, Some(payload));
}

#[cold]
fn record(mut text: String, payload: Option<Payload<'_>>) {
    RECORDER.with_borrow_mut(|recorder| {
        let recorder = recorder.as_mut().expect("the trace is on");
        let time = Nanos::now().since(recorder.started);
        let mut hasher = DefaultHasher::new();
        (STEPS.get(), time, &text).hash(&mut hasher);
        match payload {
            Some(Payload::Plain(data)) => {
                const SHOWN: usize = 32;
                data.hash(&mut hasher);
                let start = data[..data.len().min(SHOWN)].escape_ascii();
                let more = if data.len() > SHOWN { ".." } else { "" };
                text += &format!(", {} bytes: \"{start}\"{more}", data.len());
            }
            Some(Payload::Encrypted(len)) => text += &format!(", {len} bytes of TLS"),
            None => {}
        }
        if recorder.prints {
            eprintln!("{:6}.{:09} {text}", time.as_secs(), time.subsec_nanos());
        }
        if let Some(lines) = &mut recorder.lines {
            let digest = hasher.finish();
            lines.push(Line { time, text, digest });
        }
    });
}

/// When and how two runs first differ, if they do.
pub(super) fn first_difference(first: &[Line], second: &[Line]) -> Option<(Duration, String)> {
    // Each ends with the same text, so neither can be the start of the other.
    let (one, other) = first
        .iter()
        .zip(second)
        .find(|(a, b)| a.digest != b.digest)?;
    let how = if (one.time, &one.text) == (other.time, &other.text) {
        format!(
            "the order of goroutines, or the data, differed by the time of: {}",
            one.text
        )
    } else {
        format!(
            "\n  at {:?} in the first run: {}\n  at {:?} in the second: {}",
            one.time, one.text, other.time, other.text
        )
    };
    Some((one.time.min(other.time), how))
}
