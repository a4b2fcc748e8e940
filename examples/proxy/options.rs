//! The command line.

use std::error::Error;
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) address: String,
    pub(crate) upstream: String,
    pub(crate) timeout: Duration,
    pub(crate) cert: Option<String>,
    pub(crate) key: Option<String>,
    pub(crate) upstream_ca: Option<String>,
}

impl Options {
    pub(crate) fn parse(mut args: impl Iterator<Item = String>) -> Result<Self, Box<dyn Error>> {
        let mut options = Self {
            address: "127.0.0.1:8000".into(),
            upstream: "127.0.0.1:8080".into(),
            timeout: Duration::from_secs(10),
            ..Self::default()
        };
        let mut positions = [&mut options.address, &mut options.upstream];
        let mut positions = positions.iter_mut();
        while let Some(arg) = args.next() {
            let mut value = || args.next().ok_or(format!("{arg} needs a value"));
            match arg.as_str() {
                "--timeout" => {
                    let seconds = value()?.parse();
                    let seconds = seconds.map_err(|error| format!("{arg}: {error}"))?;
                    options.timeout = Duration::try_from_secs_f64(seconds)
                        .map_err(|error| format!("{arg}: {error}"))?;
                }
                "--cert" | "--key" | "--upstream-ca" if !cfg!(feature = "tls") => {
                    return Err(format!("{arg} needs a build with --features tls").into());
                }
                "--cert" => options.cert = Some(value()?),
                "--key" => options.key = Some(value()?),
                "--upstream-ca" => options.upstream_ca = Some(value()?),
                _ => match positions.next() {
                    Some(position) if !arg.starts_with('-') => **position = arg,
                    _ => return Err(format!("unexpected argument {arg}").into()),
                },
            }
        }
        // Or else the mistake would show only once a client came.
        gonet::net::split_host_port(&options.upstream)?;
        Ok(options)
    }
}
