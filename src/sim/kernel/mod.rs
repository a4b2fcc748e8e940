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
use std::{io, mem};

use slab::Slab;

use self::ports::Ports;
use self::socket::{Entry, SocketId};
use self::tcp::{Connection, EndId};
use self::topology::Topology;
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

pub(super) struct Kernel {
    random: fastrand::Rng,
    pub(super) topology: Topology,
    sockets: Slab<Entry>,
    ports: Ports,
    connections: Slab<Connection>,
    events: BTreeMap<EventKey, Event>,
    scheduled: u64,
    /// The ends whose first segment arrives before the call in progress returns.
    arriving: VecDeque<EndId>,
    /// The edges to raise when it does, each with the host of its socket.
    edges: VecDeque<(Edges, Mode, usize)>,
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
        let _caller = sim::enter_host(host);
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
        let Entry { edges, host, .. } = self.sockets[socket];
        self.edges.extend(edges.map(|edges| (edges, mode, host)));
    }

    /// True with the given probability. A fault that is switched off draws no number.
    fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.random.f64() < probability
    }

    fn run_events(&mut self) {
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

/// This thread's kernel, which lasts as long as this does.
pub(super) struct Running(());

impl sim::Network for Running {
    fn start(seed: u64) -> Self {
        KERNEL.set(Some(Kernel {
            random: fastrand::Rng::with_seed(seed),
            topology: Topology::new(),
            sockets: Slab::new(),
            ports: Ports::default(),
            connections: Slab::new(),
            events: BTreeMap::new(),
            scheduled: 0,
            arriving: VecDeque::new(),
            edges: VecDeque::new(),
        }));
        Self(())
    }

    fn next_event(&self) -> Option<Nanos> {
        with(|kernel| Some(kernel.events.first_key_value()?.0.0))
    }

    fn has_packets_in_flight(&self) -> bool {
        with(|kernel| (kernel.events.values()).any(|event| !matches!(event, Event::TcpTimer(_))))
    }

    fn run_events(&self) {
        with(Kernel::run_events);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        KERNEL.with_borrow_mut(mem::take);
    }
}
