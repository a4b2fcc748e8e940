//! Takes the place of `enabled.rs` without the `sim` feature. All of it compiles to nothing.

use super::{Boot, RealClock, Simulation};
use crate::runtime::Nanos;

#[inline(always)]
pub(crate) fn current() -> Option<&'static dyn Simulation> {
    None
}

#[inline(always)]
pub(crate) fn now() -> Option<Nanos> {
    None
}

#[inline(always)]
pub(super) fn real_clock() -> Option<RealClock> {
    None
}

#[inline(always)]
pub(crate) fn host() -> Option<Boot> {
    None
}

pub(crate) fn enter_host(_: Boot) -> impl Sized {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin;

impl Origin {
    pub(crate) const ANYWHERE: Self = Self;

    #[inline(always)]
    pub(crate) fn here() -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn check(self, _object: &str) {}
}

pub(crate) struct Descriptor;

impl Descriptor {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn total() -> usize {
        0
    }
}
