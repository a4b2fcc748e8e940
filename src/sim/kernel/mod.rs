//! The simulated kernel: what a socket's system calls reach inside a simulation.
//!
//! It never blocks. A call that cannot go on fails with `EAGAIN`, and the socket raises an edge when
//! it is worth another try, so all the waiting is done by the code that waits on real sockets.
//!
//! This file has the kernel's tables and its queue of events. `socket` has the system calls, `ports`
//! binding, `tcp` and `udp` the protocols, and `topology` the hosts and the links between them.

mod ports;
mod socket;
mod tcp;
pub(super) mod topology;
mod udp;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;

use slab::Slab;

use self::ports::Ports;
use self::socket::{SocketId, SocketState};
use self::tcp::{Connection, EndId};
use self::topology::{HostId, Topology};
use super::scheduler;
use crate::runtime::netpoll::{Edges, Mode};
use crate::runtime::primitives::with_inline;
use crate::runtime::{Nanos, sim};

pub(crate) use socket::Socket;

enum Event {
    /// The first segment that this end has sent may have arrived.
    Segment(EndId),
    /// This end gives up on its peer, or sends it a keep-alive probe.
    TcpTimer(EndId),
    Datagram(udp::Packet),
}

/// When an event is due, and a number that keeps events of the same time in order.
type EventKey = (Nanos, u64);

pub(crate) struct Kernel {
    random: fastrand::Rng,
    pub(super) topology: Topology,
    sockets: Slab<SocketState>,
    ports: Ports,
    connections: Slab<Connection>,
    events: BTreeMap<EventKey, Event>,
    scheduled: u64,
    /// The ends whose first segment arrives before the call in progress returns.
    arriving: VecDeque<EndId>,
    /// The buffer of a segment that has arrived, for the next one to be sent.
    spare_buffer: Vec<u8>,
    /// The edges to raise when the call returns, each with the host of its socket.
    edges: VecDeque<(Edges, Mode, HostId)>,
}

thread_local! {
    static KERNEL: RefCell<Option<Kernel>> = const { RefCell::new(None) };
}

/// Makes a call on the kernel of the caller's simulation, and then wakes whom that has concerned.
#[track_caller]
pub(super) fn with<R>(call: impl FnOnce(&mut Kernel) -> R) -> R {
    let called = with_inline!(KERNEL, |kernel| {
        let mut kernel = kernel.borrow_mut();
        let kernel = kernel.as_mut()?;
        let result = call(kernel);
        while let Some(end) = kernel.arriving.pop_front() {
            kernel.deliver_segments(end);
        }
        Some((result, kernel.edges.pop_front()))
    });
    let (result, mut next) =
        called.expect("this call must be made inside a simulation, such as that of sim::run");
    // A waker may call the kernel again, or start a goroutine, which belongs on the socket's host.
    while let Some((edges, mode, host)) = next {
        let _caller = sim::enter_host(scheduler::boot_of(host));
        edges.raise(mode);
        next = with_inline!(KERNEL, |kernel| kernel
            .borrow_mut()
            .as_mut()?
            .edges
            .pop_front());
    }
    result
}

fn errno<T>(number: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(number))
}

impl Kernel {
    fn schedule(&mut self, when: Nanos, event: Event) -> EventKey {
        self.scheduled += 1;
        let key = (when, self.scheduled);
        self.events.insert(key, event);
        key
    }

    fn raise(&mut self, socket: SocketId, mode: Mode) {
        let SocketState { edges, host, .. } = self.sockets[socket];
        self.edges.extend(edges.map(|edges| (edges, mode, host)));
    }

    /// True with the given probability. A fault that is switched off draws no number.
    fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.random.f64() < probability
    }

    /// Cuts the power of `host`. Only what it has put on the wire already still arrives.
    pub(super) fn crash(&mut self, host: HostId) {
        self.topology.shut_down(host);
        self.lose_sockets(host);
        self.lose_connections(host);
        self.lose_unsent_datagrams(host);
    }

    pub(super) fn next_event(&self) -> Option<Nanos> {
        let (&(when, _), _) = self.events.first_key_value()?;
        Some(when)
    }

    pub(super) fn has_packets_in_flight(&self) -> bool {
        let is_packet = |event: &Event| !matches!(event, Event::TcpTimer(_));
        self.events.values().any(is_packet)
    }

    /// Carries out the events that are due.
    pub(super) fn run_events(&mut self) {
        let now = Nanos::now();
        while let Some(event) = self.events.first_entry().filter(|e| e.key().0 <= now) {
            match event.remove() {
                Event::Segment(end) => self.deliver_segments(end),
                Event::TcpTimer(end) => self.tcp_timer_fired(end),
                Event::Datagram(packet) => self.deliver_packet(packet),
            }
        }
    }
}

/// Gives this thread a kernel, until the result is dropped.
pub(super) fn start(seed: u64) -> impl Sized {
    KERNEL.set(Some(Kernel {
        random: fastrand::Rng::with_seed(seed),
        topology: Topology::new(),
        sockets: Slab::new(),
        ports: Ports::default(),
        connections: Slab::new(),
        events: BTreeMap::new(),
        scheduled: 0,
        arriving: VecDeque::new(),
        spare_buffer: Vec::new(),
        edges: VecDeque::new(),
    }));
    scopeguard::guard((), |()| KERNEL.set(None))
}
