//! Mapping stacks, with a guard page below each, and unmapping them.
//!
//! ```text
//! low   | guard | stack 0 | guard | stack 1 | ... | guard | stack n |   high
//! ```
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::{fs, io, mem, ptr};

use corosensei::stack::StackPointer;
use corosensei::stack::valgrind::ValgrindStackRegistration;
use once_cell::sync::OnceCell;
use rustix::process::{Resource, getrlimit};

use super::Guard;
use crate::runtime::sys;

/// Linux 6.13 and later: makes pages fault without splitting their mapping.
const MADV_GUARD_INSTALL: c_int = 102;
const SLAB_BYTES: usize = 16 << 20;
const MAX_STACKS_IN_SLAB: usize = 64;
/// Mappings that `mprotect` guards leave to the rest of the process, whose allocator needs some.
const SPARE_MAPPINGS: usize = 1536;
/// The address space that glibc may take for a new thread's heap.
const THREAD_HEAP: usize = 64 << 20;
/// Address space that stacks leave to the rest of the process under `ulimit -v`, since a failed
/// allocation aborts. glibc needs this much to align a thread's heap.
const SPARE_ADDRESS_SPACE: usize = 2 * THREAD_HEAP;
/// What is left to it after a thread that a call cannot do without.
const LAST_ADDRESS_SPACE: usize = 8 << 20;
/// A stack that has been used this deep loses its pages before another goroutine gets it. It is
/// more than ordinary work needs, such as an HTTP handler that calls another server.
const DEEP: usize = 32 << 10;
/// The page faults that make an epoch.
const FAULTS_PER_EPOCH: u64 = 256;

/// Grows while the process takes page faults, as it must for a stack to have grown. A hint, so
/// `Relaxed`.
static FAULT_EPOCH: AtomicU64 = AtomicU64::new(0);

/// The monitor calls this on each tick.
pub(crate) fn note_page_faults() {
    let epoch = sys::minor_faults() / FAULTS_PER_EPOCH;
    if FAULT_EPOCH.load(Relaxed) != epoch {
        FAULT_EPOCH.store(epoch, Relaxed);
    }
}

static PAGE: LazyLock<usize> = LazyLock::new(sys::page_size);
static MAPPED_STACKS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
enum GuardMethod {
    Advice,
    /// Costs two mappings a stack, so there can be only so many.
    Mprotect {
        max_stacks: usize,
    },
}

impl GuardMethod {
    fn get() -> io::Result<Self> {
        static METHOD: OnceCell<GuardMethod> = OnceCell::new();
        METHOD.get_or_try_init(Self::probe).copied()
    }

    /// An emulator may accept advice that it ignores, so the guard must be seen to fault.
    fn probe() -> io::Result<Self> {
        let page = Mapping::new(*PAGE)?;
        let faults = || {
            // SAFETY: `uname` fills less than a page, and nothing else uses this one.
            let written = sys::check(unsafe { libc::uname(page.at(0).cast()) });
            written.is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT))
        };
        if page.advise_guard(0).is_ok() && faults() {
            return Ok(Self::Advice);
        }
        let max_mappings = fs::read_to_string("/proc/sys/vm/max_map_count")
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .unwrap_or(usize::MAX);
        Ok(Self::Mprotect {
            max_stacks: max_mappings.saturating_sub(SPARE_MAPPINGS) / 2,
        })
    }

    /// Fails if so many more stacks would leave the process too few mappings.
    fn check_mappings(self, stacks: usize) -> io::Result<()> {
        if let Self::Mprotect { max_stacks } = self
            && Stack::mapped_count() + stacks > max_stacks
        {
            let why = "before Linux 6.13 each stack takes two mappings, and few are left";
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, why));
        }
        Ok(())
    }
}

/// What `ulimit -v` still allows. A trial mapping would tell too, but would make another thread's
/// allocation fail while it lasted.
fn address_space_left() -> Option<usize> {
    let limit = usize::try_from(getrlimit(Resource::As).current?).ok()?;
    let sizes = fs::read_to_string("/proc/self/statm").ok()?;
    let pages: usize = sizes.split(' ').next()?.parse().ok()?;
    Some(limit.saturating_sub(pages * *PAGE))
}

/// Fails if the process has less address space left than `needed` makes of that amount.
fn check_address_space(needed: impl FnOnce(usize) -> usize) -> io::Result<()> {
    match address_space_left() {
        Some(left) if left < needed(left) => Err(io::Error::from_raw_os_error(libc::ENOMEM)),
        _ => Ok(()),
    }
}

