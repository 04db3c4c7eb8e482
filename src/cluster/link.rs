//! A connection between two nodes, each of which has proved that it knows the cluster's secret.
//!
//! ```text
//! caller: purpose, one byte      callee: Greeting      TLS, unless it is switched off
//! caller: Introduction           callee: its own proof, or why it refuses
//! ```
//!
//! A proof is an HMAC over both nonces and the TLS session's channel binding, so it is of no use on another
//! connection, and certificates need no authority. Messages are MySQL packets that hold postcard.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use bytes::{Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use super::{ClusterConfig, NodeId};
use crate::error::{Code, Error, Result};
use crate::mysql::{Channel, TlsAcceptor, TlsMode, TlsOptions};
use crate::runtime::{self, TcpStream};

pub const SECRET_VARIABLE: &str = "EPOCHLINE_CLUSTER_SECRET";
const MIN_SECRET_BYTES: usize = 16;
/// Of all messages after the greeting.
const PROTOCOL: u32 = 1;
const STRANGER_PACKET_BYTES: usize = 4 << 10;
/// A redo record, or a session's variables, may be as large as a transaction.
const MAX_PACKET_BYTES: usize = 3 << 30;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Secret(Arc<hmac::Key>);

impl Secret {
    pub fn new(text: &[u8]) -> io::Result<Self> {
        if text.len() < MIN_SECRET_BYTES {
            return Err(io::Error::other(format!(
                "{SECRET_VARIABLE} must hold at least {MIN_SECRET_BYTES} random characters, the same on every node"
            )));
        }
        Ok(Self(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, text))))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Purpose {
    Calls = b'c',
    Feed = b'f',
    Session = b's',
}

impl Purpose {
    /// Read before TLS begins, as a link stays on the thread where it was set up.
    pub async fn read(stream: &mut TcpStream) -> Option<Self> {
        let mut first = BytesMut::with_capacity(1);
        runtime::timeout(HANDSHAKE_TIMEOUT, stream.read(&mut first)).await.ok()?.ok()?;
        [Self::Calls, Self::Feed, Self::Session].into_iter().find(|&purpose| first[..] == [purpose as u8])
    }
}

type Nonce = [u8; 16];

#[derive(Serialize, Deserialize)]
struct Greeting {
    protocol: u32,
    uses_tls: bool,
    nonce: Nonce,
}

#[derive(Serialize, Deserialize)]
struct Introduction {
    from: NodeId,
    to: NodeId,
    shape: String,
    nonce: Nonce,
    proof: Vec<u8>,
}

pub struct Link {
    channel: Channel,
    pub peer: NodeId,
}

fn refused(why: impl Into<String>) -> Error {
    Error::new(Code::BAD_HANDSHAKE, why)
}

/// The message at the front of a packet, and the rest.
pub fn decode<'a, T: Deserialize<'a>>(packet: &'a [u8]) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(packet).map_err(|_| Error::new(Code::MALFORMED_PACKET, "Another node sent nonsense"))
}

impl Link {
    /// Appends a message to a packet.
    #[inline]
    pub fn encode(message: &impl Serialize, out: &mut Vec<u8>) {
        postcard::to_io(message, out).expect("a Vec takes any message");
    }

    /// Sends the one packet that `write` makes.
    pub async fn send_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.channel.packet(write);
        self.channel.flush().await
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.send_with(|out| Self::encode(message, out)).await
    }

    pub async fn receive_packet(&mut self) -> Result<Bytes> {
        self.channel.receive().await.map(BytesMut::freeze)
    }

    pub async fn receive<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        decode(&self.receive_packet().await?).map(|(message, _)| message)
    }
}

/// Sets up links, from either end.
pub(super) struct Doorman {
    config: ClusterConfig,
    tls: Option<TlsAcceptor>,
}

impl Doorman {
    pub fn new(config: &ClusterConfig) -> io::Result<Self> {
        Ok(Self { config: config.clone(), tls: config.uses_tls.then(TlsAcceptor::anonymous).transpose()? })
    }

    /// What the node with this id signs.
    fn transcript(prover: NodeId, purpose: Purpose, nonces: [Nonce; 2], link: &Link) -> Vec<u8> {
        [&prover.to_le_bytes()[..], &[purpose as u8], nonces.as_flattened(), &link.channel.session_binding()].concat()
    }

