//! TLS: the settings of both ends, and rustls driven by hand over a stream of either backend.

use std::cell::RefCell;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    ClientConfig, ClientConnection, Connection, DigitallySignedStruct, ProtocolVersion, RootCertStore, ServerConfig,
    ServerConnection, SignatureScheme,
};
use serde::{Deserialize, Serialize};

use crate::runtime::{TcpStream, about};

/// Encrypted at a time, so that a long answer is not held twice.
const WRITE_BYTES: usize = 256 << 10;
const MAX_PEM_BYTES: u64 = 4 << 20;

/// As the stock client's `--ssl-mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TlsMode {
    #[default]
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

impl FromStr for TlsMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.to_ascii_uppercase().as_str() {
            "DISABLED" => Self::Disabled,
            "PREFERRED" => Self::Preferred,
            "REQUIRED" => Self::Required,
            "VERIFY_CA" => Self::VerifyCa,
            "VERIFY_IDENTITY" => Self::VerifyIdentity,
            _ => return Err("ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"),
        })
    }
}

/// PEM files: the authorities that vouch for the other end, and this end's certificate chain and key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TlsFiles {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

fn provider() -> Arc<crypto::CryptoProvider> {
    Arc::new(crypto::aws_lc_rs::default_provider())
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// No error quotes the file, which may be a key or something else that is private.
fn read_pem<T: PemObject>(file: &Path, what: &str) -> io::Result<Vec<T>> {
    let refuse = || about(file)(io::Error::other(format!("expected a file with {what} in PEM form")));
    let metadata = std::fs::metadata(file).map_err(about(file))?;
    if !metadata.is_file() || metadata.len() > MAX_PEM_BYTES {
        return Err(refuse());
    }
    let text = std::fs::read(file).map_err(about(file))?;
    let items: Result<Vec<T>, _> = T::pem_slice_iter(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text)).collect();
    items.ok().filter(|items| !items.is_empty()).ok_or_else(refuse)
}

impl TlsFiles {
    fn authorities(&self) -> io::Result<Option<RootCertStore>> {
        let Some(file) = &self.ca else { return Ok(None) };
        let mut store = RootCertStore::empty();
        match store.add_parsable_certificates(read_pem(file, "certificates")?) {
            (0, _) => Err(about(file)(io::Error::other("none of its certificates can be used"))),
            _ => Ok(Some(store)),
        }
    }

    fn identity(&self) -> io::Result<Option<Identity>> {
        match (&self.cert, &self.key) {
            (None, None) => Ok(None),
            (Some(cert), key) => {
                let key = read_pem(key.as_ref().unwrap_or(cert), "a private key, without a passphrase,")?.remove(0);
                Ok(Some((read_pem(cert, "certificates")?, key)))
            }
            (None, Some(key)) => Err(about(key)(io::Error::other("this key was given without its certificate"))),
        }
    }

    fn unusable(&self, error: rustls::Error) -> io::Error {
        let file = self.cert.as_deref().unwrap_or(Path::new(""));
        about(file)(io::Error::other(format!("the certificate and its key cannot be used: {error}")))
    }
}

/// The server's settings. With authorities it asks clients for a certificate, which they may decline.
#[derive(Clone)]
pub struct TlsAcceptor(Arc<ServerConfig>);

impl TlsAcceptor {
    pub fn new(files: &TlsFiles) -> io::Result<Self> {
        let (chain, key) = files.identity()?.ok_or_else(|| io::Error::other("TLS needs a certificate and its key"))?;
        let verifier = match files.authorities()? {
            Some(store) => {
                WebPkiClientVerifier::builder_with_provider(store.into(), provider()).allow_unauthenticated().build()
            }
            None => Ok(WebPkiClientVerifier::no_client_auth()),
        };
        Self::of((chain, key), verifier.map_err(io::Error::other)?).map_err(|error| files.unusable(error))
    }

    /// With a certificate that nobody vouches for, where the ends prove themselves in another way.
    pub fn anonymous() -> io::Result<Self> {
        let made = rcgen::generate_simple_self_signed(Vec::new()).map_err(io::Error::other)?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        Self::of((vec![made.cert.into()], key), WebPkiClientVerifier::no_client_auth()).map_err(io::Error::other)
    }

    fn of((chain, key): Identity, verifier: Arc<dyn ClientCertVerifier>) -> Result<Self, rustls::Error> {
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        let mut config = builder.with_single_cert(chain, key)?;
        config.send_tls13_tickets = 0;
        Ok(Self(Arc::new(config)))
    }

