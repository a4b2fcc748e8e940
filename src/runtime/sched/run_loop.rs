//! What a worker does: run goroutines, look at the network now and then, and sleep when idle.

use std::hint;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::coroutine::{Coroutine, Pause};
use super::seat::{ParkState, Seat, SeatNumber};
use super::worker::{Unstarted, Worker};
use super::{local, monitor};
use crate::runtime::Nanos;
use crate::runtime::config::Settings;
use crate::runtime::goroutine::Goroutine;
use crate::runtime::netpoll::{Block, Events};
use crate::runtime::stack;

/// A busy worker reads the clock, and runs the timers that are due, after this many turns.
const TURNS_PER_CLOCK_READ: u32 = 8;
/// It then polls the network too, if it has not for this long.
const POLL_INTERVAL: Duration = Duration::from_micros(250);
/// An idle worker spins for this long before it sleeps, if its last idle spell was ended by
/// another thread within twice that: waking a sleeper costs both sides more.
const SPIN: Duration = Duration::from_micros(50);
const SPINS_PER_POLL: u32 = 64;

/// A goroutine that is not running.
struct Suspended {
    coroutine: Coroutine,
    /// Lent to the thread-local of the current goroutine during each turn.
    goroutine: Option<Arc<Goroutine>>,
}

struct RunLoop {
    worker: &'static Worker,
    /// By seat number.
    suspended: Vec<Option<Suspended>>,
    events: Events,
    turns_since_clock_read: u32,
    next_poll: Nanos,
    /// Spinning helps only if whoever ends it has a core to run on meanwhile.
    may_spin: bool,
    expects_mail: bool,
}

pub(super) fn run(worker: &'static Worker, stacks: &'static stack::Pool, settings: &Settings) -> ! {
    local::become_worker(worker);
    stack::prepare_worker_thread();
    stack::enable_cache(stacks);
    let mut run_loop = RunLoop {
        worker,
        suspended: Vec::new(),
        events: Events::new(),
        turns_since_clock_read: 0,
        next_poll: local::read_clock(),
        may_spin: settings.cores >= settings.workers.max(2),
        expects_mail: false,
    };
    loop {
        run_loop.step();
    }
}

impl RunLoop {
    /// Starts one new goroutine and resumes one old one, so that neither kind starves the other.
    fn step(&mut self) {
        let worker = self.worker;
        let unstarted = worker.inbox.collect(|mail| {
            mail.woken
                .drain(..)
                .for_each(|seat| local::push_ready(worker, seat));
            mail.unstarted.pop_front()
        });
        if let Some(goroutine) = unstarted.flatten() {
            let seat = self.seat(goroutine);
            self.take_turn(seat);
        }
        match local::pop_ready(worker) {
            Some(seat) => self.take_turn(seat),
            None if worker.inbox.is_rung() => {}
            None => self.idle(),
        }
    }

    fn seat(
        &mut self,
        Unstarted {
            identity,
            body,
            stack,
            near,
        }: Unstarted,
    ) -> SeatNumber {
        let worker = self.worker;
        let mut seats = worker.seats.lock();
        let index = seats.vacant_key();
        let number = SeatNumber::try_from(index).expect("stacks run out before seat numbers do");
        let goroutine = Goroutine::new(
            identity,
            Some(Seat {
                worker,
                number,
                state: ParkState::new(),
            }),
        );
        seats.insert(Arc::clone(&goroutine));
        drop(seats);

        let coroutine = Coroutine::new(stack.redeem(), move || {
            body.run(&|| {
                worker.count_finished();
                if let Some(parent) = &near {
                    // Relaxed: a hint for placement.
                    parent.near_children.fetch_sub(1, Relaxed);
                }
            });
        });
        if index == self.suspended.len() {
            self.suspended.push(None);
        }
        self.suspended[index] = Some(Suspended {
            coroutine,
            goroutine: Some(goroutine),
        });
        number
    }

    #[inline]
    fn take_turn(&mut self, seat: SeatNumber) {
        let slot = &mut self.suspended[seat as usize];
        let next = slot.as_mut().expect("only live goroutines are queued");
        local::refill_budget();
        Goroutine::replace_current(next.goroutine.take());
        self.worker.begin_turn(seat);
        let pause = next.coroutine.resume();
        self.worker.end_turn();
        next.goroutine = Goroutine::replace_current(None);

        if let Some(finished) = slot.take_if(|_| pause.is_none()) {
            self.worker.seats.lock().remove(seat as usize);
            finished.coroutine.into_stack().release();
        }
        self.turns_since_clock_read += 1;
        if pause == Some(Pause::Yielded) {
            // Its turn may have been long, and whoever became ready meanwhile goes first.
            self.look_around();
            local::push_ready(self.worker, seat);
        } else if self.turns_since_clock_read >= TURNS_PER_CLOCK_READ {
            self.look_around();
        }
    }

    fn look_around(&mut self) {
        self.turns_since_clock_read = 0;
        let now = local::read_clock();
        if now >= self.next_poll {
            self.poll();
        } else {
            self.worker.poller.run_timers(now);
        }
    }

    fn poll(&mut self) -> Nanos {
        self.worker.poller.fetch(&mut self.events, Block::No);
        self.dispatch()
    }

    fn dispatch(&mut self) -> Nanos {
        let now = local::read_clock();
        self.turns_since_clock_read = 0;
        self.next_poll = now + POLL_INTERVAL;
        self.worker.poller.dispatch(&self.events, now);
        now
    }

    fn idle(&mut self) {
        let since = self.may_spin.then(local::read_clock);
        if let Some(since) = since
            && self.expects_mail
            && self.spin(since + SPIN)
        {
            self.expects_mail = self.worker.inbox.is_rung();
            return;
        }
        stack::flush_cache();
        if !self.worker.inbox.fall_asleep() {
            return;
        }
        self.worker.poller.fetch(&mut self.events, Block::Yes);
        self.worker.inbox.wake_up();
        monitor::rouse();
        let now = self.dispatch();
        self.expects_mail =
            self.worker.inbox.is_rung() && since.is_some_and(|since| now < since + 2 * SPIN);
    }

    /// Returns whether work came before `until`.
    fn spin(&mut self, until: Nanos) -> bool {
        loop {
            for _ in 0..SPINS_PER_POLL {
                if self.worker.inbox.is_rung() {
                    return true;
                }
                hint::spin_loop();
            }
            let now = self.poll();
            if local::has_ready() {
                return true;
            }
            if now >= until {
                return false;
            }
        }
    }
}
