//! Runs the `console` blocks of the README, the docs and `tests/transcripts`, and compares all that they print.
//!
//! A page runs from top to bottom in one folder, which starts with the fixtures. A block after a line that ends in
//! `` `NAME`: `` is the file NAME; if that is a fixture, the two must agree. Stderr goes where stdout does, and a failed
//! command ends with its exit status. `BLESS=1 cargo test` rewrites the pages with what is printed now. A block that
//! runs Python is left to `tests/python/test_lookahead.py`.

use std::fs;

use rayon::prelude::*;
use regex::{Captures, Regex};

use crate::project::{Project, files};

fn transcript(project: &Project, block: &str) -> String {
    let run = |command: &str| {
        let ran = project.shell(&format!("exec 2>&1; {command}"));
        let status = ran.status.filter(|status| *status != 0).map(|status| format!("[exit status {status}]\n"));
        format!("$ {command}\n{}{}", ran.stdout, status.unwrap_or_default())
    };
    block.lines().filter_map(|line| line.strip_prefix("$ ")).map(run).collect()
}

/// The page with its transcripts as they are now.
fn replay(page: &str) -> String {
    let project = Project::with_fixtures();
    let blocks = Regex::new(r"(?ms)(?:`([\w./=-]+\.\w+)`:\n\n)?^```(\w*)\n(.*?)^```$").unwrap();
    let replayed = blocks.replace_all(page, |found: &Captures<'_>| {
        let whole = found.get(0).unwrap();
        let body = found.get(3).unwrap();
        let now = match found.get(1).map(|name| name.as_str()) {
            _ if body.as_str().contains(" -- python ") => body.as_str().into(),
            _ if &found[2] == "console" => transcript(&project, body.as_str()),
            Some(name) if name.starts_with("fixtures/") => project.read(name).unwrap(),
            Some(name) => {
                project.write(name, body.as_str());
                body.as_str().into()
            }
            None => body.as_str().into(),
        };
        format!("{}{now}```", &page[whole.start()..body.start()])
    });
    replayed.into()
}

#[test]
fn pages_show_what_the_binary_prints() {
    let pages = ["README.md", "docs/*.md", "tests/transcripts/*.md"].map(files).concat();
    let outdated = |path: &std::path::PathBuf| {
        let page = fs::read_to_string(path).unwrap();
        let now = replay(&page);
        if std::env::var_os("BLESS").is_some() {
            fs::write(path, &now).unwrap();
            return None;
        }
        let (line, (was, is)) = (1..).zip(page.lines().zip(now.lines())).find(|(_, (was, is))| was != is)?;
        Some(format!("{}:{line}\n  has    {was}\n  prints {is}", path.display()))
    };
    let outdated: Vec<String> = pages.par_iter().filter_map(outdated).collect();
    assert!(outdated.is_empty(), "{}", outdated.join("\n"));
}
