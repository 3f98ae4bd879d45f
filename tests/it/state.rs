//! Saved state: whatever happens to it or to the logs, a build gives the files of one that has none.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use crate::project::{BINARY, Project};
use crate::server::Server;

const SPEC: &str = r#"
sources.e = { path = "log", time = "t", id = "id", max_rejects = 100 }
sources.o = { path = "o.csv", time = "t" }
tables.shops = { path = "shops.csv", key = "shop" }
features.f = { from = "e", key = "k", windows = ["2d", "all"], select = ["sum(x) AS s", "median(x) AS m", "last(shops.kind) AS l"] }
features.g = { from = "e", key = "shop", select = "avg(f.s_2d) AS a" }
features.h = { from = "o", select = "count(*) AS n" }
matrix = { from = "e", ids = "id", select = ["f.*", "g.*", "h.*"] }
"#;
const HEADER: &str = "id,t,k,shop,x\n";

fn rows_of(day: u32) -> String {
    let row = |row: u32| {
        let x = if row == 7 && day.is_multiple_of(5) { "n.a".into() } else { format!("{}.5", row * day % 17) };
        format!("{},2025-01-{day:02}T{:02}:00Z,k{},s{},{x}\n", 100 * day + row, row % 24, row % 5, row % 3)
    };
    (0..40).map(row).collect()
}

fn deliver(project: &Project, day: u32) {
    project.write(format!("log/{day:02}.csv"), format!("{HEADER}{}", rows_of(day)));
}

/// Twenty days, with a state that stands at the last.
fn project() -> Project {
    let project = Project::new([
        ("spec.toml", SPEC),
        ("o.csv", "t\n2025-01-01T00:00Z\n2025-02-01T00:00Z\n"),
        ("shops.csv", "shop,kind\ns0,a\ns1,b\n"),
    ]);
    (1..=20).for_each(|day| deliver(&project, day));
    assert_eq!(night(&project, 20).files_read, 21);
    project
}

struct Night {
    files_read: u64,
    /// The warnings that a build without the state does not give.
    told: String,
}

fn arguments(day: u32, out: &str) -> Vec<String> {
    ["build", "spec.toml", "--force", "--json", "-o", out, "--since", &format!("2025-01-{day:02}")]
        .map(String::from)
        .into()
}

fn run(project: &Project, day: u32, out: &str, more: &[&str]) -> crate::project::Ran {
    crate::project::Ran::from(project.command(BINARY).args(arguments(day, out)).args(more)).succeeded()
}

fn written(project: &Project, out: &str) -> [Option<Vec<u8>>; 3] {
    ["", ".manifest.json", ".rejects.jsonl"].map(|ending| fs::read(project.path(format!("{out}{ending}"))).ok())
}

#[track_caller]
fn night(project: &Project, day: u32) -> Night {
    let plain = run(project, day, "plain/m.parquet", &[]);
    let ran = run(project, day, "saved/m.parquet", &["--state", "state"]);
    assert!(written(project, "plain/m.parquet") == written(project, "saved/m.parquet"));
    assert!(plain.stderr.lines().all(|line| ran.stderr.contains(line)), "{}", ran.stderr);
    let summary: Json = serde_json::from_str(&ran.stdout).unwrap();
    let told = ran.stderr.lines().filter(|line| !plain.stderr.contains(line)).collect();
    Night { files_read: summary["state"]["files_read"].as_u64().unwrap(), told }
}

impl Night {
    #[track_caller]
    fn read(self, files: u64, words: &str) {
        assert_eq!(self.files_read, files, "{}", self.told);
        assert!(self.told.contains(words) && self.told.is_empty() == words.is_empty(), "{}", self.told);
    }
}

