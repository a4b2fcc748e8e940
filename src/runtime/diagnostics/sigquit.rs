//! Printing the goroutines on SIGQUIT.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::{mem, ptr};

use once_cell::sync::OnceCell;

use super::dump::dump_with_stacks;
use crate::runtime::sys::{self, RawStderr};
use crate::runtime::threads::Standby;

/// The handler can do little, so it tells a thread through this.
static PIPE: OnceCell<PipeWriter> = OnceCell::new();

/// Makes SIGQUIT (`Ctrl-\`) print [`dump_with_stacks`] on standard error and end the process with
/// status 2, as it does in Go. It replaces any other handler of that signal.
///
/// `GONET_SIGQUIT=on` has the first goroutine call this.
///
/// # Errors
///
/// When the system refuses the thread or the two descriptors that it needs.
pub fn dump_on_sigquit() -> io::Result<()> {
    PIPE.get_or_try_init(|| {
        let (reader, writer) = io::pipe()?;
        Standby::spawn("gonet-sigquit".into())?.run(move || report_and_exit(reader));
        io::Result::Ok(writer)
    })?;
    // SAFETY: all zeroes is a valid `sigaction`, with an empty mask.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    action.sa_sigaction = on_sigquit as extern "C" fn(c_int) as usize;
    action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
    // SAFETY: the handler only reads a cell that is already set, and calls `write`.
    let status = unsafe { libc::sigaction(libc::SIGQUIT, &raw const action, ptr::null_mut()) };
    sys::check(status).map(drop)
}

extern "C" fn on_sigquit(_: c_int) {
    if let Some(mut pipe) = PIPE.get() {
        let _ = pipe.write(&[0]);
    }
}

fn report_and_exit(mut signals: PipeReader) -> ! {
    signals
        .read_exact(&mut [0])
        .expect("the writing end is never closed");
    let _ = RawStderr.write_all(format!("SIGQUIT: quit\n{}", dump_with_stacks()).as_bytes());
    sys::exit_now(2)
}
