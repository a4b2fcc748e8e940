//! The `chat` example.

use crate::client::Client;
use crate::common::watchdog;
use crate::program::Program;

/// Returns a client that has seen itself arrive, and its name.
fn join(chat: &Program) -> (Client, String) {
    let mut client = chat.connect();
    let name = client.conn.local_addr().to_string();
    client.expect(&format!("you are {name}\n{name} has arrived\n"));
    (client, name)
}

/// Runs `body` with a room that two have joined, and the name of the second.
fn with_two(body: impl FnOnce(&Program, Client, Client, &str) + Send + 'static) {
    watchdog(|| {
        let chat = Program::serve("chat", &[]);
        let ((mut first, _), (second, name)) = (join(&chat), join(&chat));
        first.expect(&format!("{name} has arrived\n"));
        body(&chat, first, second, &name);
    });
}

#[test]
fn everyone_sees_each_line_and_who_leaves() {
    with_two(|_, mut first, mut second, name| {
        let lines = format!("{name}: hello\n{name}: bye\n");
        assert_eq!(second.send("hello\r\nbye").finish().rest(), lines);
        first.expect(&format!("{lines}{name} has left\n"));
    });
}

#[test]
fn a_line_over_the_limit_ends_its_senders_visit() {
    with_two(|_, mut first, mut second, name| {
        let goodbye = second.send(&"x".repeat(4097)).rest();
        assert!(
            goodbye.starts_with("goodbye: ") && goodbye.contains("4096"),
            "{goodbye}"
        );
        first.expect(&format!("{name} has left\n"));
    });
}

#[test]
fn a_client_that_does_not_read_is_dropped_by_the_write_deadline() {
    with_two(|chat, mut keen, mut slow, name| {
        let (line, notice) = ("x".repeat(4000) + "\n", format!("{name} has left"));
        assert!((0..50_000).any(|_| keen.send(&line).line() == notice));
        chat.await_output(&format!("->{name}: i/o timeout"));
        slow.expect_dropped();
    });
}
