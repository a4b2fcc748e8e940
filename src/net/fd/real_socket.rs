//! Takes the place of `socket.rs` without the `sim` feature, where every socket is the kernel's.

use super::simulated::SimulatedSocket;

pub(crate) use socket2::Socket;

#[inline(always)]
pub(crate) fn as_simulated(_: &Socket) -> Option<&dyn SimulatedSocket> {
    None
}
