//! The syntax of `select!`.

/// Waits until one of several channel operations can go ahead, and runs that one's arm.
///
/// | arm | ready when | the pattern binds |
/// | --- | --- | --- |
/// | `recv(ch) -> v => ...` | `ch` has a value or is closed | `Option<T>` |
/// | `send(ch, value) -> sent => ...` | `ch` can take a value or is closed | `Result<(), SendError<T>>` |
/// | `send_from(ch, &mut option) -> sent => ...` | likewise, if `option` is `Some` | likewise |
/// | `default => ...` | no other arm is | |
///
/// Of the arms that are ready, one is chosen at random. `select!` is an expression whose arms are
/// written as those of a `match` and expand in place, so `return`, `break`, `continue` and `?` act
/// on the code around it. An arm that is not a `{ block }` ends with a comma, and a `recv` may leave
/// out its `-> v`. Nothing is allocated.
///
/// ```
/// use gonet::{select, sync::Chan, time};
/// use std::time::Duration;
///
/// let replies = Chan::<u32>::new(1);
/// let reply = select! {
///     recv(replies) -> reply => reply.ok_or("closed"),
///     recv(time::after(Duration::from_millis(5))) => Err("timed out"),
/// };
/// assert_eq!(reply, Err("timed out"));
/// ```
///
/// # Channels
///
/// Channels and values are evaluated once, from the top. Channels are borrowed, and they and any
/// temporaries are let go before the chosen arm runs. An `Option` that is `None` is Go's nil
/// channel: its arm is never ready. With no arm that can become ready, `select!` waits for ever.
///
/// ```
/// use gonet::{select, sync::Chan};
///
/// let (a, b) = (Chan::new(1), Chan::new(1));
/// for (ch, n) in [(&a, 1), (&b, 2)] {
///     ch.send(n).unwrap();
///     ch.close();
/// }
/// let (mut a, mut b, mut sum) = (Some(a), Some(b), 0);
/// while a.is_some() || b.is_some() {
///     select! {
///         recv(a) -> n => match n { Some(n) => sum += n, None => a = None },
///         recv(b) -> n => match n { Some(n) => sum += n, None => b = None },
///     }
/// }
/// assert_eq!(sum, 3);
/// ```
///
/// # Sends that lose
///
/// A `send` that is not chosen drops its value. A `send_from` takes the value out of its `Option`
/// only if it is chosen.
///
/// ```
/// use gonet::{select, sync::Chan};
///
/// let nobody_listens = Chan::new(0);
/// let mut frame = Some(vec![1, 2, 3]);
/// select! {
///     send_from(nobody_listens, &mut frame) -> sent => sent.unwrap(),
///     default => {}
/// }
/// assert_eq!(frame, Some(vec![1, 2, 3]));
/// ```
///
/// # What does not compile
///
/// A second `default`:
///
/// ```compile_fail
/// gonet::select! { default => {} default => {} }
/// ```
///
/// A send that does not say what becomes of its result:
///
/// ```compile_fail
/// let ch = gonet::sync::Chan::new(1);
/// gonet::select! { send(ch, 1) => {} }
/// ```
///
/// An arm of no known kind:
///
/// ```compile_fail
/// let ch = gonet::sync::Chan::<u8>::new(1);
/// gonet::select! { receive(ch) -> _ => {} }
/// ```
///
/// A send on a [`Receiver`](crate::sync::Receiver):
///
/// ```compile_fail,E0277
/// let ch = gonet::sync::Chan::new(1).receiver();
/// gonet::select! { send(ch, 1) -> _ => {} }
/// ```
///
/// A pattern that leaves out the closed channel:
///
/// ```compile_fail,E0004
/// let ch = gonet::sync::Chan::<u8>::new(1);
/// gonet::select! { recv(ch) -> Some(_) => {} }
/// ```
#[macro_export]
macro_rules! select {
    ($($arms:tt)*) => {
        $crate::__select!(@parse [] [] $($arms)*)
    };
}

