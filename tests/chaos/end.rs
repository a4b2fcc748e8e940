//! One end of a link, which knows its calls in progress and judges how each of them ends.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;

use gonet::context::{self, Cancel, Context};
use gonet::net::{self, Cause, DynConn, Error};
use gonet::sync::Chan;

use crate::common::HOUR;
use crate::deadlines::History;
use crate::dice::Dice;
use crate::flow::Flow;
use crate::link::Kind;
use crate::tally::Event;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// A call in progress.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) direction: Direction,
    /// Of the context that it runs under, if any.
    pub(crate) cancel: Option<Cancel>,
    /// Closed when it returns.
    pub(crate) returned: Chan<()>,
}

/// What a caller does after an error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Resume,
    Stop,
}

/// A failure that was called for.
pub(crate) struct Failure {
    pub(crate) verdict: Verdict,
    pub(crate) transferred: usize,
}

/// Raised just before the deed, so that a call which fails ahead of it has no excuse.
#[derive(Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    /// Returns whether it was down.
    pub(crate) fn raise(&self) -> bool {
        !self.0.swap(true, SeqCst)
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }
}

pub(crate) struct End {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) conn: DynConn,
    pub(crate) transport: DynConn,
    /// What this end writes.
    pub(crate) outbound: Flow,
    pub(crate) half_closed: Flag,
    /// By a close or a reset of either end.
    pub(crate) cut_off: Flag,
    pub(crate) closed: Flag,
    pub(crate) saw_eof: Flag,
    deadlines: [History; 2],
    /// Set once a call has moved data, which proves that any handshake is over.
    pub(crate) established: Flag,
    calls: Mutex<BTreeMap<usize, Call>>,
}

impl End {
    pub(crate) fn new(name: String, kind: Kind, (conn, transport): (DynConn, DynConn)) -> Self {
        Self {
            name,
            kind,
            conn,
            transport,
            outbound: Flow::default(),
            half_closed: Flag::default(),
            cut_off: Flag::default(),
            closed: Flag::default(),
            saw_eof: Flag::default(),
            deadlines: Default::default(),
            established: Flag::default(),
            calls: Mutex::default(),
        }
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().values().cloned().collect()
    }

    pub(crate) fn set_deadline(&self, direction: Direction, deadline: Option<Instant>) {
        Event::DeadlineChanges.count();
        self.deadlines[direction as usize].record(deadline, || match direction {
            Direction::Read => self.conn.set_read_deadline(deadline).unwrap(),
            Direction::Write => self.conn.set_write_deadline(deadline).unwrap(),
        });
    }

    pub(crate) fn set_both_deadlines(&self, deadline: Option<Instant>) {
        Event::DeadlineChanges.count();
        let [read, write] = &self.deadlines;
        let set = || self.conn.set_deadline(deadline).unwrap();
        read.record(deadline, || write.record(deadline, set));
    }

    /// Makes a call, perhaps under a context, and fails the test unless its outcome is justified.
    pub(crate) fn call(
        &self,
        direction: Direction,
        dice: &mut Dice,
        call: impl FnOnce(&DynConn) -> net::Result<usize>,
    ) -> Result<usize, Failure> {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let (ctx, cancel) = choose_context(dice).unzip();
        let (id, returned) = (CALLS.fetch_add(1, SeqCst), Chan::new(0));
        let entry = Call {
            direction,
            cancel,
            returned: returned.clone(),
        };
        self.calls.lock().unwrap().insert(id, entry);
        let in_handshake = self.kind.tls && !self.established.is_raised();

        let start = Instant::now();
        let result = match &ctx {
            Some(ctx) => ctx.run(|| call(&self.conn)),
            None => call(&self.conn),
        };
        let circumstances = Circumstances {
            direction,
            span: start..Instant::now(),
            ctx,
            in_handshake,
        };

        self.calls.lock().unwrap().remove(&id);
        returned.close();
        Event::Calls.count();
        if let Ok(1..) = result {
            self.established.raise();
            let too_late = self.deadlines[direction as usize].demands_timeout(&circumstances.span);
            assert!(!too_late, "{}: {direction:?} past its deadline", self.name);
        }
        result.map_err(|error| self.judge(&error, &circumstances))
    }

    fn judge(&self, error: &Error, call: &Circumstances) -> Failure {
        let ended = call.ctx.as_ref().and_then(Context::err);
        let (verdict, justified) = if error.is_deadline_exceeded() {
            Event::Timeouts.count();
            (Verdict::Resume, self.allows_timeout(call))
        } else if error.is_canceled() {
            Event::Cancellations.count();
            (Verdict::Resume, ended == Some(context::Error::Canceled))
        } else if error.is_closed() {
            (Verdict::Stop, self.closed.is_raised())
        } else if error.kind() == ErrorKind::BrokenPipe {
            let shut = call.direction == Direction::Write && self.half_closed.is_raised();
            (Verdict::Stop, shut || self.cut_off.is_raised())
        } else {
            let errno = error.raw_os_error();
            let is_broken = matches!(errno, Some(libc::ECONNRESET | libc::ENOTCONN))
                || (self.kind.tls && matches!(error.cause(), Cause::UnexpectedEof));
            (Verdict::Stop, is_broken && self.cut_off.is_raised())
        };
        assert!(
            justified,
            "{}: no cause for {error:?} in {call:?}, with the deadlines {:?}",
            self.name, self.deadlines[call.direction as usize]
        );
        Failure {
            verdict,
            transferred: error.bytes_transferred(),
        }
    }

    fn allows_timeout(&self, call: &Circumstances) -> bool {
        let allows = |history: &History| history.allows_timeout(&call.span);
        let ctx_deadline = call.ctx.as_ref().and_then(Context::deadline);
        ctx_deadline.is_some_and(|deadline| deadline <= call.span.end)
            || allows(&self.deadlines[call.direction as usize])
            || (call.in_handshake && self.deadlines.iter().any(allows))
    }
}

#[derive(Debug)]
struct Circumstances {
    direction: Direction,
    span: Range<Instant>,
    ctx: Option<Context>,
    /// A handshake reads and writes, so either deadline can end it.
    in_handshake: bool,
}

fn choose_context(dice: &mut Dice) -> Option<(Context, Cancel)> {
    let background = Context::background();
    match dice.u8(..8) {
        0 => Some(background.with_deadline(dice.soon())),
        1 => Some(background.with_timeout(HOUR)),
        2 | 3 => Some(background.with_cancel()),
        _ => None,
    }
}
