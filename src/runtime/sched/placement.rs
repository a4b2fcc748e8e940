//! Choosing a goroutine's worker, which must be done before it starts, since it cannot move after.
//!
//! | a goroutine | goes to | because |
//! | --- | --- | --- |
//! | from a light site that has few live goroutines here | its spawner's worker | waking another core would cost more than running it |
//! | that an accept loop spawns | each worker once, in a random order, and again | connections are independent, and may come in any pattern |
//! | that is its spawner's first from its site, unless that site computes | its spawner's worker | it is a helper, such as a connection's writer |
//! | any other | the worker after its previous sibling's | it is one of a pool or a fan-out |
//!
//! One that has to wait can still move: an idle worker steals it if its site computes, and a worker
//! with a backlog shares that. A stalled worker is passed over, and loses what waits there.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

use super::remote_queue::{Affinity, Unstarted};
use super::site::{Profile, SITES, Site};
use super::worker::{Worker, is_stealable};
use crate::runtime::primitives::{thread_local, with_inline};
use crate::runtime::task::coroutine;
use crate::runtime::task::slot::Host;
use crate::runtime::task::state::State;

/// The live goroutines that a light site may have on one worker before more of them are spread. An
/// accept loop may have none, since a connection that stays open may yet become busy.
const MAX_LIVE_LIGHT: u8 = 8;
/// How many sites a spawner remembers.
const REMEMBERED_SITES: usize = 8;
/// How far into another worker's queue a thief looks.
const STEAL_WINDOW: usize = 8;
/// The most goroutines that leave a queue at once, so that its lock is not held for long.
pub(super) const MAX_MOVED: usize = 1024;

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

/// Marks the caller as an accept loop.
#[inline]
pub(crate) fn note_accept() {
    State::update(|state| state.accepts = true);
}

/// What a spawner remembers of its children.
#[derive(Default)]
struct History {
    /// Its latest sites, each with the worker whose turn is next.
    sites: VecDeque<(Site, usize)>,
    /// The worker for the next first child of a site that does not stay near.
    next_first: Option<usize>,
}

crate::goroutine_local! {
    static HISTORY: RefCell<History> = RefCell::default();
}

/// One pass over all the workers.
#[derive(Clone, Copy, Default)]
struct Round {
    next: usize,
    left: usize,
}

thread_local! {
    /// Where this thread's connections go.
    static ROUND: Cell<Round> = const { Cell::new(Round { next: 0, left: 0 }) };
    /// Makes different spawners on this thread begin with different workers.
    static ROTATION: Cell<usize> = const { Cell::new(0) };
    /// For each site, how many of its goroutines have started on this worker and not ended.
    static LIVE: ManuallyDrop<RefCell<Vec<u32>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

#[inline]
fn with_live<R>(site: Site, f: impl FnOnce(&mut u32) -> R) -> R {
    with_inline!(LIVE, |live| {
        let mut live = live.borrow_mut();
        if live.is_empty() {
            *live = vec![0; SITES];
        }
        f(&mut live[site.index()])
    })
}

#[inline]
pub(super) fn count_start(site: Site) {
    with_live(site, |live| *live += 1);
}

#[inline]
pub(super) fn count_end(site: Site) {
    with_live(site, |live| *live -= 1);
}

#[inline]
fn is_light_here(site: Site, max_live: u8) -> bool {
    site.profile() == Profile::Light && with_live(site, |live| *live <= max_live.into())
}

/// Sends a new goroutine to a worker.
#[inline(always)]
pub(super) fn place(mut child: Unstarted, placement: Placement, workers: &'static [Worker]) {
    let home = Worker::current();
    let worker;
    (worker, child.affinity) = match (home, placement) {
        (Some(home), Placement::Near) => (home, Affinity::Pinned),
        _ if workers.len() == 1 => (&workers[0], Affinity::Pinned),
        // The poller starts it, and has chosen this worker by seeing its event.
        (Some(home), _) if !coroutine::inside_coroutine() => (home, Affinity::Movable),
        _ => choose(child.site, placement, home, workers),
    };
    let wants_thief = is_stealable(&child) && worker.is_running();
    worker.place(child);
    if wants_thief {
        wake_thief(workers);
    }
}

#[inline]
fn choose(
    site: Site,
    placement: Placement,
    home: Option<&'static Worker>,
    workers: &'static [Worker],
) -> (&'static Worker, Affinity) {
    let near = home.filter(|_| placement == Placement::Auto);
    let accepts = placement == Placement::Auto && State::read(|state| state.accepts);
    let max_live = if accepts { 0 } else { MAX_LIVE_LIGHT };
    if let Some(home) = near.filter(|_| is_light_here(site, max_live)) {
        return (home, Affinity::WhileLight { max_live });
    }
    if accepts {
        return (next_in_round(workers), Affinity::Movable);
    }
    let first_stays = near.filter(|_| site.profile() != Profile::Computes);
    let next = |history: &RefCell<History>| history.borrow_mut().next(site, first_stays, workers);
    (HISTORY.with(next), Affinity::Movable)
}

impl History {
    fn next(
        &mut self,
        site: Site,
        first_stays: Option<&'static Worker>,
        workers: &'static [Worker],
    ) -> &'static Worker {
        if let Some((_, turn)) = self.sites.iter_mut().find(|(own, _)| *own == site) {
            let worker = first_unstalled(*turn, workers);
            *turn = worker.index + 1;
            return worker;
        }
        let worker = first_stays.unwrap_or_else(|| {
            let turn = self.next_first.unwrap_or_else(|| first_turn(workers.len()));
            let worker = first_unstalled(turn, workers);
            self.next_first = Some(worker.index + 1);
            worker
        });
        self.sites.truncate(REMEMBERED_SITES - 1);
        self.sites.push_front((site, worker.index + 1));
        worker
    }
}