    fn prove(&self, purpose: Purpose, nonces: [Nonce; 2], link: &Link) -> Vec<u8> {
        hmac::sign(&self.config.secret.0, &Self::transcript(self.config.node_id, purpose, nonces, link)).as_ref().into()
    }

    fn check(&self, proof: &[u8], purpose: Purpose, nonces: [Nonce; 2], link: &Link) -> Result<(), String> {
        hmac::verify(&self.config.secret.0, &Self::transcript(link.peer, purpose, nonces, link), proof)
            .map_err(|_| format!("the two ends differ in {SECRET_VARIABLE}"))
    }

    async fn in_time(handshake: impl Future<Output = Result<Link>>) -> Result<Link> {
        let too_slow = |_| Error::new(Code::CONNECTION_LOST, "The other node did not answer");
        let mut link = runtime::timeout(HANDSHAKE_TIMEOUT, Box::pin(handshake)).await.map_err(too_slow)??;
        link.channel.set_packet_limit(MAX_PACKET_BYTES);
        Ok(link)
    }

    pub async fn connect(&self, peer: NodeId, purpose: Purpose) -> Result<Link> {
        let (address, config) = (&self.config.layout.0[&peer], &self.config);
        Self::in_time(async {
            let unreachable = |error: io::Error| Error::new(Code::CANNOT_CONNECT, error.to_string());
            let mut stream = TcpStream::connect(&address.host, address.port).await.map_err(unreachable)?;
            stream.write_all(&mut vec![purpose as u8]).await.map_err(unreachable)?;
            let mut link = Link { channel: Channel::new(stream, STRANGER_PACKET_BYTES), peer };
            let greeting: Greeting = link.receive().await?;
            if greeting.protocol != PROTOCOL {
                return Err(refused(format!("it speaks protocol {}, and this node {PROTOCOL}", greeting.protocol)));
            } else if greeting.uses_tls != config.uses_tls {
                return Err(refused("only one of the two ends has --skip-cluster-ssl"));
            } else if config.uses_tls {
                let options = TlsOptions { mode: TlsMode::Required, ..TlsOptions::default() };
                link.channel.start_tls(options.begin("node")).await?;
            }
            let nonces = [greeting.nonce, rand::random()];
            let (shape, proof) = (config.layout.shape(), self.prove(purpose, nonces, &link));
            link.send(&Introduction { from: config.node_id, to: peer, shape, nonce: nonces[1], proof }).await?;
            let proof = link.receive::<Result<Vec<u8>, String>>().await?;
            proof.and_then(|proof| self.check(&proof, purpose, nonces, &link)).map_err(refused)?;
            Ok(link)
        })
        .await
    }

    /// The purpose has been read.
    pub async fn accept(&self, stream: TcpStream, purpose: Purpose) -> Result<Link> {
        let (mut link, config) = (Link { channel: Channel::new(stream, STRANGER_PACKET_BYTES), peer: 0 }, &self.config);
        Self::in_time(async {
            let own_nonce = rand::random();
            link.send(&Greeting { protocol: PROTOCOL, uses_tls: config.uses_tls, nonce: own_nonce }).await?;
            if let Some(tls) = &self.tls {
                link.channel.start_tls(tls.begin()).await?;
            }
            let Introduction { from, to, shape, nonce, proof } = link.receive().await?;
            link.peer = from;
            let (nonces, own_shape) = ([own_nonce, nonce], config.layout.shape());
            let verdict = self.check(&proof, purpose, nonces, &link).and_then(|()| match () {
                _ if shape != own_shape => {
                    Err(format!("its --cluster has the nodes {own_shape}, and this one's {shape}"))
                }
                _ if to != config.node_id => Err(format!("node {} answers at that address", config.node_id)),
                _ if from == to || !config.layout.0.contains_key(&from) => {
                    Err(format!("it knows no other node {from}"))
                }
                _ => Ok(self.prove(purpose, nonces, &link)),
            });
            link.send(&verdict).await?;
            verdict.map(|_| link).map_err(refused)
        })
        .await
    }
}
