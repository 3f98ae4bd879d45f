//! One build after another: what `diff` blames, what is repeated, and what the last release wrote.

use std::fs;

use serde_json::{Value as Json, json};

use crate::project::{Project, files};

const LOG: &str = "t,k,x\n2025-01-01T01:00Z,a,1\n2025-01-02T01:00Z,a,2\n2025-01-03T01:00Z,b,3\n";
const SPEC: &str = r#"
sources.e = { path = "e.csv", time = "t" }
features.f = { from = "e", key = "k", select = "count(*) AS n" }
matrix = { from = "e", select = "f.n" }
"#;

fn report(project: &Project, command: &str) -> Json {
    let ran = project.shell(&format!("backfold {command} --json"));
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr))
}

fn edit(project: &Project, file: &str, old: &str, new: &str) {
    let text = project.read(file).unwrap();
    assert!(text.contains(old), "{text}");
    project.write(file, text.replacen(old, new, 1));
}

#[test]
fn verify_sees_what_a_log_would_pass_over() {
    let project = Project::new([("spec.toml", SPEC), ("e.csv", LOG)]);
    project.hash("a.csv", &[]);
    project.hash("m.csv", &[]);
    let matrix = project.read("m.csv").unwrap();
    let indexed: String = matrix.lines().map(|line| format!(",{line}\n")).collect();
    for (altered, problem) in [
        (format!("{matrix},\n"), "it has 4 rows"),
        (format!("{matrix}\n"), "a blank line"),
        (format!("{matrix} \n"), "expected 2 cells"),
        (format!(",\n{matrix}"), "no columns"),
        (indexed, "a column with no name"),
    ] {
        project.write("m.csv", altered);
        let ran = project.run(&["verify", "m.csv"]);
        assert!(ran.status == Some(1) && ran.stdout.contains(problem), "{problem}: {}", ran.stdout);
    }
    project.write("m.csv", format!("{matrix},\n"));
    assert_eq!(report(&project, "diff a.csv m.csv")["rows"]["added"], 1);
}

#[test]
fn a_build_that_is_up_to_date_repeats_all_its_warnings() {
    let spec = SPEC.replace("e.csv", "log").replace("\"f.n\"", "\"x > 0 AS always\"");
    let project = Project::new([("spec.toml", &*spec), ("log/a.csv", LOG), ("log/b.csv", LOG)]);
    let [first, second] = [(); 2].map(|()| report(&project, "build spec.toml -o m.csv"));
    assert_eq!((first["warnings"].as_array().unwrap().len(), &second["up_to_date"]), (2, &json!(true)));
    assert_eq!(first["warnings"], second["warnings"]);
}

#[test]
fn definitions_are_pinned_and_tell_formats_apart() {
    let project = Project::new([("spec.toml", SPEC), ("e.csv", "t,k\n03/04/2025,a\n")]);
    let definition = |format: &str| {
        let built = report(&project, &format!("build spec.toml -o m.csv --set sources.e.types.t=date:{format}"));
        built["columns"][1]["definition"].clone()
    };
    assert_ne!(definition("%d/%m/%Y"), definition("%m/%d/%Y"));
    // If these move, so must the manifest's `definition_encoding`.
    assert_eq!(definition("%d/%m/%Y"), "accf3612911414f15639672692f9c0ee7009e07923b920d41c78632f11ebc677");
    let project = Project::with_fixtures();
    let columns = report(&project, "build fixtures/payments/spec.toml -o m.csv")["columns"].clone();
    assert_eq!(
        [&columns[7]["definition"], &columns[8]["definition"]],
        [
            "e6b2b9f1daacf1d50f57ecc00ceb551ff2d1426a48e7f7f783fea921588c2996",
            "9f3111b8ebf10cb8c8c443d3bbeaa271a5ce522f34cca2f3bcccc1536fa4ebcf"
        ]
    );
}

