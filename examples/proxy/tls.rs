//! TLS towards clients and towards the upstream.

use std::error::Error;

use gonet::net::{self, DynConn};
use gonet::tls::{self, ClientConfig, ServerConfig};

use crate::options::Options;

/// A side with no config stays plain.
pub(crate) struct Sides {
    front: Option<ServerConfig>,
    back: Option<ClientConfig>,
}

impl Sides {
    pub(crate) fn load(options: &Options) -> Result<Self, Box<dyn Error>> {
        let front = match (&options.cert, &options.key) {
            (Some(cert), Some(key)) => Some(ServerConfig::from_pem_files(cert, key)?),
            (None, None) => None,
            _ => return Err("--cert and --key go together".into()),
        };
        let back = options
            .upstream_ca
            .as_ref()
            .map(ClientConfig::trusting_pem_file);
        let back = back.transpose()?;
        Ok(Self { front, back })
    }

    /// The handshake is done here, so that a client that fails it costs the upstream nothing.
    pub(crate) fn secure_client(&self, c: DynConn) -> net::Result<DynConn> {
        let Some(config) = &self.front else {
            return Ok(c);
        };
        let c = tls::server(c, config.clone())?;
        c.handshake()?;
        Ok(c.into())
    }

    pub(crate) fn secure_upstream(&self, c: DynConn, address: &str) -> net::Result<DynConn> {
        let Some(config) = &self.back else {
            return Ok(c);
        };
        let (host, _port) = net::split_host_port(address)?;
        let c = tls::client(c, config.clone(), host)?;
        c.handshake()?;
        Ok(c.into())
    }
}
