//! The programs that move bytes. A `timeout` around each request stands for a deadline.

use anyhow::{Result, ensure};
use harness::sizes::{BUFFER, COPY_BUFFER, DIAL_BATCH, IDLE_TIMEOUT, LOOPBACK, PIPELINE_CAPACITY};
use harness::{Args, Meter, message};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::mpsc;
use tokio::time::timeout;

pub trait Handling: Future<Output = Result<()>> + Send + 'static {}

impl<F: Future<Output = Result<()>> + Send + 'static> Handling for F {}

pub async fn serve<F: Handling>(handle: fn(TcpStream) -> F) -> Result<()> {
    let listener = TcpListener::bind(LOOPBACK).await?;
    harness::announce_server(listener.local_addr()?);
    accept_loop(listener, handle).await
}

async fn accept_loop<F: Handling>(listener: TcpListener, handle: fn(TcpStream) -> F) -> Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(handle(stream));
    }
}

pub async fn echo(mut stream: TcpStream) -> Result<()> {
    let mut buf = [0; BUFFER];
    loop {
        let request = async {
            let n = stream.read(&mut buf).await?;
            stream.write_all(&buf[..n]).await.map(|()| n)
        };
        if timeout(IDLE_TIMEOUT, request).await?? == 0 {
            return Ok(());
        }
    }
}

pub async fn pipeline(stream: TcpStream) -> Result<()> {
    let (mut reader, mut writer) = stream.into_split();
    let (to_handler, mut requests) = mpsc::channel::<Vec<u8>>(PIPELINE_CAPACITY);
    let (to_writer, mut replies) = mpsc::channel(PIPELINE_CAPACITY);
    tokio::spawn(async move {
        while let Some(request) = requests.recv().await {
            to_writer.send(request).await?;
        }
        anyhow::Ok(())
    });
    tokio::spawn(async move {
        while let Some(reply) = replies.recv().await {
            timeout(IDLE_TIMEOUT, writer.write_all(&reply)).await??;
        }
        anyhow::Ok(())
    });
    let mut buf = [0; BUFFER];
    while let n @ 1.. = timeout(IDLE_TIMEOUT, reader.read(&mut buf)).await?? {
        to_handler.send(buf[..n].to_vec()).await?;
    }
    Ok(())
}

pub async fn compute(mut stream: TcpStream) -> Result<()> {
    let mut buf = [0; message::LEN];
    loop {
        let request = async {
            stream.read_exact(&mut buf).await?;
            message::answer(&mut buf, 0);
            stream.write_all(&buf).await
        };
        timeout(IDLE_TIMEOUT, request).await??;
    }
}

pub async fn copy(mut stream: TcpStream) -> Result<()> {
    let (reader, mut writer) = stream.split();
    io::copy_buf(
        &mut io::BufReader::with_capacity(COPY_BUFFER, reader),
        &mut writer,
    )
    .await?;
    Ok(())
}

pub async fn udp() -> Result<()> {
    let socket = UdpSocket::bind(LOOPBACK).await?;
    harness::announce_server(socket.local_addr()?);
    let mut buf = [0; BUFFER];
    loop {
        let (n, from) = socket.recv_from(&mut buf).await?;
        socket.send_to(&buf[..n], from).await?;
    }
}

pub async fn dial(args: Args) -> Result<()> {
    let listener = TcpListener::bind(LOOPBACK).await?;
    let address = listener.local_addr()?;
    tokio::spawn(accept_loop(listener, echo_one_byte));
    let mut buf = [0; 2];
    let mut meter = Meter::start(args.duration, DIAL_BATCH);
    while meter.wants_batch() {
        for _ in 0..DIAL_BATCH {
            let mut stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            stream.write_all(b"x").await?;
            let reads = (stream.read(&mut buf).await?, stream.read(&mut buf).await?);
            ensure!(reads == (1, 0), "the reply is not one byte");
        }
    }
    Ok(())
}

async fn echo_one_byte(mut stream: TcpStream) -> Result<()> {
    let byte = stream.read_u8().await?;
    Ok(stream.write_u8(byte).await?)
}
