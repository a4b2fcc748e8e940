//! The readers and writers that share an end.

use std::io::IoSlice;
use std::sync::Arc;

use gonet::runtime::JoinHandle;
use gonet::sync::{Chan, Mutex};
use gonet::time::sleep;

use crate::dice::Dice;
use crate::end::{Direction, End, Verdict};
use crate::flow::MAX_WRITERS;
use crate::tally::Event;

const MAX_READERS: usize = 3;
const MAX_READ: usize = 64 << 10;
const MAX_WRITES: usize = 24;

/// The callers of one flow.
pub(crate) struct Traffic {
    writers: Vec<JoinHandle<()>>,
    readers: Vec<JoinHandle<()>>,
    /// Holds a value if a reader has got anything since it was last emptied.
    arrival: Chan<()>,
}

impl Traffic {
    pub(crate) fn start(from: &Arc<End>, to: &Arc<End>, dice: &mut Dice) -> Self {
        let writers = Vec::from_iter((0..dice.usize(1..=MAX_WRITERS)).map(|writer| {
            let end = Arc::clone(from);
            let name = format!("{} writer {writer}", end.name);
            dice.spawn(name, move |dice| write(&end, writer, dice))
        }));
        let count = dice.usize(1..=MAX_READERS);
        let reader = Reader {
            from: Arc::clone(from),
            end: Arc::clone(to),
            order: (count == 1 || dice.bool()).then(Arc::default),
            arrival: Chan::new(1),
        };
        let readers = Vec::from_iter((0..count).map(|index| {
            let reader = reader.clone();
            let name = format!("{} reader {index}", to.name);
            dice.spawn(name, move |dice| reader.read(dice))
        }));
        Self {
            writers,
            readers,
            arrival: reader.arrival,
        }
    }

    pub(crate) fn join_writers(&mut self) {
        self.writers.drain(..).for_each(|w| w.join().unwrap());
    }

    pub(crate) fn join_readers(&mut self) {
        self.readers.drain(..).for_each(|r| r.join().unwrap());
    }

    /// Waits until all that `from` has written has been read, with no close to push it along.
    pub(crate) fn await_delivery(&mut self, from: &End) {
        self.join_writers();
        while from.outbound.has_bytes_in_transit() {
            self.arrival.recv();
        }
    }
}

fn write(end: &End, writer: usize, dice: &mut Dice) {
    for _ in 0..dice.usize(..=MAX_WRITES) {
        dice.dawdle();
        let len = dice.up_to(end.kind.longest_write());
        let bytes = end.outbound.next(writer, len);
        let slices = dice.one_in(3).then(|| cut_up(bytes, dice));
        let outcome = end.call(Direction::Write, dice, |conn| match &slices {
            Some(slices) => conn.write_vectored(slices),
            None => conn.write(bytes),
        });
        let Err(failure) = outcome.map(|count| assert_eq!(count, len, "{}", end.name)) else {
            end.outbound.note_sent(writer, bytes);
            continue;
        };
        let sent = &bytes[..failure.transferred];
        end.outbound.note_sent(writer, sent);
        Event::PartialWrites.add(usize::from(!sent.is_empty()));
        match failure.verdict {
            Verdict::Resume => sleep(dice.moment()),
            Verdict::Stop => return,
        }
    }
    // The other writers may be in the middle of a write.
    let is_established = !end.kind.tls || end.established.is_raised();
    if end.kind.has_close_write() && is_established && dice.one_in(8) {
        half_close(end, dice);
    }
}

/// Some of the slices may be empty.
fn cut_up<'a>(mut bytes: &'a [u8], dice: &mut Dice) -> Vec<IoSlice<'a>> {
    let mut slices = Vec::from_iter((0..dice.up_to(16)).map(|_| {
        let len = dice.usize(..=bytes.len() / 2);
        IoSlice::new(bytes.split_off(..len).unwrap())
    }));
    slices.push(IoSlice::new(bytes));
    slices
}

/// In TLS that is a write after the handshake, and can time out like one.
pub(crate) fn half_close(end: &End, dice: &mut Dice) {
    // TCP refuses a second one once both ends have shut.
    if !end.half_closed.raise() {
        return;
    }
    Event::HalfCloses.count();
    while let Err(failure) = end.call(Direction::Write, dice, |conn| {
        #[cfg(feature = "tls")]
        if let Some(tls) = conn.downcast_ref::<gonet::tls::TlsConn>() {
            tls.handshake()?;
        }
        conn.close_write().map(|()| 0)
    }) && failure.verdict == Verdict::Resume
    {
        sleep(dice.moment());
    }
}

#[derive(Clone)]
struct Reader {
    from: Arc<End>,
    end: Arc<End>,
    /// Held across a read, if the readers take turns so that they know the order of their bytes.
    order: Option<Arc<Mutex<()>>>,
    arrival: Chan<()>,
}

impl Reader {
    fn read(&self, dice: &mut Dice) {
        let mut buf = vec![0; MAX_READ];
        loop {
            dice.dawdle();
            let len = dice.up_to(MAX_READ).max(dice.up_to(MAX_READ));
            match self.read_once(&mut buf[..len], dice) {
                None => {}
                Some(Verdict::Resume) => sleep(dice.moment()),
                Some(Verdict::Stop) => return,
            }
        }
    }

    /// Returns nothing if it got data.
    fn read_once(&self, buf: &mut [u8], dice: &mut Dice) -> Option<Verdict> {
        let Self { from, end, .. } = self;
        let turn = self.order.as_ref().map(|order| order.lock());
        match end.call(Direction::Read, dice, |conn| conn.read(buf)) {
            Ok(0) => {
                let has_ended = from.half_closed.is_raised() || end.cut_off.is_raised();
                assert!(has_ended, "{}: no cause for the end of stream", end.name);
                end.saw_eof.raise();
                Some(Verdict::Stop)
            }
            Ok(count) => {
                if turn.is_some() {
                    from.outbound.check_order(&buf[..count], &end.name);
                }
                from.outbound.note_received(&buf[..count]);
                let _ = self.arrival.try_send(());
                None
            }
            Err(failure) => {
                assert_eq!(failure.transferred, 0, "{}: a failed read", end.name);
                Some(failure.verdict)
            }
        }
    }
}
