//! The certificate that a server makes for itself when it is given none.
//!
//! It is signed by an authority of its own, whose key is thrown away. So `ca.pem` vouches for this one server.

use std::io;
use std::net::IpAddr;
use std::path::Path;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

use crate::mysql::TlsFiles;
use crate::runtime::write_atomically;

const AUTHORITY_FILE: &str = "ca.pem";
const CERTIFICATE_FILE: &str = "server-cert.pem";
const KEY_FILE: &str = "server-key.pem";

/// The folder's certificate and key, made now unless the certificate is there. `ca` is passed on.
pub fn in_folder(folder: &Path, address: IpAddr, given: &TlsFiles) -> io::Result<TlsFiles> {
    let (cert, key) = (folder.join(CERTIFICATE_FILE), folder.join(KEY_FILE));
    if !cert.exists() {
        let texts = generate(address).map_err(io::Error::other)?;
        // The certificate comes last, so a start that is cut short leaves nothing that counts.
        for (file, text) in [&folder.join(AUTHORITY_FILE), &key, &cert].into_iter().zip(texts) {
            write_atomically(file, text.as_bytes())?;
        }
    }
    Ok(TlsFiles { ca: given.ca.clone(), cert: Some(cert), key: Some(key) })
}

/// The authority's certificate, the server's key and the server's certificate.
fn generate(address: IpAddr) -> Result<[String; 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, format!("Epochline CA {:016x}", rand::random::<u64>()));
    (authority.is_ca, authority.key_usages) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut names: Vec<String> = ["localhost", "127.0.0.1", "::1"].map(Into::into).into();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    names.extend((host.is_ascii() && !host.is_empty()).then_some(host));
    names.extend((!address.is_unspecified()).then(|| address.to_string()));
    names.sort();
    names.dedup();
    let (mut server, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
    server.distinguished_name.push(DnType::CommonName, "Epochline server");
    (server.is_ca, server.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    Ok([authority.pem(), key.serialize_pem(), server.signed_by(&key, &authority)?.pem()])
}