/// Where a spawner begins to spread: not on its own worker, and not where the last one began.
fn first_turn(workers: usize) -> usize {
    match Worker::current() {
        Some(home) => home.index + 1 + ROTATION.replace(ROTATION.get() + 1) % (workers - 1),
        None => fastrand::usize(..workers),
    }
}

/// The first worker from number `turn` on, wrapping round, that is making progress.
fn first_unstalled(turn: usize, workers: &'static [Worker]) -> &'static Worker {
    let at = |offset| &workers[(turn + offset) % workers.len()];
    let is_fit = |worker: &&Worker| worker.is_current() || !worker.is_stalled();
    (0..workers.len()).map(at).find(is_fit).unwrap_or(at(0))
}

/// Plain turns would put every second connection on one of two workers, and a client's heavy ones
/// may be just those. So each round begins at a random worker.
fn next_in_round(workers: &'static [Worker]) -> &'static Worker {
    let advance = || {
        let Round { mut next, mut left } = ROUND.get();
        if left == 0 {
            (next, left) = (fastrand::usize(..workers.len()), workers.len());
        }
        ROUND.set(Round {
            next: next + 1,
            left: left - 1,
        });
        first_unstalled(next, workers)
    };
    let has_room = |worker: &&Worker| {
        let one_fewer = |count: u32| count.checked_sub(1);
        (worker.saturation.fetch_update(Relaxed, Relaxed, one_fewer)).is_err()
    };
    let candidates = (0..workers.len()).map(|_| advance());
    { candidates }.find(has_room).unwrap_or_else(advance)
}

/// Whether a goroutine that is about to start on `home` should have been spread after all.
#[inline]
pub(super) fn is_misplaced(goroutine: &Unstarted, home: &Worker, workers: &[Worker]) -> bool {
    let Affinity::WhileLight { max_live } = goroutine.affinity else {
        return false;
    };
    let stays = is_light_here(goroutine.site, max_live);
    if stays && max_live == 0 {
        // It is a connection. If it turns out to live long, this worker has had its turn.
        ROUND.set(Round {
            next: home.index + 1,
            left: workers.len() - 1,
        });
    }
    !stays
}

/// Spreads a misplaced goroutine that `home` has taken from its queue, and its like behind it.
#[cold]
pub(super) fn spread_misplaced(first: Unstarted, home: &Worker, workers: &'static [Worker]) {
    let kind = (first.site, first.affinity);
    let rest = home.withdraw(|movable| {
        home.count_departures(1);
        drain_while(movable, |g| (g.site, g.affinity) == kind)
    });
    deal([first].into_iter().chain(rest), workers);
}

fn drain_while(
    queue: &mut VecDeque<Unstarted>,
    wanted: impl Fn(&Unstarted) -> bool,
) -> Vec<Unstarted> {
    let count = queue
        .iter()
        .take(MAX_MOVED)
        .take_while(|g| wanted(g))
        .count();
    queue.drain(..count).collect()
}

/// Spreads goroutines as connections are spread, and sends each worker its share at once.
fn deal(goroutines: impl IntoIterator<Item = Unstarted>, workers: &'static [Worker]) {
    let mut shares = Vec::from_iter(workers.iter().map(|_| Vec::new()));
    for mut goroutine in goroutines {
        goroutine.affinity = Affinity::Movable;
        shares[next_in_round(workers).index].push(goroutine);
    }
    for (worker, share) in workers.iter().zip(shares) {
        worker.place_all(share);
    }
}

fn sleeping(workers: &'static [Worker]) -> Option<&'static Worker> {
    workers.iter().find(|worker| worker.queue.is_asleep())
}

/// Wakes a sleeping worker, which will look for something to steal.
#[cold]
pub(super) fn wake_thief(workers: &'static [Worker]) {
    if let Some(thief) = sleeping(workers) {
        thief.send(|_| {});
    }
}

/// Moves to `thief`, which is idle, one goroutine that computes and waits behind a running one.
///
/// It takes none from the site `spared`. Goroutines that park as soon as they start would otherwise
/// all gather on whichever worker was idle first.
pub(super) fn steal(thief: &Worker, spared: Option<Site>, workers: &[Worker]) -> bool {
    let pick = |movable: &mut VecDeque<Unstarted>| {
        let is_wanted = |g: &Unstarted| is_stealable(g) && Some(g.site) != spared;
        let at = movable.iter().take(STEAL_WINDOW).position(is_wanted)?;
        movable.remove(at)
    };
    let (before, after) = workers.split_at(thief.index.min(workers.len()));
    let mut victims =
        (after.iter().chain(before)).filter(|victim| victim.has_stealable() && victim.is_running());
    let stolen = victims.find_map(|victim| victim.withdraw(pick));
    stolen.map(|goroutine| thief.place(goroutine)).is_some()
}

/// Gives half of the goroutines that wait to start on `home` to a sleeping worker, if there is one.
#[cold]
pub(super) fn share_backlog(home: &Worker, workers: &'static [Worker]) {
    if let Some(idle) = sleeping(workers) {
        let half = |movable: &mut VecDeque<_>| {
            let count = movable.len().div_ceil(2).min(MAX_MOVED);
            Vec::from_iter(movable.drain(..count))
        };
        idle.place_all(home.withdraw(half));
    }
}

/// Deals out the goroutines, numbered up to `last_id`, that wait to start on a stalled worker.
pub(super) fn evacuate(stalled: &Worker, last_id: u64, workers: &'static [Worker]) {
    if workers.iter().all(Worker::is_stalled) {
        return;
    }
    let overdue = |movable: &mut _| drain_while(movable, |g| g.identity.id <= last_id);
    deal(stalled.withdraw(overdue), workers);
}
