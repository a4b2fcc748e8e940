//! Waiting for any of many sockets to be readable.

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use super::window::REPLY_TIMEOUT;

/// Sockets that are known by their indices. Readiness is level-triggered.
pub struct Poller {
    epoll: Epoll,
    events: [EpollEvent; 256],
}

impl Poller {
    pub fn new(sockets: impl IntoIterator<Item = impl AsFd>) -> Result<Self> {
        let poller = Self {
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            events: [EpollEvent::empty(); 256],
        };
        for (index, socket) in sockets.into_iter().enumerate() {
            poller.add(socket, index)?;
        }
        Ok(poller)
    }

    pub fn add(&self, socket: impl AsFd, index: usize) -> Result<()> {
        Ok(self
            .epoll
            .add(socket, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?)
    }

    /// The readable sockets, of which there are none after `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Vec<usize>> {
        let ready = self
            .epoll
            .wait(&mut self.events, EpollTimeout::try_from(timeout)?)?;
        Ok(self.events[..ready]
            .iter()
            .map(|event| event.data() as usize)
            .collect())
    }

    /// The readable sockets, where at least one owes a reply.
    pub fn wait_for_replies(&mut self) -> Result<Vec<usize>> {
        let ready = self.wait(REPLY_TIMEOUT)?;
        ensure!(!ready.is_empty(), "some requests are never answered");
        Ok(ready)
    }
}