#[test]
fn only_a_column_that_is_read_tells_versions_apart_and_diff_names_it() {
    let log = "id,t,got,k,note\n1,2025-01-01T00:00Z,2025-01-01T00:00Z,a,p\n1,2025-01-01T00:00Z,2025-01-05T00:00Z,a,q\n\
               2,2025-01-05T01:00Z,2025-01-05T01:00Z,a,r\n";
    let spec = r#"
        sources.e = { path = "e.csv", time = "t", known_at = "got", id = "id", versions = true }
        features.f = { from = "e", key = "k", clock = "known", windows = "1d", select = "count(*) AS n" }
        matrix = { from = "e", select = ["f.*"] }
    "#;
    let project = Project::new([("spec.toml", spec), ("e.csv", log)]);
    let hash = project.hash("a.csv", &[]);
    project.write("spec.toml", format!("{spec}features.g = {{ from = 'e', select = 'last(note) AS note' }}"));
    assert_eq!(project.hash("b.csv", &[]), hash);

    edit(&project, "spec.toml", "\"f.*\"", "\"f.*\", \"g.*\"");
    project.hash("c.csv", &[]);
    let diff = report(&project, "diff b.csv c.csv");
    let cause = diff["causes"].as_array().unwrap().iter().find(|cause| cause["after"] == "`note`").unwrap();
    assert_eq!(
        [&cause["columns"], &diff["unexplained"], &diff["rewritten"]],
        [&json!(["f_n_1d"]), &json!([]), &json!([])]
    );
}

#[test]
fn the_log_that_follows_a_stale_one_is_no_late_data() {
    let spec = format!(
        "sources.a = {{ path = 'a.csv', time = 't' }}{}",
        SPEC.replace("matrix = { from = \"e\"", "matrix = { from = 'a'")
    );
    let asks = "t,k\n2025-01-02T12:00Z,a\n2025-01-09T00:00Z,a\n";
    let project = Project::new([("spec.toml", &*spec), ("e.csv", LOG), ("a.csv", asks)]);
    let stale = json!([{ "section": "sources.e", "rows": 1, "complete_until": "2025-01-03T01:00:00Z" }]);
    assert_eq!(report(&project, "build spec.toml -o a.parquet")["stale"], stale);
    let findings = report(&project, "audit spec.toml")["findings"].clone();
    assert!(findings.to_string().contains("is stale in 1 of 2 rows"), "{findings}");
    for (row, caught_up, rewritten) in [("04", json!(["f_n"]), json!([])), ("01", json!([]), json!(["f_n"]))] {
        project.write("e.csv", format!("{LOG}2025-01-{row}T05:00Z,a,4\n"));
        project.hash("b.parquet", &[]);
        let diff = report(&project, "diff a.parquet b.parquet");
        assert_eq!([&diff["caught_up"], &diff["rewritten"]], [&caught_up, &rewritten]);
    }
    project.write("e.csv", &LOG[..LOG.trim_end().rfind('\n').unwrap()]);
    project.hash("b.parquet", &[]);
    assert_eq!(report(&project, "diff a.parquet b.parquet")["caught_up"], json!([]), "a log that was cut");
}

#[test]
fn a_stale_source_is_told_of_wherever_it_is_looked_back_over() {
    for reading in ["where = 'f.n = 0'", "labels = 'f.n = 0 AS gone'"] {
        let spec = format!(
            "sources = {{ a = {{ path = 'a.csv', time = 't' }}, e = {{ path = 'e.csv', time = 't' }} }}
            features.f = {{ from = 'e', key = 'k', windows = '1d', select = 'count(*) AS n' }}
            matrix = {{ from = 'a', select = 'k', {} }}",
            reading.replace("f.n", "f.n_1d")
        );
        let project = Project::new([("spec.toml", &*spec), ("e.csv", LOG), ("a.csv", "t,k\n2025-01-09T00:00Z,a\n")]);
        assert_eq!(report(&project, "build spec.toml -o a.parquet")["stale"][0]["rows"], 1, "{reading}");
    }
}

