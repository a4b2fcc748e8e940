//! Choosing a goroutine's thread, which must be done before it starts, since it cannot move after.
//!
//! [`choose`] is the rule for a new goroutine. What has to wait can still move, in one way: a share
//! of the oldest unstarted work leaves a worker that is behind. An idle worker takes it, or, if the
//! worker is stalled, the monitor gives it to one that is not, or else to the pool.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::queues::Unstarted;
use super::worker::Worker;
use crate::runtime::netpoll::Poller;
use crate::runtime::own_thread;
use crate::runtime::stack::{Pool, Reservation};
use crate::runtime::task::future::{Dispatch, Unpinned};
use crate::runtime::task::goroutine::{Body, Goroutine};
use crate::runtime::task::site::{Profile, Site};
use crate::runtime::task::slot::Host;
use crate::runtime::threads::ReservedThread;

/// Which worker a goroutine starts on, and so stays on. See [`Builder::placement`].
///
/// [`Builder::placement`]: crate::runtime::Builder::placement
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// The runtime decides, from where the goroutine is spawned and from what earlier ones from
    /// there have done. Pools, fan-outs and connections are spread, and helpers stay near.
    #[default]
    Auto,
    /// The spawner's worker, however busy that is. Goroutines that mostly pass values to each other
    /// are cheapest this way. For a spawner that is not on a worker it means `Auto`.
    Near,
    /// Each worker in turn, starting with another than the spawner's. This is for goroutines that
    /// will compute at the same time, such as the stages of a pipeline.
    Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Spawner {
    /// A thread that is not a worker.
    Thread,
    /// A goroutine on a worker.
    Goroutine,
    /// A worker's poller, or one of gonet's own futures. What it spawns serves a conn or a timer
    /// that is on this worker.
    Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Choice {
    /// The spawner's worker.
    Stay,
    /// The workers in turn. The spawner's first child from this site stays, since it may be a helper,
    /// such as a conn's writer.
    TurnsFromHere,
    /// The workers in turn, starting with another than the spawner's.
    TurnsElsewhere,
}

/// The rule for a new goroutine. `has_queue` is whether others wait to start on the spawner's worker.
#[inline]
fn choose(placement: Placement, spawner: Spawner, profile: Profile, has_queue: bool) -> Choice {
    match (spawner, placement) {
        (Spawner::Thread, _) | (_, Placement::Spread) => return Choice::TurnsElsewhere,
        (_, Placement::Near) => return Choice::Stay,
        (_, Placement::Auto) => {}
    }
    let is_heavy = matches!(profile, Profile::Heavy | Profile::HeavyAtOnce);
    if spawner == Spawner::Event && !(is_heavy && has_queue) {
        return Choice::Stay;
    }
    // Waking another core would cost more than running a light one. But a burst of those that wait
    // may yet turn out to be conns that stay open.
    match profile {
        Profile::Brief => Choice::Stay,
        Profile::Light if !has_queue => Choice::Stay,
        Profile::Light | Profile::Unknown => Choice::TurnsFromHere,
        Profile::Heavy | Profile::HeavyAtOnce => Choice::TurnsElsewhere,
    }
}

/// The worker that has turn number `turn`. Each has one turn in every round.
///
/// Plain turns would put every second conn on one of two workers, and a client's heavy conns may be
/// just those. So each round after the first begins at a pseudorandom worker.
fn worker_with_turn(turn: usize, workers: usize) -> usize {
    let first = match turn / workers {
        0 => 0,
        round => fastrand::Rng::with_seed(round as u64).usize(..workers),
    };
    (first + turn % workers) % workers
}

/// The next turn for what is placed on behalf of no goroutine, and so with no history.
fn next_shared_turn(workers: &[Worker]) -> usize {
    // `Relaxed`: the numbers only have to differ.
    static TURNS: AtomicUsize = AtomicUsize::new(0);
    worker_with_turn(TURNS.fetch_add(1, Relaxed), workers.len())
}

/// What a spawner remembers of its children.
#[derive(Default)]
struct History {
    /// For each of its sites, the worker of the first child and the number of the latest turn.
    sites: BTreeMap<Site, (usize, usize)>,
    /// The worker of the first child of the latest site whose turns began elsewhere.
    latest_elsewhere: Option<usize>,
}

impl History {
    /// `home` is the spawner's worker, or any if it has none.
    fn next_turn(&mut self, site: Site, choice: Choice, home: usize, workers: usize) -> usize {
        if let Some((first, turn)) = self.sites.get_mut(&site) {
            *turn = turn.wrapping_add(1);
            return (*first + worker_with_turn(*turn, workers)) % workers;
        }
        let mut first = home;
        if choice == Choice::TurnsElsewhere {
            // Such sites begin on different workers, and on the spawner's own last of all.
            first = (self.latest_elsewhere.unwrap_or(home) + 1) % workers;
            self.latest_elsewhere = Some(first);
        }
        self.sites.insert(site, (first, 0));
        first
    }
}

crate::goroutine_local! {
    static HISTORY: RefCell<History> = RefCell::default();
}

/// Sends a new goroutine, or the first poll of an unpinned future, to a worker.
#[inline(always)]
pub(super) fn place(child: Unstarted, placement: Placement, workers: &'static [Worker]) {
    let home = Worker::current();
    let spawner = match home {
        None => Spawner::Thread,
        Some(_) if Goroutine::current_site().is_some() => Spawner::Goroutine,
        Some(_) => Spawner::Event,
    };
    let has_queue = home.is_some_and(|home| home.unstarted() > 0);
    let home = home.map_or_else(|| fastrand::usize(..workers.len()), |home| home.index);
    let turn = match child.identity.site {
        _ if workers.len() == 1 => 0,
        None => next_shared_turn(workers),
        Some(site) => match choose(placement, spawner, site.profile(), has_queue) {
            Choice::Stay => home,
            _ if spawner == Spawner::Event => next_shared_turn(workers),
            choice => HISTORY.with(|history| {
                let mut history = history.borrow_mut();
                history.next_turn(site, choice, home, workers.len())
            }),
        },
    };
    let Some(worker) = send_from(turn, child, workers) else {
        return;
    };
    // An event's first child is next to run, since the event is all but over.
    let must_wait = worker.is_running() && (spawner != Spawner::Event || has_queue);
    if worker.has_offer() && must_wait {
        wake_thief(workers);
    }
}

/// All the workers, from number `first` on and wrapping round.
#[inline]
pub(super) fn in_order_from(first: usize, workers: &[Worker]) -> impl Iterator<Item = &Worker> {
    workers[first..].iter().chain(&workers[..first])
}

/// Sends work to the first worker from number `turn` on that is not stalled, and returns that worker.
/// If all are, the work goes to the pool if it can, and otherwise waits.
#[inline(always)]
fn send_from(turn: usize, unstarted: Unstarted, workers: &[Worker]) -> Option<&Worker> {
    let can_take_it = |worker: &&Worker| worker.is_current() || !worker.is_stalled();
    let (worker, unstarted) = match in_order_from(turn, workers).find(can_take_it) {
        Some(worker) => (worker, unstarted),
        None => (&workers[turn], offer_to_pool(unstarted)?),
    };
    worker.place([unstarted]);
    Some(worker)
}

/// A thread of the pool for work that has yet to start, unless it must stay with the workers.
#[cold]
pub(super) fn thread_for(body: &Body, pinned: bool, stack: &Reservation) -> Option<ReservedThread> {
    // A user's future would keep the thread for as long as it is pending.
    let must_stay = pinned || matches!(body, Body::Future(_));
    // Timers and sockets must work there as they do on a worker.
    if must_stay || Poller::shared().is_err() {
        return None;
    }
    ReservedThread::new(stack.size())
}

/// Starts work on a thread of the pool. Gives it back if there is no thread for it.
#[cold]
pub(super) fn offer_to_pool(unstarted: Unstarted) -> Option<Unstarted> {
    let Some(thread) = thread_for(&unstarted.body, unstarted.is_pinned, &unstarted.stack) else {
        return Some(unstarted);
    };
    unstarted.stack.cancel();
    own_thread::spawn_pooled(thread, unstarted.identity, unstarted.body);
    None
}

/// Wakes a sleeping worker, which will look for something to steal.
#[cold]
pub(super) fn wake_thief(workers: &[Worker]) {
    if let Some(thief) = workers.iter().find(|worker| worker.queue.is_asleep()) {
        thief.send(|_| {});
    }
}

/// Moves to `thief`, which is idle, half of what another worker has on offer.
pub(super) fn steal(thief: &Worker, workers: &[Worker]) -> bool {
    for victim in in_order_from(thief.index, workers) {
        // A worker that is between two slices is about to start its first.
        if victim.has_offer() && (victim.is_running() || victim.movable() > 1) {
            let stolen = victim.with_work(|work| work.take_share(2));
            if !stolen.is_empty() {
                thief.place(stolen);
                return true;
            }
        }
    }
    false
}

/// Deals out what waits to start on a stalled worker.
pub(super) fn evacuate(stalled: &Worker, keeps_goroutines: bool, workers: &[Worker]) {
    let leaving = stalled.with_work(|work| match keeps_goroutines {
        true => work.polls.drain(..).collect(),
        false => work.take_share(1),
    });
    for unstarted in leaving {
        send_from(next_shared_turn(workers), unstarted, workers);
    }
}

/// Keeps the polls of an unpinned future on one worker, whose poller then keeps its sockets, for as
/// long as that worker can take them.
pub(crate) struct HomeWorker {
    workers: &'static [Worker],
    stacks: &'static Pool,
    /// The latest worker to poll it. It is a hint, and so `Relaxed`.
    index: AtomicUsize,
}

impl HomeWorker {
    pub(crate) fn new(workers: &'static [Worker], stacks: &'static Pool) -> Self {
        Self {
            workers,
            stacks,
            index: AtomicUsize::new(fastrand::usize(..workers.len())),
        }
    }
}

impl Dispatch for HomeWorker {
    fn queue(&self, future: &Arc<Unpinned>) {
        let poll = Unstarted {
            identity: future.identity.clone(),
            body: Body::Poll(Arc::clone(future)),
            stack: self.stacks.reserve(),
            is_pinned: false,
        };
        let home = &self.workers[self.index.load(Relaxed)];
        if home.is_current() {
            // A worker that is notified takes it for another thread's work, and spins for more.
            home.with_work(|work| {
                work.push(poll);
                home.announce_polls(work);
            });
        } else {
            send_from(home.index, poll, self.workers);
        }
    }

    fn begin_poll(&self) {
        if let Some(worker) = Worker::current() {
            self.index.store(worker.index, Relaxed);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::Choice::{Stay, TurnsElsewhere, TurnsFromHere};
    use super::Profile::{Brief, Heavy, HeavyAtOnce, Light, Unknown};
    use super::*;

    /// The choice for each profile, from the lightest to the heaviest.
    fn choices(placement: Placement, spawner: Spawner, has_queue: bool) -> [Choice; 5] {
        [Brief, Light, Unknown, Heavy, HeavyAtOnce]
            .map(|profile| choose(placement, spawner, profile, has_queue))
    }

    #[test]
    fn a_goroutine_keeps_its_light_children_and_sends_heavy_ones_away() {
        assert_eq!(
            choices(Placement::Auto, Spawner::Goroutine, false),
            [Stay, Stay, TurnsFromHere, TurnsElsewhere, TurnsElsewhere]
        );
    }

    #[test]
    fn a_burst_stays_only_if_its_goroutines_end_at_once() {
        assert_eq!(
            choices(Placement::Auto, Spawner::Goroutine, true)[..2],
            [Stay, TurnsFromHere]
        );
    }

    #[test]
    fn a_handler_stays_with_its_conn_unless_it_is_heavy_and_would_queue() {
        assert_eq!(choices(Placement::Auto, Spawner::Event, false), [Stay; 5]);
        assert_eq!(
            choices(Placement::Auto, Spawner::Event, true),
            [Stay, Stay, Stay, TurnsElsewhere, TurnsElsewhere]
        );
    }

    #[test]
    fn a_placement_overrides_the_profile_but_a_thread_has_no_worker_to_stay_on() {
        for has_queue in [false, true] {
            for spawner in [Spawner::Goroutine, Spawner::Event] {
                assert_eq!(choices(Placement::Near, spawner, has_queue), [Stay; 5]);
                let spread = choices(Placement::Spread, spawner, has_queue);
                assert_eq!(spread, [TurnsElsewhere; 5]);
            }
            for placement in [Placement::Auto, Placement::Near, Placement::Spread] {
                let from_thread = choices(placement, Spawner::Thread, has_queue);
                assert_eq!(from_thread, [TurnsElsewhere; 5]);
            }
        }
    }

    /// The workers, of four, that a spawner on worker 2 gives children from `sites`.
    fn turns(sites: impl IntoIterator<Item = u16>, choice: Choice) -> Vec<usize> {
        let mut history = History::default();
        let next = |site| history.next_turn(Site(site), choice, 2, 4);
        sites.into_iter().map(next).collect()
    }

    fn sorted(workers: &[usize]) -> Vec<usize> {
        let mut workers = workers.to_vec();
        workers.sort_unstable();
        workers
    }

    #[test]
    fn no_worker_has_a_second_child_of_a_site_before_each_has_one() {
        for choice in [TurnsFromHere, TurnsElsewhere] {
            let workers = turns([7; 40], choice);
            assert_eq!(workers[0] == 2, choice == TurnsFromHere);
            assert!(workers.chunks(4).all(|round| sorted(round) == [0, 1, 2, 3]));
        }
    }

    #[test]
    fn helpers_from_different_sites_stay_and_do_not_steer_a_pool() {
        assert_eq!(turns(0..6, TurnsFromHere), [2; 6]);
        assert_eq!(
            turns([7, 1, 7, 2, 7, 3, 7], TurnsFromHere),
            [2, 2, 3, 2, 0, 2, 1]
        );
    }

    #[test]
    fn stages_from_different_sites_and_their_spawner_get_a_worker_each() {
        assert_eq!(turns(0..4, TurnsElsewhere), [3, 0, 1, 2]);
    }

    #[test]
    fn every_second_conn_does_not_land_on_the_same_worker() {
        for period in [2, 4, 8] {
            let turns = (0..100).map(|conn| worker_with_turn(conn * period, 2));
            assert!((30..70).contains(&turns.sum::<usize>()));
        }
    }

    #[test]
    fn a_loop_over_many_sites_takes_turns_at_each() {
        let workers = turns((0..20).chain(0..20), TurnsFromHere);
        assert_eq!(workers, [[2; 20], [3; 20]].concat());
    }
}
