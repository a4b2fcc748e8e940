//! The context switch for x86-64 and AArch64, behind the interface of `corosensei`'s, which the
//! other processors use.
//!
//! A profiler unwinds the stack from a signal, at any instruction. `corosensei` moves the stack
//! pointer inside its caller, whose unwind tables then lead to a wild address. Here it moves only
//! in two functions whose tables say that the trace ends there.
//!
//! A side that is not running has four words at the top of its stack: the two registers that `asm!`
//! cannot clobber, the address at which it continues, and one that is spare. The compiler saves all
//! other registers. The worker calls and the coroutine returns, so that the processor predicts both.
#![allow(unsafe_code)]

use std::arch::{asm, naked_asm};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use corosensei::CoroutineResult;
use corosensei::stack::Stack;

use super::coroutine::{Pause, Resume};
use crate::runtime::stack::PooledStack;

/// What a coroutine and its worker tell each other.
#[repr(C)]
pub(super) struct Yielder {
    /// The stack pointer of the side that is not running.
    other_side: Cell<usize>,
    resume: Cell<Resume>,
    /// `None` once the body has returned.
    pause: Cell<Option<Pause>>,
}

impl Yielder {
    /// Only the yielder's own coroutine calls this.
    #[inline(always)]
    pub(super) fn suspend(&self, why: Pause) -> Resume {
        self.pause.set(Some(why));
        // SAFETY: the coroutine is running, so the other side is the worker that resumed it.
        unsafe { arch::switch_to_worker(self) };
        self.resume.get()
    }
}

/// What lies at the base of a coroutine's stack. Without its body, it is a `Root<R, ()>`.
#[repr(C)]
struct Root<R, F> {
    yielder: Yielder,
    result: MaybeUninit<R>,
    body: F,
}

/// It must not be dropped, since frames on its stack may have lent out their locals.
pub(super) struct RawCoroutine<R> {
    stack: PooledStack,
    root: NonNull<Root<R, ()>>,
    started: bool,
    done: bool,
}

impl<R> RawCoroutine<R> {
    #[inline]
    pub(super) fn with_stack<F>(stack: PooledStack, body: F) -> Self
    where
        F: FnOnce(&Yielder, Resume) -> R + 'static,
    {
        const { assert!(size_of::<Root<R, F>>() <= 1024 && align_of::<Root<R, F>>() <= 16) };
        let root_at = stack.base().get() - size_of::<Root<R, F>>().next_multiple_of(16);
        // The last word is the first function's return address, and ends every trace.
        let frame = [
            0,
            0,
            run::<R, F> as unsafe extern "C" fn(_) -> ! as usize,
            0,
        ];
        let frame_at = root_at - size_of_val(&frame);
        let root = ptr::with_exposed_provenance_mut::<Root<R, F>>(root_at);
        let yielder = Yielder {
            other_side: Cell::new(frame_at),
            resume: Cell::new(Resume::Run),
            pause: Cell::new(None),
        };
        let result = MaybeUninit::uninit();
        // SAFETY: the stack is ours, its base is aligned to a page, and the root is far smaller.
        unsafe {
            root.write(Root {
                yielder,
                result,
                body,
            })
        };
        // SAFETY: so is the frame, just below it.
        unsafe { ptr::with_exposed_provenance_mut::<[usize; 4]>(frame_at).write(frame) };
        Self {
            stack,
            root: NonNull::new(root.cast()).expect("nothing is mapped at address zero"),
            started: false,
            done: false,
        }
    }

    #[inline(always)]
    pub(super) fn resume(&mut self, why: Resume) -> CoroutineResult<Pause, R> {
        assert!(!self.done, "a coroutine was resumed after its end");
        self.started = true;
        let root = self.root.as_ptr();
        // SAFETY: the root lives as long as the stack, and its yielder is only ever shared.
        let yielder = unsafe { &(*root).yielder };
        yielder.resume.set(why);
        // SAFETY: the coroutine is not done, and `self` is borrowed, so it is new or suspended.
        unsafe { arch::switch_to_coroutine(root.cast()) };
        if let Some(pause) = yielder.pause.get() {
            return CoroutineResult::Yield(pause);
        }
        self.done = true;
        // SAFETY: as above, and the coroutine has ended.
        let result = unsafe { &(*root).result };
        // SAFETY: `run` has written it, and `done` keeps it from being read again.
        CoroutineResult::Return(unsafe { result.assume_init_read() })
    }

    pub(super) fn started(&self) -> bool {
        self.started
    }

    pub(super) fn done(&self) -> bool {
        self.done
    }

    /// The caller has checked that it is done.
    pub(super) fn into_stack(self) -> PooledStack {
        self.stack
    }
}

