//! The life of one link: open it, disturb its callers, end it in some way, and check the books.
//!
//! Whatever must end a call is followed by a wait for that call, with nothing else done to the link
//! meanwhile. So a lost wake is a hang, and not something that the next disturbance makes up for.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gonet::time::{sleep, until};

use crate::common::{HOUR, past, tcp};
use crate::dice::Dice;
use crate::end::{Direction, End};
use crate::link::{Kind, Transport};
use crate::tally::Event;
use crate::traffic::{Traffic, half_close};

const MAX_DISTURBANCES: usize = 80;

pub(crate) fn direct_a_link(lane: usize, dice: &mut Dice) {
    let kind = Kind::choose(dice);
    let end = |role, conns| {
        Arc::new(End::new(
            format!("lane {lane} {kind:?} {role}"),
            kind,
            conns,
        ))
    };
    let [client, server] = kind.open(dice);
    let mut ends = [end("client", client), end("server", server)];
    dice.shuffle(&mut ends);
    let [near, far] = &ends;
    let mut link = Link {
        near,
        far,
        there: Traffic::start(near, far, dice),
        back: Traffic::start(far, near, dice),
    };
    for _ in 0..dice.usize(..=MAX_DISTURBANCES) {
        disturb(&ends[dice.usize(..2)], dice);
    }
    let is_orderly = dice.bool();
    if is_orderly {
        link.end_in_order(dice);
    } else {
        link.end_suddenly(dice);
    }
    link.audit(is_orderly);
    // The rest are closed by being dropped.
    if !far.closed.is_raised() && dice.bool() {
        far.closed.raise();
        if let Err(error) = far.conn.close() {
            // TLS reports data that the near end's sudden close has kept from arriving.
            let is_loss = error.kind() == ErrorKind::ConnectionReset;
            assert!(is_loss && kind.tls && !is_orderly, "{error}");
        }
    }
}

fn disturb(end: &End, dice: &mut Dice) {
    let direction = dice.choice([Direction::Read, Direction::Write]).unwrap();
    match dice.u8(..8) {
        0 | 1 => end.set_deadline(direction, choose_deadline(dice)),
        2 => end.set_both_deadlines(choose_deadline(dice)),
        3 => end.set_both_deadlines(None),
        4 => expire(end, direction, dice),
        5 => cancel_a_call(end, dice),
        _ => sleep(dice.moment()),
    }
}

fn choose_deadline(dice: &mut Dice) -> Option<Instant> {
    match dice.u8(..8) {
        0 => past(),
        1 | 2 => None,
        3 | 4 => Some(Instant::now() + HOUR),
        _ => Some(dice.soon()),
    }
}

/// Moves the deadline about, lets the last one pass, and waits for the calls that it governs.
fn expire(end: &End, direction: Direction, dice: &mut Dice) {
    let mut deadline = dice.soon();
    end.set_deadline(direction, Some(deadline));
    for _ in 0..dice.u8(..3) {
        // Long enough for a call to park under the old deadline.
        sleep(until(deadline) / 2);
        deadline = dice.choice([deadline, Instant::now()]).unwrap() + dice.moment();
        end.set_deadline(direction, Some(deadline));
    }
    for call in end.calls() {
        if call.direction == direction {
            call.returned.recv();
        }
    }
    if !dice.one_in(4) {
        end.set_deadline(direction, None);
    }
}

fn cancel_a_call(end: &End, dice: &mut Dice) {
    let (calls, pick) = (end.calls(), dice.usize(..));
    if let Some(call) = calls.get(pick % calls.len().max(1))
        && let Some(cancel) = &call.cancel
    {
        cancel.cancel();
        call.returned.recv();
    }
}

fn close(end: &End) {
    end.closed.raise();
    end.conn.close().unwrap();
}

struct Link<'a> {
    near: &'a End,
    far: &'a End,
    /// From the near end to the far one.
    there: Traffic,
    back: Traffic,
}

impl Link<'_> {
    fn end_in_order(&mut self, dice: &mut Dice) {
        Event::OrderlyEndings.count();
        for end in [self.near, self.far] {
            // One that is far off changes how a read goes about its wait.
            end.set_both_deadlines(dice.bool().then(|| Instant::now() + HOUR));
        }
        self.there.await_delivery(self.near);
        self.back.await_delivery(self.far);
        if !self.near.kind.has_close_write() || dice.bool() {
            self.warn_of_the_cut();
            return close(self.near);
        }
        half_close(self.near, dice);
        half_close(self.far, dice);
    }

    fn end_suddenly(&mut self, dice: &mut Dice) {
        let Self { near, far, .. } = *self;
        far.set_both_deadlines(None);
        self.warn_of_the_cut();
        let closes_read = near.kind.has_close_read() && dice.one_in(4);
        // After a half-close and `close_read`, Linux reopens no window. Without a reset, a far writer
        // would probe for one until the closed socket timed out.
        if near.kind.transport == Transport::Tcp && (closes_read || dice.bool()) {
            Event::Resets.count();
            let socket = tcp(&near.transport);
            socket.set_linger(Some(Duration::ZERO)).unwrap();
        } else {
            Event::SuddenCloses.count();
        }
        if closes_read {
            near.set_deadline(Direction::Read, None);
            // It fails on a TCP connection that both ends have shut, whose readers end anyway.
            let _ = near.conn.close_read();
            self.back.join_readers();
        }
        close(near);
    }

    fn warn_of_the_cut(&self) {
        self.near.cut_off.raise();
        self.far.cut_off.raise();
    }

    fn audit(mut self, is_orderly: bool) {
        for (traffic, from, to) in [
            (&mut self.there, self.near, self.far),
            (&mut self.back, self.far, self.near),
        ] {
            traffic.join_writers();
            traffic.join_readers();
            // TLS never passes off a stream that was cut short as a whole one.
            let is_whole = is_orderly || (to.kind.tls && to.saw_eof.is_raised());
            from.outbound.audit(is_whole, &to.name);
        }
    }
}
