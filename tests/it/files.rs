//! Which files a source reads, and how a matrix gets to its place.

use std::fs;
use std::os::unix::fs::symlink;

use crate::project::Project;

/// A project whose files each hold one row, with the file's place in `names` as `x`.
fn logs(names: &[&str]) -> Project {
    let project = Project::new([]);
    for (number, name) in names.iter().enumerate() {
        project.write(name, format!("t,x\n2025-01-01,{number}\n"));
    }
    project
}

fn link(project: &Project, name: &str, target: &str) {
    fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
    symlink(target, project.path(name)).unwrap();
}

/// The matrix's rows, without their times. Both arguments are TOML.
fn rows(project: &Project, path: &str, select: &str) -> Vec<String> {
    let spec = format!("sources.e = {{ path = {path}, time = 't' }}\nmatrix = {{ from = 'e', select = {select} }}");
    project.write("spec.toml", spec);
    project.hash("m.arrow", &[]);
    let matrix = project.run(&["build", "spec.toml", "-o", "-"]).succeeded().stdout;
    matrix.lines().skip(1).map(|line| line.split_once(',').unwrap().1.into()).collect()
}

/// The files in the manifest of the last build, which must build again from them.
fn inputs(project: &Project) -> Vec<String> {
    project.run(&["verify", "m.arrow", "--rebuild"]).succeeded();
    let manifest = project.json("m.arrow.manifest.json");
    manifest["inputs"].as_array().unwrap().iter().map(|input| input["path"].as_str().unwrap().into()).collect()
}

#[test]
fn a_file_with_many_names_is_read_once_by_its_own() {
    let project = logs(&["log/feb/b.csv", "log/jan.csv", "outside/c.csv"]);
    link(&project, "log/current.csv", "jan.csv");
    link(&project, "log/current", "jan.csv");
    link(&project, "log/active", "feb");
    link(&project, "log/feb/back", "..");
    link(&project, "log/mar.csv", "../outside/c.csv");
    fs::hard_link(project.path("log/jan.csv"), project.path("log/kept.csv")).unwrap();
    for path in ["'log'", "'log/**/*.csv'", "['log/*', 'log/active/b.csv']"] {
        assert_eq!(rows(&project, path, "'x'"), ["0", "1", "2"], "{path}");
        assert_eq!(inputs(&project), ["log/feb/b.csv", "log/jan.csv", "log/mar.csv"], "{path}");
    }
}

#[test]
fn a_link_to_a_partition_is_no_partition() {
    let project = logs(&["log/k=old/a.csv", "log/k=recent/a.csv"]);
    link(&project, "log/k=latest", "k=recent");
    assert_eq!(rows(&project, "'log'", "['x', 'k']"), ["0,old", "1,recent"]);
    assert_eq!(inputs(&project), ["log/k=old/a.csv", "log/k=recent/a.csv"]);
}

#[test]
fn partitions_that_share_their_storage_keep_their_rows() {
    let project = logs(&["log/all/a.csv", "log/k=c/b.csv"]);
    link(&project, "log/k=a/a.csv", "../all/a.csv");
    link(&project, "log/k=b/a.csv", "../all/a.csv");
    fs::create_dir(project.path("log/k=d")).unwrap();
    fs::hard_link(project.path("log/k=c/b.csv"), project.path("log/k=d/b.csv")).unwrap();
    assert_eq!(rows(&project, "'log'", "['x', 'k']"), ["0,a", "0,b", "1,c", "1,d"]);
    assert_eq!(inputs(&project).len(), 4);
}

#[test]
fn a_folder_s_key_is_unescaped_like_its_value() {
    let project = logs(&["log/a%3Ab%20c=d%3De/a.csv"]);
    assert_eq!(rows(&project, "'log'", r#"'"a:b c"'"#), ["d=e"]);
}

#[test]
fn escapes_that_are_not_utf8_stay_apart() {
    let project = logs(&["log/k=%E8/a.csv", "log/k=%E9/a.csv"]);
    assert_eq!(rows(&project, "'log'", "'k'"), ["%E8", "%E9"]);
}

#[test]
fn patterns_match_by_level() {
    let project = logs(&["log/a.csv", "log/b/c.csv", "log/b/d/e.csv", "log/.f/g.csv", "log/_h.csv"]);
    for (path, expected) in [
        ("'log/*.csv'", &["0"][..]),
        ("'./l?g/*/'", &["1", "2"]),
        ("'*/b/../[a-c].csv'", &["0"]),
        ("'**/d/*.csv'", &["2"]),
        ("'log/**/*.csv'", &["0", "1", "2"]),
        ("'log/**'", &["0", "1", "2"]),
        ("'log/_*'", &["4"]),
    ] {
        assert_eq!(rows(&project, path, "'x'"), expected, "{path}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_is_matched_like_any_other() {
    use std::os::unix::ffi::OsStrExt;
    let project = logs(&["log/a.csv"]);
    project.write(std::ffi::OsStr::from_bytes(b"log/r\xe9sum\xe9.doc"), "no log");
    assert_eq!(rows(&project, "'log/*.csv'", "'x'"), ["0"]);
    project.write(std::ffi::OsStr::from_bytes(b"log/\xe9t\xe9/f\xe9vrier.csv"), "t,x\n2025-02-01,1\n");
    assert_eq!(rows(&project, "'log/**/*.csv'", "'x'"), ["0", "1"]);
    project.shell("cd log/*t*/ && backfold build ../../spec.toml -o m.csv").refused(&["picked up as an input"]);
    project.write(std::ffi::OsStr::from_bytes(b"log/k=\xe9/a.csv"), "t,x\n2025-02-01,2\n");
    project.run(&["build", "spec.toml", "-o", "-"]).refused(&["expected UTF-8", r"k=\xE9"]);
}

/// A library that is loaded before the C library, and prints each sync.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
const SPY: &str = r#"
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    struct stat status;
    fstat(file, &status);
    int placed = !access("m.csv", F_OK) + !access("m.csv.manifest.json", F_OK);
    dprintf(2, "spy: a %s, with %d in place\n", S_ISDIR(status.st_mode) ? "folder" : "file", placed);
    return syscall(SYS_fsync, file);
}
"#;

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn files_are_synced_before_their_renames_and_the_folder_after() {
    let project = logs(&["a.csv"]);
    project.write("spec.toml", "sources.e = { path = 'a.csv', time = 't' }\nmatrix = { from = 'e', select = 'x' }");
    project.write("spy.c", SPY);
    let script = "cc -shared -fPIC spy.c -o spy.so && LD_PRELOAD=./spy.so backfold build spec.toml -o m.csv";
    let said = project.shell(script).succeeded().stderr;
    let syncs = said.lines().filter_map(|line| line.strip_prefix("spy: "));
    assert_eq!(
        Vec::from_iter(syncs),
        ["a file, with 0 in place", "a file, with 0 in place", "a folder, with 2 in place"]
    );
}

#[test]
fn peek_shows_the_fields_of_items_that_the_spec_reads() {
    let spec = "sources.e = { path = 'e.jsonl', time = 't' }\nevents.i = { from = 'e', unnest = 'items' }\n\
                matrix = { from = 'i', select = 'items.sku' }";
    let project = Project::new([("spec.toml", spec), ("e.jsonl", r#"{"t":"2025-01-01","items":[{"sku":"mug"}]}"#)]);
    for stream in ["e", "i"] {
        assert!(project.run(&["peek", "spec.toml", stream]).succeeded().stdout.contains("mug"));
    }
}
