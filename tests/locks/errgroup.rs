use std::panic::{self, AssertUnwindSafe};

use gonet::context::{Context, Error};
use gonet::errgroup::Group;
use gonet::sync::Chan;

use crate::common::{blocked, from_both, panic_message};

fn until_cancelled(ctx: &Context) -> impl FnOnce() -> Result<(), String> + use<> {
    let ctx = ctx.clone();
    move || {
        ctx.done().recv();
        Err("cancelled".into())
    }
}

#[test]
fn the_first_error_cancels_the_others_and_is_returned() {
    from_both(|| {
        let (group, ctx) = Group::with_context(&Context::background());
        (0..5).for_each(|_| group.go(until_cancelled(&ctx)));
        group.go(|| Err("no backend".into()));
        assert_eq!(group.wait(), Err("no backend".into()));
        assert_eq!(ctx.err(), Some(Error::Canceled));
        assert_eq!(ctx.cause().unwrap().to_string(), "no backend");
    });
}

#[test]
fn wait_covers_what_the_functions_add_and_then_ends_the_context() {
    from_both(|| {
        let (group, ctx) = Group::<Error>::with_context(&Context::background());
        let seen = Chan::new(1);
        let (inner, report, under) = (group.clone(), seen.clone(), ctx.clone());
        group.go(move || {
            inner.go(move || {
                report.send(under.err()).unwrap();
                Ok(())
            });
            Ok(())
        });
        assert_eq!(group.wait(), Ok(()));
        assert_eq!(seen.try_recv(), Ok(None));
        assert_eq!(ctx.err(), Some(Error::Canceled));
    });
}

#[test]
fn a_panic_cancels_the_others_and_is_passed_on() {
    from_both(|| {
        let (group, ctx) = Group::with_context(&Context::background());
        group.go(until_cancelled(&ctx));
        group.go(|| panic!("out of range"));
        let payload = panic::catch_unwind(AssertUnwindSafe(|| group.wait())).unwrap_err();
        assert_eq!(panic_message(&payload), "out of range");
    });
}

#[test]
fn the_limit_makes_go_wait_and_try_go_fail() {
    from_both(|| {
        let (group, gate) = (Group::<Error>::new(), Chan::<()>::new(0));
        group.set_limit(2);
        for gate in [gate.clone(), gate.clone()] {
            assert!(group.try_go(move || {
                gate.recv();
                Ok(())
            }));
        }
        assert!(!group.try_go(|| unreachable!()));
        let adding = group.clone();
        let third = blocked(move || adding.go(|| Err(Error::Canceled)));
        gate.close();
        third.join().unwrap();
        assert_eq!(group.wait(), Err(Error::Canceled));
    });
}
