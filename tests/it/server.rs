//! A server on a free port of loopback, and a client of it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value as Json;

use crate::project::{BINARY, Project};

pub struct Server {
    pub process: Child,
    pub client: Client,
}

#[derive(Clone)]
pub struct Client {
    pub address: String,
    agent: ureq::Agent,
}

pub const SERVE: [&str; 6] = ["serve", "spec.toml", "--journal", "journal", "--listen", "127.0.0.1:0"];

impl Server {
    /// Its stderr goes to the file `stderr`.
    pub fn start(project: &Project, more: &[&str]) -> Server {
        Server::from(project, project.command(BINARY).args(SERVE).args(more))
    }

    pub fn from(project: &Project, command: &mut Command) -> Server {
        let stderr = File::create(project.path("stderr")).unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("Listening on http://").map(String::from);
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let server = Server { process, client: Client { address: address.unwrap_or_default(), agent } };
        assert!(!server.client.address.is_empty(), "{}", project.read("stderr").unwrap());
        server
    }

    pub fn terminate(&self) {
        assert!(Command::new("sh").args(["-c", &format!("kill {}", self.process.id())]).status().unwrap().success());
    }

    pub fn stop(mut self) {
        self.terminate();
        assert_eq!(self.process.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

impl Client {
    /// A POST if there is a body. Gives the status and the reply.
    pub fn call(
        &self,
        route: &str,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
    ) -> Result<(u16, String), ureq::Error> {
        let request = ureq::http::Request::builder().uri(format!("http://{}{route}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut reply = match body {
            Some(body) => self.agent.run(request.method("POST").body(body).unwrap()),
            None => self.agent.run(request.body(()).unwrap()),
        }?;
        Ok((reply.status().as_u16(), reply.body_mut().read_to_string()?))
    }

    pub fn get(&self, route: &str) -> String {
        self.call(route, &[], None).unwrap().1
    }

    pub fn send(&self, route: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        self.call(route, &[], Some(body.as_ref())).unwrap()
    }

    /// The lines of a reply with the status 200.
    #[track_caller]
    pub fn lines(&self, route: &str, rows: &[Json]) -> Vec<Json> {
        let (status, text) = self.send(route, rows.iter().map(|row| format!("{row}\n")).collect::<String>());
        assert_eq!(status, 200, "{text}");
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn post(&self, rows: &[Json]) -> Json {
        self.lines("/v1/events/e", rows).remove(0)
    }

    #[track_caller]
    pub fn ask(&self, row: Json) -> Json {
        self.lines("/v1/features", &[row]).remove(0)
    }
}
