//! One way through a link: what its writers say they sent, against what its readers got.
//!
//! Each writer sends an endless pattern of its own, every byte of which names the writer. So the
//! readers can check each byte without the writers agreeing on an order.

use std::array;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};

use crate::tally::Event;

pub(crate) const MAX_WRITERS: usize = 4;
pub(crate) const MAX_WRITE: usize = 256 << 10;
/// A prime, so that no loss of whole buffers or records brings a pattern back into step.
const PERIOD: usize = 65_521;

static PATTERNS: LazyLock<[Vec<u8>; MAX_WRITERS]> = LazyLock::new(|| {
    array::from_fn(|writer| {
        let mut period = vec![0; PERIOD];
        fastrand::Rng::with_seed(writer as u64).fill(&mut period);
        for byte in &mut period {
            *byte = *byte - writer_of(*byte) as u8 + writer as u8;
        }
        period.repeat(MAX_WRITE / PERIOD + 2)
    })
});

fn writer_of(byte: u8) -> usize {
    usize::from(byte) % MAX_WRITERS
}

fn pattern(writer: usize, position: usize, len: usize) -> &'static [u8] {
    &PATTERNS[writer][position % PERIOD..][..len]
}

/// One writer's bytes, as one side of the flow has counted them.
#[derive(Default)]
struct Account {
    position: usize,
    /// The positions at which a write ended, or at which another writer's bytes followed.
    breaks: BTreeSet<usize>,
}

/// Of a set of bytes, in whatever order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Checksum {
    len: usize,
    sum: u64,
}

#[derive(Default)]
struct Ledger {
    accounts: [Account; MAX_WRITERS],
    checksum: Checksum,
    last_writer: usize,
}

impl Ledger {
    fn add(&mut self, bytes: &[u8]) {
        self.checksum.len += bytes.len();
        self.checksum.sum += bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    }
}

#[derive(Default)]
pub(crate) struct Flow {
    sent: Mutex<Ledger>,
    received: Mutex<Ledger>,
}

impl Flow {
    /// The next `len` bytes of `writer`.
    pub(crate) fn next(&self, writer: usize, len: usize) -> &'static [u8] {
        let position = self.sent.lock().unwrap().accounts[writer].position;
        pattern(writer, position, len)
    }

    /// Notes all that one call wrote.
    pub(crate) fn note_sent(&self, writer: usize, bytes: &[u8]) {
        let mut sent = self.sent.lock().unwrap();
        sent.add(bytes);
        let account = &mut sent.accounts[writer];
        account.position += bytes.len();
        account.breaks.insert(account.position);
    }

    /// Notes bytes whose place in the stream is unknown, because reads overlap.
    pub(crate) fn note_received(&self, bytes: &[u8]) {
        self.received.lock().unwrap().add(bytes);
        Event::Bytes.add(bytes.len());
    }

    /// Checks that `bytes` carry on from where the last read left each writer's pattern.
    pub(crate) fn check_order(&self, bytes: &[u8], place: &str) {
        let received = &mut *self.received.lock().unwrap();
        for run in bytes.chunk_by(|&a, &b| writer_of(a) == writer_of(b)) {
            let writer = writer_of(run[0]);
            let last = &mut received.accounts[received.last_writer];
            if writer != received.last_writer && last.position > 0 {
                last.breaks.insert(last.position);
            }
            received.last_writer = writer;
            let position = &mut received.accounts[writer].position;
            assert!(
                run == pattern(writer, *position, run.len()),
                "{place}: writer {writer}'s bytes go wrong at or after {position}"
            );
            *position += run.len();
        }
    }

    pub(crate) fn has_bytes_in_transit(&self) -> bool {
        self.received.lock().unwrap().checksum.len < self.sent.lock().unwrap().checksum.len
    }

    /// Compares the two sides once all callers have finished. A stream that is not `whole` was cut
    /// off, and may lack its end.
    pub(crate) fn audit(&self, whole: bool, place: &str) {
        let (received, sent) = (self.received.lock().unwrap(), self.sent.lock().unwrap());
        if whole || received.checksum.len >= sent.checksum.len {
            assert_eq!(received.checksum, sent.checksum, "{place}: got, and sent");
        }
        for (received, sent) in received.accounts.iter().zip(&sent.accounts) {
            assert!(
                received.position <= sent.position,
                "{place}: a write sent more than it reported"
            );
            assert!(
                received.breaks.is_subset(&sent.breaks),
                "{place}: writes were interleaved"
            );
        }
    }
}