#[test]
fn a_strict_audit_fails_until_all_labels_wait_alike() {
    let spec = r#"
        sources.e = { path = "e.csv", time = "t", known_later.y = "event_time + if(y, 0, 1) * interval '1d'" }
        matrix = { from = "e", labels = "y", split = { test = "2025-01-05" } }
    "#;
    let rows = (0..144).map(|hour| format!("{},{}\n", 1_735_689_600 + 3600 * hour, hour % 5 == 0));
    let project = Project::new([("spec.toml", spec), ("e.csv", &*format!("t,y\n{}", rows.collect::<String>()))]);
    let ran = project.run(&["audit", "spec.toml", "--strict"]);
    assert!(ran.status == Some(1) && ran.stdout.contains("mature_after = \"1d\""), "{}", ran.stdout);
    let too_short = report(&project, "build spec.toml -o m.csv --set matrix.mature_after=1h");
    assert!(too_short["warnings"].to_string().contains("over-represented"), "{too_short}");
    project.run(&["audit", "spec.toml", "--strict", "--set", "matrix.mature_after=1d"]).succeeded();
    let built = report(&project, "build spec.toml -o m.csv --set matrix.mature_after=1d");
    let splits = json!({ "train": { "false": 57, "true": 15 }, "test": { "false": 20, "true": 4 } });
    assert_eq!((&built["labels"][0]["splits"], &built["warnings"]), (&splits, &json!([])));
}

#[test]
fn an_audit_takes_columns_that_are_constants() {
    let spec = SPEC.replace("\"f.n\"", "['f.n', '1 AS one'], labels = ['x', 'true AS yes'], split.embargo = '1d'");
    let project = Project::new([("spec.toml", &*spec), ("e.csv", LOG)]);
    assert_eq!(report(&project, "audit spec.toml --impact --html a.html")["rows"], 3);
    project.run(&["explain", "spec.toml", "--row", "1"]).succeeded();
}

/// A spec, its log, and what release 0.1.0 built from them.
fn stored() -> Project {
    let project = Project::new([]);
    for file in files("tests/stored/matrix-1/*") {
        project.write(file.file_name().unwrap(), fs::read(&file).unwrap());
    }
    project
}

#[test]
fn a_stored_matrix_of_format_1_verifies_and_is_built_again() {
    let project = stored();
    for matrix in ["old.parquet", "old.csv", "old.arrow"] {
        project.run(&["verify", matrix, "--rebuild"]).succeeded();
    }
    assert_eq!(project.hash("new.parquet", &[]), project.json("old.csv.manifest.json")["hash"]);
    assert_eq!(report(&project, "diff old.parquet new.parquet")["verdict"], "same");
}

#[test]
fn diff_against_it_tells_a_changed_log_from_a_changed_definition() {
    let project = stored();
    edit(&project, "e.csv", "10.5", "11.5");
    edit(&project, "spec.toml", "count(*) AS count", "count(note) AS count");
    project.hash("new.parquet", &[]);
    let diff = report(&project, "diff old.parquet new.parquet");
    let reached = |kind: &str| {
        diff["causes"].as_array().unwrap().iter().find(|cause| cause["kind"] == kind).unwrap()["columns"].clone()
    };
    assert_eq!([&diff["rewritten"], &reached("definition")], [&json!(["user_total_2d"]), &json!(["user_count_2d"])]);

    let project = stored();
    project.write("e.csv", project.read("e.csv").unwrap() + "6,2025-03-09T00:00Z,b,1,\n");
    project.hash("new.parquet", &[]);
    assert_eq!(report(&project, "diff old.parquet new.parquet")["verdict"], "appended");
}

#[test]
fn a_csv_matrix_that_other_tools_would_read_otherwise_is_altered() {
    let project = Project::new([("spec.toml", SPEC), ("e.csv", LOG)]);
    project.hash("m.csv", &[]);
    let written = project.read("m.csv").unwrap();
    for altered in [written.replace(',', ";"), written.replacen(',', ", ", 1)] {
        project.write("m.csv", &altered);
        assert_eq!(project.run(&["verify", "m.csv"]).status, Some(1), "{altered}");
    }
}
