//! Builds with too little memory for their logs.

use crate::project::Project;

const SPEC: &str = r#"
sources.e = { path = "e.csv", time = "t", id = "id" }
features.user = { from = "e", key = "user", windows = ["all"], select = ["sum(x) AS total", "last(id) AS id"] }
matrix = { from = "e", where = "x % 50 = 0", ids = "id", select = "user.*" }
"#;

/// Out of order, and with nearly all rows on one key.
fn project(rows: u64) -> Project {
    let line =
        |row: u64| format!("e{row},{},u{},{row}\n", 1_735_689_600 + row * 7919 % rows, (row % 100).saturating_sub(95));
    let project = Project::new([
        ("spec.toml", SPEC),
        ("e.csv", &*format!("id,t,user,x\n{}", (0..rows).map(line).collect::<String>())),
    ]);
    project.shell("mkdir spill").succeeded();
    project
}

#[test]
fn spilling_changes_nothing_and_leaves_nothing() {
    let project = project(3000);
    let small = ["--memory", "1kB", "--temp-dir", "spill"];
    assert_eq!(project.hash("a.parquet", &[]), project.hash("b.csv", &small));
    for command in [
        &["diff", "a.parquet", "b.csv"][..],
        &["verify", "b.csv", "--rebuild"],
        &["audit", "spec.toml", "--matrix", "b.csv"],
    ] {
        assert_eq!(project.run(&[command, &small].concat()).succeeded().stdout, project.run(command).stdout);
    }
    assert_eq!(project.shell("ls -A spill").stdout, "");
}

#[test]
fn a_spill_that_fails_is_an_error_that_names_the_folder() {
    let project = project(20_000);
    project
        .shell("ulimit -f 8; backfold build spec.toml -o m.csv --memory 1kB --temp-dir spill")
        .refused(&["cannot spill to spill", "--temp-dir"]);
    project.run(&["build", "spec.toml", "-o", "m.csv", "--temp-dir", "none"]).refused(&["--temp-dir none"]);
    assert_eq!(project.shell("ls -A").stdout, "e.csv\nspec.toml\nspill\n");
}