#[test]
fn a_night_reads_its_new_files_with_their_late_rows_and_repeats() {
    let project = project();
    deliver(&project, 21);
    night(&project, 21).read(1, "");
    project.write("log/00-late.csv", format!("{HEADER}1,2025-01-19T10:00Z,k1,s1,4.5\n{}", rows_of(20)));
    project.write("log/21-again.csv", format!("{HEADER}{}", rows_of(2)));
    night(&project, 21).read(2, "");
    night(&project, 19).read(0, "");
    for day in 22..=31 {
        deliver(&project, day);
        night(&project, day).read(1, "");
    }
}

#[test]
fn what_cannot_be_folded_in_is_read_again_with_the_reason() {
    let project = project();
    project.write("log/late.csv", format!("{HEADER}1,2025-01-02T10:00Z,k1,s1,4.5\n"));
    night(&project, 20).read(21, "`sources.e` is read again from its start: a new row is from 2025-01-02T10:00:00Z");
    project.write("log/typed.csv", format!("{HEADER}x,2025-01-20T10:00Z,k1,s1,4.5\n"));
    night(&project, 20).read(22, "other types");
    fs::remove_file(project.path("log/03.csv")).unwrap();
    night(&project, 20).read(21, "log/03.csv is no longer among its files");
    project.write("o.csv", "t\n2025-01-03T00:00Z\n2025-02-01T00:00Z\n");
    night(&project, 20).read(1, "o.csv has changed");
    project.write("shops.csv", "shop,kind\ns0,c\ns1,b\n");
    night(&project, 20).read(21, "`tables.shops`");
    night(&project, 5).read(22, "starts over: it serves runs from 2025-01-17");
    project.write("spec.toml", SPEC.replace("sum(x)", "max(x)"));
    night(&project, 20).read(22, "starts over: the spec has changed");
    fs::remove_dir_all(project.path("state")).unwrap();
    night(&project, 20).read(22, "");
}

#[test]
fn a_change_that_keeps_the_size_and_the_time_is_noticed_and_a_copy_is_none() {
    let project = project();
    sleep(Duration::from_millis(50));
    night(&project, 20).read(0, "");
    project.shell("cp -p log/04.csv old && sed s/k1/k2/ old > log/04.csv && touch -r old log/04.csv").succeeded();
    night(&project, 20).read(20, "log/04.csv has changed");
    project.shell("mv log moved && cp -r moved log").succeeded();
    night(&project, 20).read(0, "");
}

#[test]
fn a_build_that_fails_says_what_it_would_without_the_state_and_leaves_that() {
    let project = project();
    project.write("log/21.csv", format!("{HEADER}301,2025-01-21T01:00Z,k1,s1,4.5\n"));
    let failed =
        |more: &[&str]| project.run(&[&["build", "spec.toml", "-o", "-", "--since", "2025-01-21"], more].concat());
    assert_eq!(failed(&["--state", "state"]).stderr, failed(&[]).stderr);
    failed(&["--state", "state"]).refused(&["two different rows with the id `301`", "log/03.csv, line 3"]);
    deliver(&project, 21);
    night(&project, 21).read(1, "");
    failed(&["--state", "s3://bucket/state"]).refused(&["not on this machine"]);
}

fn state_files(project: &Project) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(fs::read_dir(project.path("state")).unwrap().map(|entry| entry.unwrap().path()));
    files.retain(|file| fs::metadata(file).unwrap().len() > 0);
    files.sort();
    files
}

#[test]
fn state_that_is_cut_altered_or_lacks_a_file_changes_nothing() {
    let project = project();
    project.shell("cp -r state good").succeeded();
    deliver(&project, 21);
    project.write("log/again.csv", format!("{HEADER}{}", (1..20).map(rows_of).collect::<String>()));
    run(&project, 19, "plain/m.parquet", &[]);
    let mut noticed = 0;
    for round in 0..45_usize {
        project.shell("rm -r state && cp -r good state").succeeded();
        let files = state_files(&project);
        let file = &files[round / 3 % files.len()];
        let mut bytes = fs::read(file).unwrap();
        let place = (round + 1) * 2_654_435_761 % bytes.len();
        match round % 3 {
            0 => bytes.truncate(place),
            _ => bytes[place] ^= 1 << (round % 8),
        }
        if round % 9 == 8 { fs::remove_file(file) } else { fs::write(file, bytes) }.unwrap();
        let ran = run(&project, 19, "saved/m.parquet", &["--state", "state"]);
        assert!(written(&project, "plain/m.parquet") == written(&project, "saved/m.parquet"), "{}", file.display());
        noticed += usize::from(ran.stderr.contains("starts over") && ran.stderr.contains("is damaged"));
    }
    assert!(noticed > 30, "{noticed}");
}

