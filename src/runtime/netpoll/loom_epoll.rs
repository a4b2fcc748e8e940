//! Stands in for `epoll.rs` under loom, on the kernel of [`loom_kernel`](super::loom_kernel).

use std::os::fd::{AsRawFd, BorrowedFd};
use std::{io, mem};

use super::loom_kernel::{DISTANT, Instance, State, Watch, advance_to, with_state};
use super::poll_cache::Token;
use super::poll_desc::{Interest, Readiness};
use crate::runtime::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Block {
    No,
    Yes,
}

pub(crate) struct Events(Vec<(Token, Readiness)>);

impl Events {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn is_full(&self) -> bool {
        false
    }

    pub(super) fn has_wake(&self) -> bool {
        unreachable!("only the monitor asks, and no model has one")
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Token, Readiness)> {
        self.0.iter().copied()
    }
}

/// The number of an instance.
#[derive(Debug)]
pub(super) struct Epoll(usize);

impl Epoll {
    pub(super) fn new() -> io::Result<(Self, WakeTimer)> {
        with_state(|state| {
            let number = state.epolls.len();
            state.epolls.push(Instance::default());
            Ok((Self(number), WakeTimer(Self(number))))
        })
    }

    fn change(&self, change: impl FnOnce(&mut Instance)) {
        with_state(|state| {
            change(&mut state.epolls[self.0]);
            state.epolls[self.0].rouse();
        });
    }

    pub(super) fn watch(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        let fd = fd.as_raw_fd();
        self.change(|epoll| {
            let known = epoll.watches.extract_if(.., |watch| watch.fd == fd).next();
            assert_eq!(known.map_or(Interest::NONE, |watch| watch.interest), old);
            epoll
                .watches
                .extend((new != Interest::NONE).then_some(Watch {
                    fd,
                    token: token.to_bits(),
                    interest: new,
                    queued: true,
                }));
        });
        Ok(())
    }

    pub(super) fn wait(&self, events: &mut Events, block: Block) {
        loop {
            let (mut ended, mut due) = (block == Block::No, None);
            with_state(|state| {
                events.0 = self.fetch(state);
                let epoll = &mut state.epolls[self.0];
                ended |= mem::take(&mut epoll.woken) || !events.0.is_empty();
                due = epoll.timer.take_if(|due| !ended && *due < DISTANT);
                if !ended && due.is_none() {
                    epoll.sleeper = Some(loom::thread::current());
                }
            });
            if let Some(due) = due {
                advance_to(due);
            } else if !ended {
                loom::thread::park();
                continue;
            }
            return;
        }
    }

    fn fetch(&self, state: &mut State) -> Vec<(Token, Readiness)> {
        let mut watches = mem::take(&mut state.epolls[self.0].watches);
        let queued = watches.iter_mut().filter_map(|watch| {
            mem::take(&mut watch.queued).then_some(())?;
            let readiness = state.readiness(watch.fd, watch.interest)?;
            Some((Token::from_bits(watch.token), readiness))
        });
        let fetched = queued.collect();
        state.epolls[self.0].watches = watches;
        fetched
    }

    pub(super) fn has_events(&self) -> bool {
        unreachable!("only the monitor asks, and no model has one")
    }

    pub(super) fn wake(&self) {
        self.change(|epoll| epoll.woken = true);
    }
}

pub(super) struct WakeTimer(Epoll);

impl WakeTimer {
    pub(super) fn set(&mut self, when: Nanos) {
        self.0.change(|epoll| epoll.timer = Some(when));
    }
}