/// The first function on a coroutine's stack. A panic that reaches it aborts the process.
///
/// # Safety
///
/// Only the first switch to the coroutine of `root` may call it.
unsafe extern "C" fn run<R, F: FnOnce(&Yielder, Resume) -> R>(root: *mut Root<R, F>) -> ! {
    // SAFETY: the root lives as long as the stack, and its yielder is only ever shared.
    let yielder = unsafe { &(*root).yielder };
    // SAFETY: as above.
    let body = unsafe { &(*root).body };
    // SAFETY: this runs once, and nothing else reads or drops the body.
    let body = unsafe { ptr::read(body) };
    let result = body(yielder, yielder.resume.get());
    // SAFETY: the worker does not touch the result before the switch below.
    unsafe { (*root).result = MaybeUninit::new(result) };
    yielder.pause.set(None);
    // SAFETY: the coroutine is running, so the other side is the worker that resumed it.
    unsafe { arch::switch_to_worker(yielder) };
    unreachable!("a coroutine was resumed after its end")
}

/// Each switch swaps the stack pointer with `other_side`, which must be that of the side which the
/// switch names. The pointer to the yielder stays in the register of a first argument, for `run`.
#[cfg(target_arch = "x86_64")]
mod arch {
    use super::{Yielder, asm, naked_asm};

    macro_rules! switch {
        ($yielder:ident, $target:ident, $($instruction:literal),*) => {
            asm!(
                $($instruction,)*
                sym $target,
                inlateout("rdi") $yielder => _,
                lateout("r12") _, lateout("r13") _, lateout("r14") _, lateout("r15") _,
                clobber_abi("sysv64"),
            )
        };
    }

    macro_rules! swap_stacks {
        ($before:literal, $after:literal) => {
            naked_asm!(
                ".cfi_startproc; .cfi_undefined rip",
                $before,
                "push rbp; push rbx",
                "mov rax, [rdi]; mov [rdi], rsp; mov rsp, rax",
                "pop rbx; pop rbp",
                $after,
                ".cfi_endproc",
            )
        };
    }

    #[inline(always)]
    pub(super) unsafe fn switch_to_coroutine(yielder: *const Yielder) {
        // SAFETY: the switch back restores the stack and each register that is not clobbered.
        unsafe { switch!(yielder, enter, "call {}") }
    }

    #[inline(always)]
    pub(super) unsafe fn switch_to_worker(yielder: *const Yielder) {
        // SAFETY: as above.
        unsafe { switch!(yielder, leave, "lea rax, [rip + 2f]", "jmp {}", "2:") }
    }

    #[unsafe(naked)]
    unsafe extern "C" fn enter() {
        swap_stacks!("", "pop rax; jmp rax")
    }

    #[unsafe(naked)]
    unsafe extern "C" fn leave() {
        swap_stacks!("push rax", "ret")
    }
}

/// As for x86-64.
#[cfg(target_arch = "aarch64")]
mod arch {
    use super::{Yielder, asm, naked_asm};

    macro_rules! switch {
        ($yielder:ident, $target:ident, $($instruction:literal),*) => {
            asm!(
                $($instruction,)*
                sym $target,
                inlateout("x0") $yielder => _,
                lateout("x20") _, lateout("x21") _, lateout("x22") _, lateout("x23") _,
                lateout("x24") _, lateout("x25") _, lateout("x26") _, lateout("x27") _,
                lateout("x28") _,
                clobber_abi("C"),
            )
        };
    }

    macro_rules! swap_stacks {
        ($after:literal) => {
            naked_asm!(
                ".cfi_startproc; .cfi_undefined x30",
                "stp x19, x29, [sp, #-32]!; str x30, [sp, #16]",
                "ldr x1, [x0]; mov x2, sp; str x2, [x0]; mov sp, x1",
                "ldr x30, [sp, #16]; ldp x19, x29, [sp], #32",
                $after,
                ".cfi_endproc",
            )
        };
    }

    #[inline(always)]
    pub(super) unsafe fn switch_to_coroutine(yielder: *const Yielder) {
        // SAFETY: the switch back restores the stack and each register that is not clobbered.
        unsafe { switch!(yielder, enter, "bl {}") }
    }

    #[inline(always)]
    pub(super) unsafe fn switch_to_worker(yielder: *const Yielder) {
        // SAFETY: as above.
        unsafe { switch!(yielder, leave, "adr x30, 2f", "b {}", "2:") }
    }

    #[unsafe(naked)]
    unsafe extern "C" fn enter() {
        swap_stacks!("mov x16, x30; mov x30, xzr; br x16")
    }

    #[unsafe(naked)]
    unsafe extern "C" fn leave() {
        swap_stacks!("ret")
    }
}
