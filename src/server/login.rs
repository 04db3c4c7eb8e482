//! From a client's claim to a session: its account, its password and its transport.

use std::net::IpAddr;

use super::connection::Shared;
use crate::accounts::Access;
use crate::error::{Code, Error, Result};
use crate::mysql::{Credentials, Responder};
use crate::runtime::{self, Instant};
use crate::sql::{Login, Session};
use crate::syntax::Transport;

/// Ends a step of logging in that is not done by `deadline`.
pub async fn by<T>(deadline: Instant, step: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow = |_| Error::new(Code::BAD_HANDSHAKE, "The client did not log in within 'connect_timeout'");
    runtime::timeout_at(deadline, Box::pin(step)).await.map_err(too_slow)?
}

pub async fn open_session(
    shared: &Shared,
    responder: &mut Responder,
    client: &mut Credentials,
    peer: IpAddr,
    connection_id: u32,
) -> Result<Session> {
    let transport = match &client.tls {
        None => Transport::Plain,
        Some(tls) if tls.is_certified => Transport::Certified,
        Some(_) => Transport::Tls,
    };
    if transport == Transport::Plain && shared.services.admin.requires_secure_transport() {
        let message = "Connections using insecure transport are prohibited while --require_secure_transport=ON.";
        return Err(Error::new(Code::INSECURE_TRANSPORT, message));
    }
    // A node that is cut off, or behind, may have outdated accounts.
    if let Some(cluster) = shared.services.cluster() {
        cluster.route_after(0).await?;
        if shared.accounts.find(&client.user, peer).is_none() {
            cluster.catch_up().await?;
        }
    }
    let account = shared.accounts.find(&client.user, peer).filter(|account| transport >= account.transport);
    let is_proven =
        shared.authenticator.verify(responder, client, account.as_ref().map(|it| it.secret.clone())).await?;
    let (user, host) = (client.user.clone(), peer.to_canonical().to_string());
    let denied = format!("Access denied for user '{user:.32}'@'{host}'");
    let Some(account) = account.filter(|_| is_proven) else {
        let using = if client.has_password { "YES" } else { "NO" };
        return Err(Error::new(Code::ACCESS_DENIED, format!("{denied} (using password: {using})")));
    };
    if account.locked {
        return Err(Error::new(Code::ACCOUNT_LOCKED, format!("{denied}. Account is locked.")));
    }
    let access = Access::new(shared.accounts.clone(), account, host.clone(), client.tls.clone());
    let (collation_id, found_rows) = (client.collation_id, client.found_rows());
    let mut session =
        Session::new(shared.services.clone(), Login { connection_id, user, host, collation_id, found_rows, access })?;
    if !client.database.is_empty() {
        shared.once_level(|| session.use_database(&client.database)).await?;
    }
    session.note_mysqld_version(client.mysqld_version);
    if client.is_interactive() {
        session.become_interactive();
    }
    responder.admit();
    Ok(session)
}
