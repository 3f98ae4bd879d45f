//! A scratch folder in which the binary runs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value as Json;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_backfold");

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The repository's files that match a pattern, of which there must be some.
pub fn files(pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(repository().to_str().unwrap()));
    let found: Vec<PathBuf> = glob::glob(&pattern).unwrap().map(Result::unwrap).collect();
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

pub struct Project(TempDir);

pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        files.into_iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn with_fixtures() -> Project {
        let project = Project::new([]);
        for file in files("fixtures/*/*") {
            project.write(file.strip_prefix(repository()).unwrap(), fs::read(&file).unwrap());
        }
        project
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    pub fn json(&self, name: &str) -> Json {
        serde_json::from_str(&self.read(name).unwrap()).unwrap()
    }

    /// A program with the binary on its path, in a time zone that must never matter.
    pub fn command(&self, program: &str) -> Command {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("PATH", path).env("TZ", "Pacific/Chatham").env("NO_COLOR", "1");
        command.stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::from(self.command(BINARY).args(args))
    }

    pub fn shell(&self, script: &str) -> Ran {
        Ran::from(self.command("sh").args(["-c", script]))
    }

    /// Builds `spec.toml`, and gives the matrix's hash.
    pub fn hash(&self, out: &str, args: &[&str]) -> String {
        self.run(&[&["build", "spec.toml", "-o", out], args].concat()).succeeded();
        self.json(&format!("{out}.manifest.json"))["hash"].as_str().unwrap().into()
    }
}

impl From<&mut Command> for Ran {
    fn from(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Ran {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn refused(self, words: &[&str]) {
        assert_eq!(self.status, Some(2), "{}", self.stderr);
        assert!(!self.stderr.contains("a bug in backfold"), "{}", self.stderr);
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "no {word:?} in {}", self.stderr));
    }
}
