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
