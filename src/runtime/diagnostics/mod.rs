//! Seeing what goroutines are doing, since a debugger shows only threads.

mod dump;
mod panic_hook;
mod sigquit;
mod stacks;
mod stats;

use std::io;

use once_cell::sync::OnceCell;

pub use dump::{Dump, dump, dump_with_stacks};
pub use sigquit::dump_on_sigquit;
pub use stats::{Stats, num_goroutine, stats};

use super::config::Settings;
use super::task::spans;

/// Every spawn calls this. The first installs the handlers that the settings ask for.
#[inline]
pub(super) fn install(settings: &Settings) -> io::Result<()> {
    static DONE: OnceCell<()> = OnceCell::new();
    let install = || {
        if settings.dump_on_sigquit {
            dump_on_sigquit()?;
        }
        panic_hook::install();
        spans::install();
        Ok(())
    };
    DONE.get_or_try_init(install).copied()
}