    pub fn begin(&self) -> io::Result<Connection> {
        Ok(ServerConnection::new(self.0.clone()).map_err(io::Error::other)?.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsOptions {
    pub mode: TlsMode,
    pub files: TlsFiles,
}

impl TlsOptions {
    /// Reads the files, so it blocks.
    pub fn begin(&self, host: &str) -> io::Result<Connection> {
        let authorities = if self.mode >= TlsMode::VerifyCa { self.files.authorities()? } else { None };
        if self.mode >= TlsMode::VerifyCa && authorities.is_none() {
            return Err(io::Error::other("the server's certificate cannot be checked without a CA file"));
        }
        let algorithms = provider().signature_verification_algorithms;
        let verifier =
            Arc::new(Verifier { authorities, checks_name: self.mode == TlsMode::VerifyIdentity, algorithms });
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let config = match self.files.identity()? {
            Some((chain, key)) => {
                builder.with_client_auth_cert(chain, key).map_err(|error| self.files.unusable(error))?
            }
            None => builder.with_no_client_auth(),
        };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?.into())
    }
}

/// Checks as much of the server's certificate as the mode asks for, and always that the server holds its key.
#[derive(Debug)]
struct Verifier {
    authorities: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(authorities) = &self.authorities {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                authorities,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// What was agreed for a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TlsFacts {
    pub version: String,
    pub cipher: String,
    /// The other end showed a certificate that passed.
    pub is_certified: bool,
}

struct Records {
    connection: Connection,
    /// Received and not yet decrypted.
    incoming: BytesMut,
}

impl Records {
    /// Decrypts into at most `room` bytes, and returns how many. `None` once the other end has closed.
    fn decrypt(&mut self, plain: &mut BytesMut, room: usize) -> io::Result<Option<usize>> {
        let mut count = 0;
        while count < room {
            let mut reader = self.connection.reader();
            match reader.fill_buf() {
                Ok([]) => return Ok((count > 0).then_some(count)),
                Ok(bytes) => {
                    let taken = bytes.len().min(room - count);
                    plain.extend_from_slice(&bytes[..taken]);
                    reader.consume(taken);
                    count += taken;
                }
                Err(_) if self.incoming.is_empty() => break,
                Err(_) => self.digest()?,
            }
        }
        Ok(Some(count))
    }

    fn digest(&mut self) -> io::Result<()> {
        let taken = self.connection.read_tls(&mut &self.incoming[..])?;
        self.incoming.advance(taken);
        self.connection.process_new_packets().map_err(io::Error::other)?;
        if taken == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}

/// The records are shared only with an [`Upstream`], and never borrowed across a wait.
pub(super) struct Tls {
    records: Rc<RefCell<Records>>,
    outgoing: Vec<u8>,
}

impl Tls {
    /// `early` was read along with the last plain packet.
    pub async fn handshake(mut connection: Connection, early: BytesMut, stream: &mut TcpStream) -> io::Result<Self> {
        connection.set_buffer_limit(None);
        let records = Rc::new(RefCell::new(Records { connection, incoming: early }));
        let mut tls = Self { records: records.clone(), outgoing: Vec::new() };
        loop {
            tls.send(stream).await?;
            if !records.borrow().connection.is_handshaking() {
                return Ok(tls);
            }
            if records.borrow().incoming.is_empty() && tls.receive(stream, 4096).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let digested = records.borrow_mut().digest();
            if digested.is_err() {
                let _ = tls.send(stream).await; // The alert that says why.
            }
            digested?;
        }
    }

    /// The channel binding of RFC 9266.
    pub fn session_binding(&self) -> Vec<u8> {
        let connection = &self.records.borrow().connection;
        connection
            .export_keying_material(vec![0; 32], b"EXPORTER-Channel-Binding", Some(&[]))
            .expect("the handshake is over")
    }

    pub fn facts(&self) -> TlsFacts {
        let connection = &self.records.borrow().connection;
        let cipher = connection.negotiated_cipher_suite().and_then(|suite| suite.suite().as_str()).unwrap_or_default();
        TlsFacts {
            version: if connection.protocol_version() == Some(ProtocolVersion::TLSv1_2) {
                "TLSv1.2"
            } else {
                "TLSv1.3"
            }
            .into(),
            cipher: cipher.replace("TLS13_", "TLS_"),
            is_certified: connection.peer_certificates().is_some(),
        }
    }

    /// As [`TcpStream::read`].
    pub async fn read(&mut self, stream: &mut TcpStream, plain: &mut BytesMut, read_bytes: usize) -> io::Result<usize> {
        loop {
            let room = plain.capacity() - plain.len();
            let decrypted = self.records.borrow_mut().decrypt(plain, room)?;
            if decrypted != Some(0) || self.receive(stream, read_bytes).await? == 0 {
                return Ok(decrypted.unwrap_or(0));
            }
        }
    }

    /// As [`TcpStream::write_all`].
    pub async fn write_all(&mut self, stream: &mut TcpStream, plain: &mut Vec<u8>) -> io::Result<()> {
        // Taken out, so that a write that is abandoned is never repeated.
        let mut taken = std::mem::take(plain);
        for piece in taken.chunks(WRITE_BYTES) {
            self.records.borrow_mut().connection.writer().write_all(piece)?;
            self.send(stream).await?;
        }
        taken.clear();
        *plain = taken;
        Ok(())
    }

    async fn receive(&mut self, stream: &mut TcpStream, read_bytes: usize) -> io::Result<usize> {
        let mut incoming = std::mem::take(&mut self.records.borrow_mut().incoming);
        incoming.reserve(read_bytes);
        let count = stream.read(&mut incoming).await;
        self.records.borrow_mut().incoming = incoming;
        count
    }

    async fn send(&mut self, stream: &mut TcpStream) -> io::Result<()> {
        while self.records.borrow().connection.wants_write() {
            self.records.borrow_mut().connection.write_tls(&mut self.outgoing)?;
        }
        if self.outgoing.is_empty() { Ok(()) } else { stream.write_all(&mut self.outgoing).await }
    }
}

/// Decodes bytes that were read straight from a connection's socket while it sends.
pub struct Upstream(Option<Rc<RefCell<Records>>>);

impl Upstream {
    pub(super) fn of(tls: Option<&Tls>) -> Self {
        Self(tls.map(|tls| tls.records.clone()))
    }

    /// `None` if the other end has closed, or sent nonsense.
    pub fn decode(&self, bytes: &[u8]) -> Option<BytesMut> {
        let Some(records) = &self.0 else { return Some(bytes.into()) };
        let (mut records, mut plain) = (records.borrow_mut(), BytesMut::new());
        records.incoming.extend_from_slice(bytes);
        records.decrypt(&mut plain, usize::MAX).ok()?.map(|_| plain)
    }
}
