//! Rows to score: `--at` and `--no-labels`.

use crate::project::Project;

const SPEC: &str = r#"
sources.e = { path = "e.csv", time = "t", max_rejects = 5 }
sources.outcomes = { path = "outcomes.csv", time = "t" }
snapshots.s = { from = "e", key = "k", every = "day", start = "2025-01-02", end = "2025-01-04" }
features.f = { from = "e", key = "k", windows = "1d", select = ["count(*) AS n", "last(y) AS y"] }
labels.own = { from = "e", key = "k", horizon = "1d", select = "sum(y) AS sum" }
labels.l = { from = "outcomes", key = "k", horizon = "1d", select = "count(*) AS n" }
matrix = { from = "s", ids = "k", select = "f.*", labels = ["l.*", "own.*"], split.test = "2025-01-03" }
"#;
const LOG: &str = "t,k,y\n2025-01-01T10:00Z,a,1\n2025-01-02T10:00Z,a,2\n2025-01-02T11:00Z,a,heavy\n\
                   2025-01-02T20:00Z,b,3\n2025-01-05T10:00Z,a,4\n";

fn project() -> Project {
    Project::new([("spec.toml", SPEC), ("e.csv", LOG), ("outcomes.csv", "t,k\n2025-01-09T00:00Z,a\n")])
}

fn rows(project: &Project, more: &[&str]) -> String {
    project.run(&[&["build", "spec.toml", "-o", "-"], more].concat()).succeeded().stdout
}

#[test]
fn the_rows_at_a_tick_are_those_of_training_and_need_no_source_of_labels() {
    let project = project();
    let training = rows(&project, &[]);
    std::fs::remove_file(project.path("outcomes.csv")).unwrap();
    let at = rows(&project, &["--at", "2025-01-03"]);
    // Only a label needs `y` as a number, and that still costs the row with a word in it.
    assert_eq!(at, "event_time,k,f_n_1d,f_y_1d\n2025-01-03T00:00:00Z,a,1,2\n2025-01-03T00:00:00Z,b,1,3\n");
    let unlabeled = rows(&project, &["--no-labels"]);
    assert_eq!(unlabeled.lines().count(), training.lines().count());
    assert!(unlabeled.lines().zip(training.lines()).all(|(own, whole)| whole.starts_with(own)));
    assert!(at.lines().all(|line| unlabeled.contains(line)));
}

#[test]
fn an_instant_off_the_schedule_has_rows_and_is_rebuilt_from_its_manifest() {
    let project = project();
    project.hash("new/folder/m.csv", &["--at", "2025-01-05T12:30Z"]);
    assert!(project.read("new/folder/m.csv").unwrap().ends_with("12:30:00Z,a,1,4\n2025-01-05T12:30:00Z,b,0,\n"));
    assert_eq!(project.json("new/folder/m.csv.manifest.json")["options"]["at"], "2025-01-05T12:30:00Z");
    project.run(&["verify", "new/folder/m.csv", "--rebuild"]).succeeded();
}

#[test]
fn a_stale_source_and_a_matrix_of_events_are_refused() {
    let project = project();
    let at = ["build", "spec.toml", "-o", "m.csv", "--at", "2025-02-01"];
    project.run(&[&at[..], &["--allow-stale"]].concat()).succeeded();
    project.run(&at).refused(&["`sources.e` is stale at 2025-02-01", "--allow-stale"]);
    project.run(&[&at[..], &["--set", "matrix.from=e"]].concat()).refused(&["--no-labels --since"]);
}

#[test]
fn a_stalled_feed_is_told_of_though_it_has_rows_far_in_the_future() {
    let project = project();
    project.write("e.csv", format!("{LOG}2052-01-05T10:00Z,a,4\n2053-01-05T10:00Z,a,4\n"));
    let told = |at: &str| project.run(&["build", "spec.toml", "-o", "m.csv", "--at", at]).succeeded().stderr;
    for _ in ["built", "up to date"] {
        assert!(told("2025-03-01").contains("no row between 2025-01-05T10:00:00Z and 2052-01-05T10:00:00Z"));
    }
    assert!(!told("2025-01-06").contains("stale"));
}

#[test]
fn whatever_leads_a_feature_to_a_source_opens_it() {
    let sections = r#"
        sources.e = { path = "e.csv", time = "t" }
        sources.o = { path = "o.jsonl", time = "t" }
        sources.absent = { path = "absent.csv", time = "t" }
        tables.p = { path = "p.csv", key = "k" }
        tables.q = { path = "q.csv", key = "maker" }
        events.joined = { from = "e", select = ["p.price AS price", "late.n AS only_for_labels"] }
        events.items = { from = "o", unnest = "items" }
        events.once = { from = "o", distinct = "k" }
        features.late = { from = "absent", select = "count(*) AS n" }
        features.argument = { from = "e", key = "k", select = "sum(p.price) AS x" }
        features.filtered = { from = "e", key = "k", where = "p.price > 1", select = "count(*) AS x" }
        features.stream = { from = "joined", key = "k", select = "sum(price) AS x" }
        features.unnested = { from = "items", key = "k", select = "sum(items.n) AS x" }
        features.firsts = { from = "once", key = "k", select = "max(q(maker).rank) AS x" }
    "#;
    let project = Project::new([
        ("e.csv", "t,k\n2025-01-01T10:00Z,a\n2025-01-02T10:00Z,a\n"),
        ("o.jsonl", r#"{"t": "2025-01-01T10:00Z", "k": "a", "maker": "m", "items": [{"n": 3}, {"n": 4}]}"#),
        ("p.csv", "k,price,maker\na,10,m\n"),
        ("q.csv", "maker,rank\nm,2\n"),
    ]);
    let last_values = [
        ("select = 'p.price'", "10"),
        ("select = 'q(p.maker).rank'", "2"),
        ("select = 'k', where = 'p.price > 1'", "a"),
        ("select = 'argument.x'", "10"),
        ("select = 'filtered.x'", "1"),
        ("select = 'stream.x'", "10"),
        ("select = 'unnested.x'", "7"),
        ("select = 'firsts.x'", "2"),
    ];
    for (entries, value) in last_values {
        project.write("spec.toml", format!("{sections}\nmatrix = {{ from = 'e', {entries} }}"));
        let rows = rows(&project, &["--no-labels"]);
        assert!(rows.ends_with(&format!("2025-01-02T10:00:00Z,{value}\n")), "{entries}: {rows}");
    }
}