/// How much a new thread is needed.
#[derive(Clone, Copy)]
pub(crate) enum ThreadNeed {
    /// It may take all but the last of the address space, without which std aborts.
    Urgent,
    /// Its work can wait, so a pool of this many threads must not take what stacks leave to the
    /// allocator.
    Spare { threads: usize },
}

/// Fails if the process has too little room for one more thread.
pub(crate) fn check_room_for_thread(stack_size: usize, need: ThreadNeed) -> io::Result<()> {
    let mut least = 0;
    if let ThreadNeed::Spare { threads } = need {
        // Each thread has a signal stack besides its own.
        GuardMethod::get()?.check_mappings(2 * threads)?;
        least = 2 * SPARE_ADDRESS_SPACE;
    }
    let needed = |left| {
        // glibc gives the thread a heap whenever one fits.
        let heap = if left < THREAD_HEAP { 0 } else { THREAD_HEAP };
        least.max(stack_size.saturating_add(heap + LAST_ADDRESS_SPACE))
    };
    check_address_space(needed)
        .map_err(|error| sys::explain("cannot start a thread (see ulimit -v)", &error))
}

/// Anonymous memory, unmapped on drop.
#[derive(Debug)]
struct Mapping {
    start: usize,
    len: usize,
}

impl Mapping {
    fn new(len: usize) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: a new mapping at an address that the kernel chooses disturbs no other.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the range is the new mapping. Kernels without huge pages refuse, which is as good.
        unsafe { libc::madvise(start, len, libc::MADV_NOHUGEPAGE) };
        Ok(Self {
            start: start.expose_provenance(),
            len,
        })
    }

    fn at(&self, offset: usize) -> *mut c_void {
        assert!(offset < self.len);
        ptr::with_exposed_provenance_mut(self.start + offset)
    }

    /// Makes a page fault when touched. Called only before any stack is carved from the mapping.
    fn advise_guard(&self, offset: usize) -> io::Result<()> {
        // SAFETY: the page is inside this mapping and not yet in use.
        sys::check(unsafe { libc::madvise(self.at(offset), *PAGE, MADV_GUARD_INSTALL) }).map(drop)
    }

    /// Like [`advise_guard`](Self::advise_guard), by splitting the mapping.
    fn protect(&self, offset: usize) -> io::Result<()> {
        // SAFETY: the page is inside this mapping and not yet in use.
        sys::check(unsafe { libc::mprotect(self.at(offset), *PAGE, libc::PROT_NONE) }).map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every `Stack` keeps its mapping alive, so nothing points into it any more.
        unsafe { libc::munmap(self.at(0), self.len) };
    }
}

#[derive(Debug)]
struct Slab {
    mapping: Mapping,
    /// The bytes of one stack and its guard.
    stride: usize,
}

/// Sole use of one guarded stack. The slab is unmapped with the last of its stacks.
#[derive(Debug)]
pub(super) struct Stack {
    slab: Arc<Slab>,
    /// The address of the guard page.
    limit: usize,
    /// The fault epoch in which it was last known not to be deep.
    shallow_in: u64,
    /// Valgrind would otherwise take a switch to a nearby stack for a very large frame.
    _valgrind: ValgrindStackRegistration,
}

impl Stack {
    /// Maps a slab of stacks with at least `size` usable bytes each.
    pub(super) fn map_slab(size: usize) -> io::Result<Vec<Self>> {
        Self::try_map_slab(size).map_err(|error| {
            let what = format!(
                "no room for a stack of {size} bytes beside {} others \
                 (see the sysctl vm.max_map_count, ulimit -v and GONET_STACK_SIZE)",
                Self::mapped_count(),
            );
            sys::explain(&what, &error)
        })
    }

