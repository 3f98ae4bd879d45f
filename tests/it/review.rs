//! Reviewing specs with no build: `check` without data, and `diff` of two specs.

use serde_json::{Value as Json, json};

use crate::project::Project;

const GROUPS: &str = r#"
features.f = { from = "e", key = "k", windows = ["1h", "7d"], select = ["sum(x) AS s", "count(*) AS n"] }
features.g = { from = "e", key = "k", windows = ["1d", "last3"], select = "avg(f.s_7d) AS a" }
"#;
const SPEC: &str = r#"
include = "groups.toml"
sources.e = { path = "none.csv", time = "t", types = { t = "time", k = "string", x = "float" } }
matrix = { from = "e", select = ["x", "f.*", "g.*"] }
"#;

fn json_of(project: &Project, arguments: &[&str]) -> Json {
    serde_json::from_str(&project.run(&[arguments, &["--json"]].concat()).stdout).unwrap()
}

fn each(list: &Json, key: &str) -> Json {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn check_needs_no_data_and_says_how_far_back_each_column_reads() {
    let project = Project::new([("spec.toml", SPEC), ("groups.toml", GROUPS)]);
    let report = json_of(&project, &["check", "spec.toml"]);
    assert_eq!(each(&report["columns"], "looks_back"), json!(["", "", "1h", "7d", "1h", "7d", "8d", "all history"]));
    project.run(&["check", "spec.toml", "--no-data", "--set", "matrix.select=y"]).refused(&["`y`", "`types`"]);
}

#[test]
fn an_included_file_is_checked_alone() {
    let project = Project::new([("groups.toml", GROUPS), ("wrong.toml", &GROUPS.replace("f.s_7d", "f.s_8d"))]);
    assert_eq!(each(&json_of(&project, &["check", "groups.toml"])["columns"], "name")[4], "g.a_1d");
    project.run(&["check", "wrong.toml"]).refused(&["no output `s_8d`"]);
}

#[test]
fn a_change_in_an_included_file_redefines_what_it_reaches() {
    let changed = GROUPS.replace("sum(x)", "max(x)").replace("count(*) AS n", "min(x) AS least");
    let project = Project::new([
        ("a/spec.toml", SPEC),
        ("a/groups.toml", GROUPS),
        ("b/spec.toml", SPEC),
        ("b/groups.toml", &changed),
    ]);
    let diff = json_of(&project, &["diff", "a/spec.toml", "b/spec.toml"]);
    assert_eq!(each(&diff["added"], "name"), json!(["f_least_1h", "f_least_7d"]));
    assert_eq!(each(&diff["removed"], "name"), json!(["f_n_1h", "f_n_7d"]));
    assert_eq!(each(&diff["redefined"], "column"), json!(["f_s_1h", "f_s_7d", "g_a_1d", "g_a_last3"]));
    let ran = project.run(&["diff", "a/spec.toml", "b/spec.toml", "--markdown"]);
    assert!(ran.status == Some(1) && ran.stdout.contains("| --- |"), "{}", ran.stdout);
    project.run(&["diff", "a/spec.toml", "a/spec.toml"]).succeeded();
}

#[test]
fn a_piped_spec_is_compared_unless_it_includes_files_and_rejects_do_not_matter() {
    let whole = SPEC.replace("include = \"groups.toml\"", GROUPS);
    let log = "t,k,x\n2025-01-01T00:00Z,a,heavy\n";
    let project =
        Project::new([("spec.toml", SPEC), ("groups.toml", GROUPS), ("whole.toml", &whole), ("none.csv", log)]);
    project.shell("backfold diff - spec.toml < whole.toml").succeeded();
    project.shell("backfold diff - spec.toml < spec.toml").refused(&["includes files", "git worktree"]);
}
