//! When files, disks and pipes fail, a build ends cleanly and leaves the earlier output as it was.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::process::Stdio;

use crate::project::{BINARY, Project};

const SPEC: &str = "sources.e = { path = 'logs/e.csv', time = 't' }\nmatrix = { from = 'e', select = 'x' }";

fn log(rows: u64) -> String {
    (0..rows).fold("t,x\n".into(), |log, row| {
        log + &format!("{},{}\n", 1_735_689_600 + row, row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 9)
    })
}

/// A project that has been built once, and that build's files.
fn built(out: &str) -> (Project, BTreeMap<OsString, Vec<u8>>) {
    let project = Project::new([("spec.toml", SPEC), ("logs/e.csv", &*log(3))]);
    project.hash(out, &[]);
    project.write("logs/e.csv", log(20_000));
    let files = top_files(&project);
    (project, files)
}

fn top_files(project: &Project) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(project.path("")).unwrap().map(Result::unwrap);
    entries.filter_map(|entry| Some((entry.file_name(), fs::read(entry.path()).ok()?))).collect()
}

#[test]
fn a_truncated_file_is_refused_by_name() {
    let (project, before) = built("m.csv");
    project.shell("gzip -k logs/e.csv").succeeded();
    project.write("logs/e.csv.zst", zstd::encode_all(log(20_000).as_bytes(), 1).unwrap());
    project.hash("logs/e.parquet", &[]);
    project.hash("logs/e.arrow", &[]);
    for name in ["logs/e.csv.gz", "logs/e.csv.zst", "logs/e.parquet", "logs/e.arrow"] {
        let whole = fs::read(project.path(name)).unwrap();
        for kept in [5, whole.len() / 2, whole.len() - 1] {
            project.write(name, &whole[..kept]);
            let time = if name.contains("csv") { "sources.e.time=t" } else { "sources.e.time=event_time" };
            let path = format!("sources.e.path={name}");
            project
                .run(&["build", "spec.toml", "-o", "m.csv", "--set", &path, "--set", time])
                .refused(&[name, "cut short"]);
        }
    }
    assert!(top_files(&project) == before);
}

#[test]
fn running_out_of_space_leaves_the_earlier_output() {
    for out in ["m.csv", "m.parquet", "m.arrow"] {
        let (project, before) = built(out);
        project.shell(&format!("ulimit -f 64; backfold build spec.toml -o {out}")).refused(&["cannot write", out]);
        assert!(top_files(&project) == before, "{out}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_stdout_is_an_error() {
    built("m.csv").0.shell("backfold build spec.toml -o - > /dev/full").refused(&["No space left"]);
}

#[test]
fn a_path_that_cannot_be_read_or_written_is_named() {
    let (project, before) = built("m.csv");
    project.shell("ln -s loop.csv logs/loop.csv").succeeded();
    for path in ["logs/loop.csv", "logs/none.csv", "logs/e.csv/inside.csv"] {
        project
            .run(&["build", "spec.toml", "-o", "m.csv", "--set", &format!("sources.e.path={path}")])
            .refused(&[path]);
    }
    project.run(&["build", "spec.toml", "-o", "spec.toml/m.csv"]).refused(&["cannot make the folder spec.toml"]);
    project.run(&["build", "spec.toml", "-o", "logs/e.csv"]).refused(&["would overwrite an input"]);
    project.run(&["build", "spec.toml", "-o", "logs/m.csv", "--set", "sources.e.path=logs/*.csv"]).refused(&[]);
    assert!(top_files(&project) == before);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (project, _) = built("m.csv");
    let mut command = project.command(BINARY);
    let mut child =
        command.args(["build", "spec.toml", "-o", "-"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn control_characters_from_data_never_reach_a_report() {
    let log = "t,x,\u{1b}]0;title\u{7}\n2025-01-01T00:00Z,\u{1b}[2J\u{9b}\u{202e},\u{1b}[H\n\u{1b}[31m,1,2\n";
    let project = Project::new([("spec.toml", SPEC), ("logs/e.csv", log)]);
    let styles = regex::Regex::new("\u{1b}\\[(0|1|9[0-7]|33)m").unwrap();
    for command in [
        "build spec.toml -o m.csv",
        "build spec.toml -o m.csv --set sources.e.max_rejects=1 --json",
        "peek spec.toml e",
        "init logs/e.csv",
    ] {
        // With colour forced, nothing is stripped on the way out, so the only escapes must be our own styles.
        let ran = project.shell(&format!("unset NO_COLOR; CLICOLOR_FORCE=1 backfold {command} 2>&1"));
        let plain = styles.replace_all(&ran.stdout, "").into_owned();
        assert!(plain.contains("\\u001b"), "{command}: {plain}");
        assert!(!plain.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'), "{command}: {plain:?}");
    }
}

#[cfg(not(feature = "lake"))]
#[test]
fn a_plain_build_says_how_to_get_delta_and_s3() {
    let spec = "sources.e = { path = 'e.csv', time = 't' }\nmatrix = { from = 'e' }";
    let project = Project::new([("spec.toml", spec), ("e.csv", "t\n2025-01-01\n"), ("table/_delta_log/0.json", "")]);
    for (path, out) in [("table", "m.csv"), ("s3://lake/e.csv", "m.csv"), ("e.csv", "s3://lake/m.csv")] {
        let path = format!("sources.e.path={path}");
        project.run(&["build", "spec.toml", "-o", out, "--set", &path]).refused(&["--features lake"]);
    }
}
