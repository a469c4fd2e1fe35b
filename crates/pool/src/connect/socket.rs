//! A byte stream to one address, with TLS where it is wanted.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::conninfo::Parameters;
use crate::Error;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

/// A socket, encrypted or not.
pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

pub(crate) struct Socket {
    pub(crate) io: Box<dyn Io>,
    /// Present when it is encrypted.
    pub(crate) binding: Option<ChannelBinding>,
}

#[derive(Clone)]
pub(super) struct TcpOptions {
    keepalive: Option<TcpKeepalive>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    user_timeout: Option<Duration>,
}

impl TcpOptions {
    /// The system's default would notice a vanished server after two hours; these do after a minute.
    pub(super) fn read(given: &Parameters) -> Result<Self, Error> {
        let number = |key, default| Ok::<_, Error>(given.number(key)?.filter(|n| *n > 0).unwrap_or(default));
        let keepalive = TcpKeepalive::new()
            .with_time(Duration::from_secs(number("keepalives_idle", 30)?.into()))
            .with_interval(Duration::from_secs(number("keepalives_interval", 10)?.into()))
            .with_retries(number("keepalives_count", 3)?);
        Ok(Self {
            keepalive: (given.number("keepalives")? != Some(0)).then_some(keepalive),
            user_timeout: given.number("tcp_user_timeout")?.map(|millis| Duration::from_millis(millis.into())),
        })
    }
}

#[derive(Clone)]
pub(super) enum Address {
    Tcp(SocketAddr, TcpOptions),
    Unix(String),
}

#[derive(Clone)]
pub(super) struct Encryption {
    pub(super) connector: MakeRustlsConnect,
    pub(super) name: String,
    pub(super) required: bool,
    /// Start the handshake without asking first.
    pub(super) direct: bool,
}

/// The way to one server. A request to cancel takes the same way as its session.
#[derive(Clone)]
pub(crate) struct Route {
    pub(super) address: Address,
    pub(super) encryption: Option<Encryption>,
}

impl Route {
    pub(crate) async fn open(&self) -> io::Result<Socket> {
        self.secure(self.dial().await?).await
    }

    pub(super) async fn dial(&self) -> io::Result<Box<dyn Io>> {
        match &self.address {
            Address::Tcp(address, options) => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                let socket = SockRef::from(&stream);
                options.keepalive.iter().try_for_each(|keepalive| socket.set_tcp_keepalive(keepalive))?;
                #[cfg(target_os = "linux")]
                socket.set_tcp_user_timeout(options.user_timeout)?;
                Ok(Box::new(stream))
            }
            #[cfg(unix)]
            Address::Unix(path) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
            #[cfg(not(unix))]
            Address::Unix(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    pub(super) async fn secure(&self, mut io: Box<dyn Io>) -> io::Result<Socket> {
        let Some(Encryption { mut connector, name, required, direct }) = self.encryption.clone() else {
            return Ok(Socket { io, binding: None });
        };
        if !direct {
            io.write_all(&SSL_REQUEST).await?;
            // One byte and no more: whatever follows it must go through the handshake.
            match io.read_u8().await? {
                b'S' => {}
                b'N' if !required => return Ok(Socket { io, binding: None }),
                b'N' => return Err(io::Error::other("the server has no TLS, and sslmode asks for it")),
                _ => return Err(io::Error::other("the answer to a request for TLS was not PostgreSQL's")),
            }
        }
        let handshake =
            MakeTlsConnect::<Box<dyn Io>>::make_tls_connect(&mut connector, &name).map_err(io::Error::other)?;
        let stream = handshake.connect(io).await.map_err(|error| io::Error::other(format!("TLS: {error}")))?;
        Ok(Socket { binding: Some(stream.channel_binding()), io: Box::new(stream) })
    }
}
