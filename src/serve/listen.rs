//! Connections, from the first to a clean stop.

use std::any::Any;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::Service;
use super::body::PATIENCE;
use super::http::App;
use super::reply::Refused;
use crate::base::diagnostic::{Diagnostic, Doing, Error, Result};

const MOST_CONNECTIONS: usize = 512;
/// Those beyond that which are told so. Any more are just closed.
const MOST_TURNED_AWAY: usize = 128;
const MOST_HEADER_BYTES: usize = 64 << 10;
/// How long the calls in hand may take to end once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);

/// An error, or else a panic.
type Failure = Result<Error, Box<dyn Any + Send>>;

/// Ends a server.
#[derive(Clone, Default)]
pub struct Stop(Arc<(Notify, Mutex<Option<Failure>>)>);

impl Stop {
    pub fn ask(&self) {
        self.0.0.notify_one();
    }

    pub(super) fn fail(&self, failure: Failure) {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(failure);
        self.ask();
    }
}

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    token: Option<String>,
}

impl Listener {
    /// Done before history is read, so that a port which is taken fails at once.
    pub fn bind(address: &str, token: Option<String>) -> Result<Listener> {
        let listening = || format!("listen on {address}");
        let addresses = address.to_socket_addrs().map_err(|error| {
            Diagnostic::new(format!("cannot {}: {error}", listening()))
                .help("expected a host and a port, such as 127.0.0.1:7070")
        })?;
        let addresses = Vec::from_iter(addresses);
        if token.is_none() && addresses.iter().any(|address| !address.ip().to_canonical().is_loopback()) {
            let error = Diagnostic::new(format!("other machines can reach {address}, so it needs a token"));
            return Err(error.help("give a secret with --token-file FILE, or in BACKFOLD_TOKEN").into());
        }
        let socket = TcpListener::bind(&addresses[..]).doing(listening)?;
        socket.set_nonblocking(true).doing(listening)?;
        Ok(Listener { address: socket.local_addr().doing(listening)?, socket, token })
    }

    /// Returns after `stop` is asked, once the calls in hand have ended and the journal is synced.
    pub fn serve(self, service: Service<'static>, stop: Stop) -> Result<()> {
        let starting = || "start the server".to_string();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing(starting)?;
        let app = App::new(service, self.token.as_deref(), stop.clone());
        runtime.block_on(async {
            let socket = tokio::net::TcpListener::from_std(self.socket).doing(starting)?;
            let (connections, keeper) = (GracefulShutdown::new(), app.clone());
            tokio::spawn(async move {
                while keeper.work(Service::keep_up).is_ok() && keeper.sync().await.is_ok() {
                    sleep(Duration::from_secs(1)).await;
                }
            });
            tokio::select! {
                () = accept(socket, app.routes(), &connections) => {}
                () = stop.0.0.notified() => {}
            }
            drop(timeout(GRACE, connections.shutdown()).await);
            Result::<()>::Ok(())
        })?;
        // This waits for any sync that has begun.
        drop(runtime);
        match stop.0.1.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(failure) => Err(failure.unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
            None => app.service.journal.finish(),
        }
    }
}

async fn accept(socket: tokio::net::TcpListener, routes: Router, connections: &GracefulShutdown) {
    let [served, turned_away] = [MOST_CONNECTIONS, MOST_TURNED_AWAY].map(|permits| Arc::new(Semaphore::new(permits)));
    let busy = Router::new().fallback(async || Refused::busy("connections"));
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // The process is out of files, most likely, and some will be closed.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (permit, routes, stays) =
            match (served.clone().try_acquire_owned(), turned_away.clone().try_acquire_owned()) {
                (Ok(permit), _) => (permit, routes.clone(), true),
                (_, Ok(permit)) => (permit, busy.clone(), false),
                _ => continue,
            };
        // Without it a reply is only slower.
        drop(stream.set_nodelay(true));
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(PATIENCE));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(if stays { PATIENCE } else { Duration::from_secs(2) })
            .keep_alive(stays)
            .max_buf_size(MOST_HEADER_BYTES)
            .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(routes));
        let connection = connections.watch(connection);
        tokio::spawn(async move { drop((connection.await, permit)) });
    }
}