    fn try_map_slab(size: usize) -> io::Result<Vec<Self>> {
        let stride = size
            .max(*PAGE)
            .checked_next_multiple_of(*PAGE)
            .and_then(|size| size.checked_add(*PAGE))
            .ok_or(io::ErrorKind::OutOfMemory)?;
        let count = (SLAB_BYTES / stride).clamp(1, MAX_STACKS_IN_SLAB);
        let method = GuardMethod::get()?;
        method.check_mappings(count)?;
        if Self::mapped_count() > 0 {
            check_address_space(|_| (stride * count).saturating_add(SPARE_ADDRESS_SPACE))?;
        }
        let mapping = Mapping::new(stride * count)?;
        if matches!(method, GuardMethod::Mprotect { .. }) {
            // Linux can join the parts of a mapping again only if it had a page before the split.
            // SAFETY: the byte is the last of a new mapping.
            unsafe { mapping.at(mapping.len - 1).cast::<u8>().write_volatile(0) };
        }
        let offsets = (0..count).map(|index| index * stride);
        for offset in offsets.clone() {
            // The advice is refused for locked memory, which `mlockall` may have begun since the probe.
            if !(matches!(method, GuardMethod::Advice) && mapping.advise_guard(offset).is_ok()) {
                mapping.protect(offset)?;
            }
        }
        let start = mapping.start;
        let slab = Arc::new(Slab { mapping, stride });
        MAPPED_STACKS.fetch_add(count, SeqCst);
        Ok(offsets
            .map(|offset| Self {
                slab: Arc::clone(&slab),
                limit: start + offset,
                shallow_in: FAULT_EPOCH.load(Relaxed),
                _valgrind: ValgrindStackRegistration::new(slab.mapping.at(offset).cast(), stride),
            })
            .collect())
    }

    pub(super) fn mapped_count() -> usize {
        MAPPED_STACKS.load(SeqCst)
    }

    pub(super) fn guard(&self) -> Range<usize> {
        self.limit..self.limit + *PAGE
    }

    /// Identifies the slab, and orders slabs by address.
    pub(super) fn slab_address(&self) -> usize {
        self.slab.mapping.start
    }

    pub(super) fn stacks_in_slab(&self) -> usize {
        self.slab.mapping.len / self.slab.stride
    }

    /// Gives the stack's pages back to the system, but for the top `kept` bytes. The guard stays.
    pub(super) fn discard_pages(&mut self, kept: usize) {
        let usable = ptr::with_exposed_provenance_mut(self.guard().end);
        let len = (self.slab.stride - *PAGE).saturating_sub(kept);
        // SAFETY: the range is this stack's own, and nothing runs on it: a coroutine owns its stack.
        unsafe { libc::madvise(usable, len, libc::MADV_DONTNEED) };
    }

    /// Keeps the next goroutine from inheriting the pages of one that went deep.
    ///
    /// Asking the kernel costs several spawns, so without a reason to suspect this stack it is done
    /// at most once in each fault epoch.
    #[inline]
    pub(super) fn discard_pages_if_deep(&mut self, is_suspect: bool) {
        let epoch = FAULT_EPOCH.load(Relaxed);
        let is_due = mem::replace(&mut self.shallow_in, epoch) != epoch;
        if (is_due || is_suspect) && self.is_deep() {
            self.discard_pages(*PAGE);
        }
    }

    /// Rust touches every page of a large frame, so one page tells.
    #[cold]
    fn is_deep(&self) -> bool {
        let depth = DEEP.next_multiple_of(*PAGE) + *PAGE;
        let page = ptr::with_exposed_provenance_mut(self.limit + self.slab.stride - depth);
        let mut resident = 0;
        // SAFETY: the call writes one byte for the one page, and changes nothing else.
        unsafe { libc::mincore(page, *PAGE, &raw mut resident) };
        resident & 1 != 0
    }
}

/// Takes away the guard of a leaked stack, so that its mappings join those of its neighbours and it
/// no longer counts against the limit on stacks.
///
/// # Safety
///
/// `guard` is that of a stack which is never freed, and on which nothing runs again.
pub(crate) unsafe fn retire(guard: Guard) {
    MAPPED_STACKS.fetch_sub(1, SeqCst);
    let page = ptr::with_exposed_provenance_mut(guard.start);
    // SAFETY: the page stays mapped, and no frame can reach it any more.
    unsafe { libc::mprotect(page, *PAGE, libc::PROT_READ | libc::PROT_WRITE) };
}

impl Drop for Slab {
    fn drop(&mut self) {
        MAPPED_STACKS.fetch_sub(self.mapping.len / self.stride, SeqCst);
    }
}

// SAFETY: the range is page-aligned, stays mapped while `self` lives, belongs to no other `Stack`,
// and has a guard page at its low end with at least one usable page above it.
unsafe impl corosensei::stack::Stack for super::PooledStack {
    #[inline]
    fn base(&self) -> StackPointer {
        self.limit().saturating_add(self.stack.slab.stride)
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        StackPointer::new(self.stack.limit).expect("nothing is mapped at address zero")
    }
}
