//! What a worker does: run goroutines, look at the network now and then, and sleep when idle.

use std::hint;
use std::time::Duration;

use super::coroutine::{Coroutine, Pause};
use super::mail::{Origin, Unstarted};
use super::run_queue::Lane;
use super::seat::{ParkState, Seat, SeatNumber};
use super::spinning::{SPIN, Spinning};
use super::worker::Worker;
use super::{burst, local, monitor, placement};
use crate::runtime::Nanos;
use crate::runtime::config::Settings;
use crate::runtime::goroutine::Goroutine;
use crate::runtime::netpoll::{Block, Events};
use crate::runtime::stack;

/// A busy worker reads the clock, and runs the timers that are due, after this many turns.
const TURNS_PER_CLOCK_READ: u32 = 8;
/// It then polls the network too, if it has not for this long.
const POLL_INTERVAL: Duration = Duration::from_micros(250);
const SPINS_PER_POLL: u32 = 64;

/// What the worker keeps at each seat.
struct Place {
    record: &'static Goroutine,
    /// `None` while the seat is vacant.
    coroutine: Option<Coroutine>,
}

pub(super) struct RunLoop {
    worker: &'static Worker,
    /// By seat number.
    places: Vec<Place>,
    vacant: Vec<SeatNumber>,
    /// Whether the mail had goroutines held from a burst, when it was last collected.
    holds_burst: bool,
    events: Events,
    turns_since_clock_read: u32,
    next_poll: Nanos,
    /// Spinning helps only if whoever ends it has a core to run on meanwhile.
    may_spin: bool,
    spinning: Spinning,
}

pub(super) fn run(worker: &'static Worker, stacks: &'static stack::Pool, settings: &Settings) -> ! {
    stack::prepare_worker_thread();
    stack::enable_cache(stacks);
    let mut run_loop = RunLoop::new(worker, settings.cores >= settings.workers.max(2));
    loop {
        run_loop.step();
    }
}

impl RunLoop {
    /// Makes the calling thread that of `worker`.
    pub(super) fn new(worker: &'static Worker, may_spin: bool) -> Self {
        local::become_worker(worker);
        Self {
            worker,
            places: Vec::new(),
            vacant: Vec::new(),
            holds_burst: false,
            events: Events::new(),
            turns_since_clock_read: 0,
            next_poll: local::read_clock(),
            may_spin,
            spinning: Spinning::default(),
        }
    }

    /// Starts one new goroutine and resumes one old one, so that neither kind starves the other.
    pub(super) fn step(&mut self) {
        let worker = self.worker;
        let unstarted = worker.inbox.collect(|mail| {
            for seat in mail.woken.drain(..).filter(|seat| seat.state.deliver()) {
                local::push_ready(worker, seat.number, Lane::Express);
            }
            let unstarted = mail.pop_unstarted();
            self.holds_burst = !mail.held.is_empty();
            unstarted
        });
        if let Some((goroutine, origin)) = unstarted.flatten() {
            let has_old = local::has_ready();
            let seat = self.seat(goroutine);
            self.take_turn(seat);
            if origin == Origin::Held && self.places[seat as usize].coroutine.is_some() {
                self.place_burst();
            }
            if !has_old {
                // If it yielded, it must not resume ahead of the next new one.
                return;
            }
        }
        match local::pop_ready(worker) {
            Some(seat) => self.take_turn(seat),
            None if worker.inbox.is_rung() => {}
            None => self.idle(),
        }
    }

    fn place_burst(&mut self) {
        if std::mem::take(&mut self.holds_burst) {
            placement::place_held(self.worker);
        }
    }

    fn seat(&mut self, goroutine: Unstarted) -> SeatNumber {
        let Unstarted {
            identity,
            body,
            stack,
            tie,
        } = goroutine;
        let worker = self.worker;
        let number = self.vacant.pop().unwrap_or_else(|| self.add_seat());
        let place = &mut self.places[number as usize];
        place.record.occupy(identity);
        place.coroutine = Some(Coroutine::new(stack.redeem(), move || {
            body.run(&|| {
                worker.count_finished();
                tie.inspect(|tie| tie.child_finished());
            });
        }));
        number
    }

    #[cold]
    fn add_seat(&mut self) -> SeatNumber {
        let number = SeatNumber::try_from(self.places.len());
        let number = number.expect("stacks run out before seat numbers do");
        let record = Goroutine::vacant(Some(Seat {
            worker: self.worker,
            number,
            state: ParkState::new(),
        }));
        self.worker.seats.lock().push(record);
        self.places.push(Place {
            record,
            coroutine: None,
        });
        number
    }

    #[inline(always)]
    fn take_turn(&mut self, seat: SeatNumber) {
        let Place { record, coroutine } = &mut self.places[seat as usize];
        let live = coroutine.as_mut().expect("only live goroutines are queued");
        local::refill_budget();
        burst::begin_turn();
        Goroutine::set_current(Some(record));
        self.worker.begin_turn(seat);
        let pause = live.resume();
        self.worker.end_turn();
        Goroutine::set_current(None);

        if let Some(finished) = coroutine.take_if(|_| pause.is_none()) {
            record.vacate();
            self.vacant.push(seat);
            finished.into_stack().release();
        }
        self.turns_since_clock_read += 1;
        if pause == Some(Pause::Yielded) {
            // Its turn may have been long, and whoever became ready meanwhile goes first.
            self.look_around();
            local::push_ready(self.worker, seat, Lane::Regular);
        } else if self.turns_since_clock_read >= TURNS_PER_CLOCK_READ {
            self.look_around();
        }
    }

    fn look_around(&mut self) {
        self.turns_since_clock_read = 0;
        if burst::is_slow() {
            self.place_burst();
        }
        let now = local::recent_time();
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
            && self.spinning.is_worth_trying()
        {
            if self.spin(since + SPIN) {
                return self.spinning.found_work(self.worker.inbox.is_rung());
            }
            self.spinning.gave_up();
        }
        stack::flush_cache();
        if !self.worker.inbox.fall_asleep() {
            return;
        }
        self.worker.poller.fetch(&mut self.events, Block::Yes);
        self.worker.inbox.wake_up();
        monitor::rouse();
        let now = self.dispatch();
        if let Some(since) = since {
            let by_mail = self.worker.inbox.is_rung();
            self.spinning.woke_up(by_mail, now.since(since));
        }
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
