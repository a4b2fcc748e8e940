//! A made-up host name whose addresses are on loopback, each in a state of the test's choosing.

use std::net::{IpAddr, SocketAddr};
use std::process;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use gonet::net::{Addr, Dialer, Resolver};

use crate::common::{Port, refusing_port_at, stalled_listener_at};

#[derive(Clone, Copy, Debug)]
pub(crate) enum State {
    Live,
    Refusing,
    Stalled,
}

#[derive(Debug)]
pub(crate) struct Host {
    ports: Vec<Port>,
    attempts: Arc<Mutex<Vec<Addr>>>,
}

impl Host {
    /// The addresses have one port, which is free on all because no other test uses their subnet.
    pub(crate) fn new(states: &[State]) -> Self {
        static HOSTS: AtomicU8 = AtomicU8::new(0);
        let subnet = (1 + (process::id() % 250) as u8, HOSTS.fetch_add(1, SeqCst));
        let mut ports: Vec<Port> = Vec::new();
        for (state, last) in states.iter().zip(1..) {
            let number = ports.first().map_or(0, |port| port.addr.port());
            let addr = SocketAddr::from(([127, subnet.0, subnet.1, last], number));
            let port = match state {
                State::Stalled => stalled_listener_at(addr),
                State::Live | State::Refusing => refusing_port_at(addr),
            };
            if let State::Live = state {
                port.socket.listen(128).unwrap();
            }
            ports.push(port);
        }
        Self {
            ports,
            attempts: Arc::default(),
        }
    }

    /// The name and the port, to dial.
    pub(crate) fn address(&self) -> String {
        format!("many.test:{}", self.ports[0].addr.port())
    }

    pub(crate) fn addr(&self, index: usize) -> Addr {
        Addr::Tcp(self.ports[index].addr)
    }

    /// A dialer that knows the name, and whose attempts are recorded.
    pub(crate) fn dialer(&self) -> Dialer {
        let attempts = Arc::clone(&self.attempts);
        dialer_for(self.ports.iter().map(|port| port.addr.ip())).control(move |_, addr, _| {
            attempts.lock().unwrap().push(addr.clone());
            Ok(())
        })
    }

    pub(crate) fn attempts(&self) -> Vec<Addr> {
        self.attempts.lock().unwrap().clone()
    }
}

/// A dialer to which every name has the addresses `ips`.
pub(crate) fn dialer_for(ips: impl IntoIterator<Item = IpAddr>) -> Dialer {
    let ips: Vec<_> = ips.into_iter().collect();
    Dialer::new().resolver(Resolver::from_fn(move |_| Ok(ips.clone())))
}