/// `@parse [arms] [default] input` takes one arm a step, so the recursion limit allows over a
/// hundred. Each step's `outcome` is a variable of its own, by hygiene.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    (@parse $arms:tt [$($default:tt)*] default => $body:block $(,)?) => {
        $crate::__select!(@parse $arms [$($default)* $body])
    };
    (@parse $arms:tt [$($default:tt)*] default => $body:block $(,)? $next:ident $($rest:tt)*) => {
        $crate::__select!(@parse $arms [$($default)* $body] $next $($rest)*)
    };
    (@parse $arms:tt [$($default:tt)*] default => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select!(@parse $arms [$($default)* $body] $($($rest)*)?)
    };
    (@parse [$($arms:tt)*] $default:tt
        $kind:ident($($args:tt)*) $(-> $bind:pat)? => $body:block $next:ident $($rest:tt)*
    ) => {
        $crate::__select!(
            @parse [$($arms)* (outcome $kind($($args)*) [$($bind)?] $body)] $default $next $($rest)*
        )
    };
    (@parse [$($arms:tt)*] $default:tt
        $kind:ident($($args:tt)*) $(-> $bind:pat)? => $body:expr $(, $($rest:tt)*)?
    ) => {
        $crate::__select!(
            @parse [$($arms)* (outcome $kind($($args)*) [$($bind)?] $body)] $default $($($rest)*)?
        )
    };
    (@parse [$(($outcome:ident $kind:ident $args:tt [$($bind:pat)?] $body:expr))*] [$($default:expr)?]) => {{
        $(let mut $outcome = ::core::option::Option::None;)*
        // One statement, so that the temporaries of every arm last for it and no longer.
        $crate::sync::__select::select(
            [$($crate::__select!(@operation $outcome $kind $args [$($bind)?]).arm()),*],
            $crate::__select!(@may_park $($default)?),
        );
        $(if let ::core::option::Option::Some(left) = $outcome {
            match $crate::__select!(@result $kind left) {
                $crate::__select!(@pattern $($bind)?) => $body,
            }
        } else)* {
            $crate::__select!(@otherwise $($default)?)
        }
    }};
    (@parse $arms:tt [$first:tt $($others:tt)+]) => {
        ::core::compile_error!("`select!` can have only one `default` arm")
    };
    (@parse $arms:tt $default:tt $($rest:tt)+) => {
        ::core::compile_error!(::core::concat!(
            "`select!` expected `recv(ch) -> v => ...`, `send(ch, value) -> sent => ...` or ",
            "`default => ...`, with a comma after an arm that is not a `{ block }`, at: ",
            ::core::stringify!($($rest)+),
        ))
    };

    (@operation $outcome:ident recv($chan:expr $(,)?) $bind:tt) => {
        $crate::sync::__select::Operation::recv(
            $crate::sync::__select::RecvEnd::channel(&$chan),
            &mut ::core::option::Option::None,
            &mut $outcome,
        )
    };
    (@operation $outcome:ident send($chan:expr, $value:expr $(,)?) [$bind:pat]) => {
        $crate::__select!(
            @operation $outcome send_from($chan, &mut ::core::option::Option::Some($value)) [$bind]
        )
    };
    (@operation $outcome:ident send_from($chan:expr, $slot:expr $(,)?) [$bind:pat]) => {
        $crate::sync::__select::Operation::send(
            $crate::sync::__select::SendEnd::channel(&$chan),
            $slot,
            &mut $outcome,
        )
    };
    (@operation $outcome:ident $kind:ident $args:tt $bind:tt) => {
        ::core::compile_error!(::core::concat!(
            "`select!` expected `recv(ch) -> v`, `send(ch, value) -> sent` or ",
            "`send_from(ch, &mut option) -> sent`, at: ",
            ::core::stringify!($kind $args),
        ))
    };

    (@result recv $left:ident) => { $left };
    (@result $send:ident $left:ident) => { $crate::sync::__select::send_result($left) };

    (@pattern) => { _ };
    (@pattern $bind:pat) => { $bind };

    (@may_park) => { true };
    (@may_park $default:expr) => { false };

    (@otherwise) => { ::core::unreachable!("a select that waits chooses an arm") };
    // As the tail of a block, a braced arm would draw the `unused_braces` lint.
    (@otherwise $default:expr) => { match () { () => $default } };
}
