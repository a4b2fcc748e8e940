//! Async crates, with and without a Tokio runtime.

use std::future;
use std::thread;
use std::time::Duration;

use gonet::go;
use tokio::io::AsyncReadExt;

use crate::child::succeeds;

#[test]
fn a_timer_of_tokio_panics_without_its_runtime() {
    succeeds(|| {
        let sleep = || gonet::block_on(async { tokio::time::sleep(Duration::ZERO).await });
        let message = go(sleep).join().unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains("no reactor running"), "{message}");
        Ok(())
    });
}

#[test]
fn a_goroutine_waits_for_a_task_on_a_tokio_runtime() {
    succeeds(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(future::pending::<()>()));

        let listener = gonet::net::listen("tcp", "127.0.0.1:0")?;
        let address = listener.addr().to_string();
        go(move || listener.accept()?.write(&[42]));
        let task = handle.spawn(async {
            tokio::net::TcpStream::connect(address)
                .await?
                .read_u8()
                .await
        });
        assert_eq!(gonet::block_on(task)??, 42);
        Ok(())
    });
}
