//! Connections, from the first to a clean stop.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::reply::Refused;
use super::routes::router;
use super::{App, CLIENT_TIMEOUT, Stop};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::serve::Service;

const MOST_CONNECTIONS: usize = 512;
/// Those beyond that which are told so. Any more are just closed.
const MOST_TURNED_AWAY: usize = 128;
/// How long one of those may take to send its headers.
const TURNED_AWAY_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_HEADER_BYTES: usize = 64 << 10;
/// How long the calls in hand may take to end once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);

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

    /// Returns after `stop` is asked, once the calls in hand have ended.
    pub fn serve(self, service: &'static Service<'static>, stop: &Stop) -> Result<()> {
        let starting = || "start the server".to_string();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing(starting)?;
        let app = App::new(service, self.token.as_deref(), stop.clone());
        runtime.block_on(async {
            let socket = tokio::net::TcpListener::from_std(self.socket).doing(starting)?;
            let connections = GracefulShutdown::new();
            tokio::spawn(keep_up(app.clone()));
            tokio::select! {
                () = accept(socket, router(&app), &connections) => {}
                () = stop.wait() => {}
            }
            drop(timeout(GRACE, connections.shutdown()).await);
            Result::<()>::Ok(())
        })?;
        // This waits for any sync that has begun.
        drop(runtime);
        Ok(())
    }
}

/// Each second, moves the service's clock on and syncs the journal, until either fails.
async fn keep_up(app: Arc<App>) {
    while app.work(Service::keep_up).is_ok() && app.sync().await.is_ok() {
        sleep(Duration::from_secs(1)).await;
    }
}

/// How a connection is treated, and how many may be treated so at once.
struct Reception {
    permits: Arc<Semaphore>,
    routes: Router,
    header_timeout: Duration,
    keep_alive: bool,
}

impl Reception {
    fn try_admit(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().try_acquire_owned().ok()
    }

    fn spawn(&self, stream: tokio::net::TcpStream, permit: OwnedSemaphorePermit, connections: &GracefulShutdown) {
        // Without it a reply is only slower.
        drop(stream.set_nodelay(true));
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(CLIENT_TIMEOUT));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.header_timeout)
            .keep_alive(self.keep_alive)
            .max_buf_size(MOST_HEADER_BYTES)
            .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(self.routes.clone()));
        let connection = connections.watch(connection);
        tokio::spawn(async move {
            // A connection that fails concerns only its client.
            drop(connection.await);
            drop(permit);
        });
    }
}

async fn accept(socket: tokio::net::TcpListener, routes: Router, connections: &GracefulShutdown) {
    let served = Reception {
        permits: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
        routes,
        header_timeout: CLIENT_TIMEOUT,
        keep_alive: true,
    };
    let turned_away = Reception {
        permits: Arc::new(Semaphore::new(MOST_TURNED_AWAY)),
        routes: Router::new().fallback(async || Refused::busy("connections")),
        header_timeout: TURNED_AWAY_TIMEOUT,
        keep_alive: false,
    };
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // The process is out of files, most likely, and some will be closed.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        if let Some(permit) = served.try_admit() {
            served.spawn(stream, permit, connections);
        } else if let Some(permit) = turned_away.try_admit() {
            turned_away.spawn(stream, permit, connections);
        }
    }
}
