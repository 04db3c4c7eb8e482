//! As much HTTP as a scraper and a probe need: one GET or HEAD on each connection.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;

use crate::runtime::{self, JoinHandle, TcpListener, TcpStream};

const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
/// One more ends the oldest, so that idle connections cannot keep a probe out.
const MAX_CONNECTIONS: usize = 32;
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Response {
    pub status: u16,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: body.into() }
    }

    fn encode(&self, with_body: bool) -> Vec<u8> {
        let Self { status, content_type, body } = self;
        let reason = if *status == 200 { "OK" } else { "Failed" };
        format!(
            "HTTP/1.1 {status} {reason}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
            body.len(),
            if with_body { body } else { "" }
        )
        .into_bytes()
    }
}

/// `answer` gets each request's path, without its query.
pub async fn serve(
    socket: std::net::TcpListener,
    answer: impl Fn(&str) -> Response + 'static,
) -> io::Result<Infallible> {
    let (listener, answer) = (TcpListener::from_std(socket)?, Rc::new(answer));
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            runtime::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        if open.len() == MAX_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        let answer = answer.clone();
        open.push_back(runtime::spawn(async move {
            let _ = runtime::timeout(EXCHANGE_TIMEOUT, exchange(socket, &*answer)).await;
        }));
        runtime::yield_now().await;
    }
}

async fn exchange(socket: std::net::TcpStream, answer: &impl Fn(&str) -> Response) -> io::Result<()> {
    let (mut stream, mut head) = (TcpStream::from_std(socket)?, BytesMut::with_capacity(MAX_HEAD_BYTES));
    while stream.read(&mut head).await? > 0 {
        if let Some(mut response) = respond(&head, answer) {
            return stream.write_all(&mut response).await;
        }
    }
    Ok(())
}

/// `None` while the head is not whole.
fn respond(head: &[u8], answer: &impl Fn(&str) -> Response) -> Option<Vec<u8>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let response = match request.parse(head) {
        Ok(httparse::Status::Partial) if head.len() < MAX_HEAD_BYTES => return None,
        Ok(httparse::Status::Partial) => Response::text(431, "the request is too large\n"),
        Err(_) => Response::text(400, "this is not an HTTP/1 request\n"),
        Ok(_) if matches!(request.method, Some("GET" | "HEAD")) => answer(request.path?.split('?').next()?),
        Ok(_) => Response::text(405, "use GET\n"),
    };
    Some(response.encode(request.method != Some("HEAD")))
}
