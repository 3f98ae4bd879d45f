//! One connection to Redis, whose errors say what to try.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use redis::{ErrorKind, FromRedisValue, IntoConnectionInfo, RedisError, RedisResult, ServerErrorKind, Value};

use super::{Destination, Name};
use crate::base::diagnostic::{Diagnostic, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// The keys that one step of a scan looks at. Redis serves nobody else meanwhile.
const SCAN_STEP: usize = 1000;

pub struct Connection<'a> {
    to: &'a Destination,
    pub name: &'a Name,
    redis: redis::Connection,
}

/// Commands in Redis's protocol, to be sent together.
#[derive(Default)]
pub struct Commands {
    bytes: Vec<u8>,
    pub count: usize,
}

impl Commands {
    /// Starts one, whose name and arguments must follow as so many words.
    pub fn start(&mut self, words: usize) {
        self.count += 1;
        self.head(b'*', words);
    }

    #[inline]
    pub fn word(&mut self, word: &str) {
        self.head(b'$', word.len());
        self.bytes.extend_from_slice(word.as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn head(&mut self, kind: u8, length: usize) {
        self.bytes.push(kind);
        self.bytes.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }
}

fn connect(to: &Destination) -> RedisResult<redis::Connection> {
    let mut info = to.url.as_str().into_connection_info()?;
    if let Some(password) = to.password.as_ref().filter(|_| info.redis_settings().password().is_none()) {
        let settings = info.redis_settings().clone().set_password(password);
        info = info.set_redis_settings(settings);
    }
    // The library's own timeout leaves out the handshake of TLS, which a server without TLS never answers.
    let client = redis::Client::open(info)?;
    let (sender, connected) = mpsc::channel();
    std::thread::spawn(move || drop(sender.send(client.get_connection())));
    let no_answer = |_| io::Error::new(io::ErrorKind::TimedOut, "it has not answered in 10 s");
    let connection = connected.recv_timeout(CONNECT_TIMEOUT).map_err(no_answer)??;
    connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
    connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
    Ok(connection)
}

fn explained(error: &RedisError, to: &Destination) -> Error {
    const FOR_PASSWORD: &str = "give the password in BACKFOLD_REDIS_PASSWORD, and any user as redis://USER@HOST:PORT";
    let help = match (error.kind(), error.code()) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => Some(FOR_PASSWORD),
        (ErrorKind::Server(ServerErrorKind::ReadOnly), _) => Some("this is a replica: give the address of its primary"),
        (ErrorKind::Server(ServerErrorKind::CrossSlot), _) => Some("Redis Cluster is not supported"),
        _ if error.is_cluster_error() => Some("Redis Cluster is not supported"),
        (_, Some("OOM")) => Some("it needs room for three generations: the current, the previous and the new one"),
        (_, Some("WRONGTYPE")) => Some("something else has keys under this name: give another --name"),
        (ErrorKind::Io, _) if to.url.starts_with("rediss") => Some(
            "check the address, and that the server has TLS; for a private authority, set SSL_CERT_FILE to its certificate",
        ),
        (ErrorKind::Io, _) => Some("check the address; a server with TLS needs rediss://"),
        _ => None,
    };
    let mut failure = Diagnostic::new(format!("cannot use Redis at {}: {error}", to.address));
    failure.help.extend(help.map(String::from));
    failure.into()
}

impl<'a> Connection<'a> {
    pub fn open(to: &'a Destination) -> Result<Connection<'a>> {
        Ok(Connection { redis: connect(to).map_err(|error| explained(&error, to))?, to, name: &to.name })
    }

    pub fn with<T>(&mut self, work: impl FnOnce(&mut redis::Connection) -> RedisResult<T>) -> Result<T> {
        work(&mut self.redis).map_err(|error| explained(&error, self.to))
    }

    pub fn ask<T: FromRedisValue>(&mut self, command: &redis::Cmd) -> Result<T> {
        self.with(|redis| command.query(redis))
    }

    /// Does not wait for their replies.
    pub fn send(&mut self, commands: &Commands) -> Result<()> {
        self.with(|redis| redis.send_packed_command(&commands.bytes))
    }

    /// The next reply to what was sent. It may be an error of the server's.
    pub fn reply(&mut self) -> Result<Value> {
        self.with(redis::Connection::recv_response)
    }

    /// Takes so many replies, and fails for an error among them. It then also waits for those that are `outstanding` after
    /// them, so that no command takes effect once it has failed.
    pub fn expect_success(&mut self, replies: usize, outstanding: usize) -> Result<()> {
        self.with(|redis| {
            for taken in 1..=replies {
                if let Err(error) = redis.recv_response()?.extract_error() {
                    (taken..replies + outstanding).try_for_each(|_| redis.recv_response().map(drop))?;
                    return Err(error);
                }
            }
            Ok(())
        })
    }

    /// Hands `each` the keys that start with some text, a few at a time. A key may come twice.
    pub fn scan(&mut self, prefix: &str, mut each: impl FnMut(&mut Self, Vec<Vec<u8>>) -> Result<()>) -> Result<()> {
        let mut cursor = 0_u64;
        loop {
            let mut step = redis::cmd("SCAN");
            step.arg(cursor).arg("MATCH").arg(format!("{prefix}*")).arg("COUNT").arg(SCAN_STEP);
            let (next, keys) = self.ask(&step)?;
            each(self, keys)?;
            cursor = next;
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}