#[test]
fn fifty_kills_while_the_state_is_written_change_nothing() {
    let project = project();
    project.shell("cp -r state good").succeeded();
    (21..=31).for_each(|day| deliver(&project, day));
    run(&project, 31, "plain/m.parquet", &[]);
    let count = || fs::read_dir(project.path("state")).unwrap().count();
    for round in 0..50 {
        project.shell("rm -r state && cp -r good state").succeeded();
        let before = count();
        let mut command = project.command(BINARY);
        command.args(arguments(31, "killed/m.parquet")).args(["--state", "state"]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        // Each round waits for another number of new pieces, and then a little longer.
        while count() <= before + round % 6 && child.try_wait().unwrap().is_none() {}
        let start = Instant::now();
        while start.elapsed() < Duration::from_micros(100 * round as u64) {}
        drop((child.kill(), child.wait()));
        let ran = run(&project, 31, "saved/m.parquet", &["--state", "state"]);
        assert!(written(&project, "plain/m.parquet") == written(&project, "saved/m.parquet"));
        assert!(!ran.stderr.contains("starts over"), "{}", ran.stderr);
    }
}

#[test]
fn runs_that_race_take_turns() {
    let project = project();
    (21..=23).for_each(|day| deliver(&project, day));
    std::thread::scope(|scope| {
        for day in [21, 22, 23, 22] {
            let project = &project;
            scope.spawn(move || {
                let ran = run(project, day, &format!("{day}/m.parquet"), &["--state", "state"]);
                assert!(!ran.stderr.contains("state"), "{}", ran.stderr);
            });
        }
    });
    for day in 21..=23 {
        run(&project, day, "plain/m.parquet", &[]);
        assert!(written(&project, "plain/m.parquet") == written(&project, &format!("{day}/m.parquet")));
    }
}

#[test]
fn a_server_starts_from_the_state_of_a_build_and_a_build_goes_on_from_the_server() {
    let project = project();
    let event = |id: u32, day: u32| json!({ "id": id, "t": format!("2025-01-{day:02}T01:00Z"), "k": "k1", "shop": "s1", "x": 3.5 });
    let start = || {
        let server = Server::start(&project, &["--replay", "--state", "state"]);
        let told = project.read("stderr").unwrap();
        assert!(!told.contains("state") && !told.contains("read again"), "{told}");
        server
    };
    let server = start();
    let receipt = server.client.post(&[event(1, 12), event(2, 21), event(301, 3), event(401, 21)]);
    assert_eq!([&receipt["accepted"], &receipt["repeated"], &receipt["rejected"]], [1, 1, 2], "{receipt}");
    server.client.ask(event(3, 22));
    server.stop();
    for day in 23..=30 {
        let server = start();
        assert_eq!(server.client.post(&[event(2, 21), event(day, day)])["accepted"], 1);
        server.client.ask(event(0, day + 1));
        if day % 2 == 0 {
            server.stop();
        }
    }
    assert!(project.run(&["verify", "journal"]).succeeded().stdout.starts_with("Verified"));
    let with_journal =
        SPEC.replace(r#""log""#, r#"["log", "journal"]"#).replace(r#""o.csv""#, r#"["o.csv", "journal"]"#);
    project.write("spec.toml", with_journal);
    assert_eq!(night(&project, 30).told, "");
    night(&project, 31).read(0, "");
}
