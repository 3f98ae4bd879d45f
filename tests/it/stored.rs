//! `diff`, `verify` and builds that are up to date.

use std::fs;

use serde_json::{Value as Json, json};

use crate::project::{BINARY, Project};

const SPEC: &str = r#"
sources.e = { path = "logs", time = "t" }
features.user = { from = "e", key = "user", windows = ["2d"], select = ["count(*) AS count", "sum(amount) AS total"] }
labels.back = { from = "e", key = "user", horizon = "1d", select = "count(*) > 0 AS soon" }
matrix = { from = "e", ids = "id", select = ["zip", "user.*", "last_note.*"], labels = "back.*" }
features.last_note = { from = "e", select = ["last(note) AS text", "last_k(note, 2) AS texts"] }
"#;

const HEADER: &str = "id,t,user,amount,zip,note\n";
const LOG: &str = "\
1,2025-03-01T09:00Z,a,10.5,1000,=1+1
2,2025-03-01T15:00Z,b,20,2000,\"x, \"\"y\"\"\"
3,2025-03-02T08:00Z,a,30,1000,'=2
4,2025-03-03T12:00Z,b,40,2000,NA
5,2025-03-03T18:00Z,a,50,1000,é
";

fn built() -> Project {
    let project = Project::new([("spec.toml", SPEC), ("logs/1.csv", &*format!("{HEADER}{LOG}"))]);
    project.hash("a.parquet", &[]);
    project
}

fn report(project: &Project, args: &[&str]) -> (i32, Json) {
    let ran = project.run(&[args, &["--json"]].concat());
    (ran.status.unwrap(), serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr)))
}

fn each(list: &Json, key: &str) -> Json {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// Builds again after an edit, and compares.
fn after(file: &str, old: &str, new: &str) -> Json {
    let project = built();
    project.write(file, project.read(file).unwrap_or_default().replacen(old, new, 1));
    project.hash("b.csv", &[]);
    let (status, diff) = report(&project, &["diff", "a.parquet", "b.csv"]);
    let allowed = project.run(&["diff", "a.parquet", "b.csv", "--allow-append"]).status == Some(0);
    assert_eq!((status, allowed, &diff["unexplained"]), (1, diff["verdict"] == "appended", &json!([])));
    diff
}

#[test]
fn diff_names_an_edited_or_late_row_as_rewritten_history() {
    let edited = after("logs/1.csv", "10.5", "11.5");
    assert_eq!(each(&edited["causes"], "subject"), json!(["logs/1.csv"]));
    assert_eq!([&edited["causes"][0]["columns"], &edited["rewritten"]], [&json!(["user_total_2d"]); 2]);
    assert_eq!((&edited["cells"][0]["changed"], &edited["cells"][0]["largest_difference"]), (&json!(1), &json!(1.0)));

    let late = after("logs/1.csv", "\n5,", "\n9,2025-03-02T20:00Z,b,1,2000,\n5,");
    assert_eq!(late["rewritten"], json!(["user_count_2d", "user_total_2d"]));
    assert_eq!(["added", "appended", "removed", "changed"].map(|key| &late["rows"][key]), [1, 0, 0, 1]);
}

#[test]
fn diff_tells_appended_rows_and_matured_labels_from_that() {
    let diff = after("logs/2.csv", "", &format!("{HEADER}6,2025-03-04T23:00Z,a,1,1000,\n"));
    assert_eq!(
        (&diff["verdict"], &diff["rows"]["appended"], &diff["causes"][0]["change"]),
        (&json!("appended"), &json!(1), &json!("added"))
    );
    assert_eq!([each(&diff["cells"], "column"), each(&diff["cells"], "matured")], [json!(["back_soon"]), json!([2])]);
}

#[test]
fn diff_ties_each_column_to_the_definition_or_type_that_changed() {
    let window = after("spec.toml", "\"2d\"", "\"1d\"");
    assert_eq!(each(&window["causes"], "subject"), json!(["features.user.windows"]));
    assert_eq!(
        [&window["schema"]["removed"], &window["schema"]["added"]],
        [&json!(["user_count_2d", "user_total_2d"]), &json!(["user_count_1d", "user_total_1d"])]
    );

    let fold = after("spec.toml", "sum(amount)", "max(amount)");
    assert_eq!([&fold["causes"][0]["columns"], &fold["rewritten"]], [&json!(["user_total_2d"]), &json!([])]);
    assert_eq!(fold["causes"][0]["after"], "\"max(amount) AS total\"");

    let renamed = after("spec.toml", "\"zip\"", "\"zip AS code\"");
    assert_eq!(
        [&renamed["schema"]["renamed"], &renamed["cells"]],
        [&json!([{ "from": "zip", "to": "code" }]), &json!([])]
    );

    let pinned = after("spec.toml", "time = \"t\"", "time = \"t\", types.zip = \"string\"");
    assert_eq!(
        [each(&pinned["causes"], "kind"), each(&pinned["causes"], "columns")],
        [json!(["type"]), json!([["zip"]])]
    );
    assert_eq!(pinned["schema"]["retyped"], json!([{ "column": "zip", "from": "int", "to": "string" }]));
}

#[test]
fn diff_works_across_formats_and_without_manifests() {
    let project = built();
    for name in ["b.csv", "b.arrow"] {
        project.hash(name, &[]);
        project.run(&["diff", "a.parquet", name]).succeeded();
        fs::remove_file(project.path(format!("{name}.manifest.json"))).unwrap();
        project.run(&["diff", name, "a.parquet"]).succeeded();
    }
    project.write("x.csv", "k,v,s\n1,0.3,a\n1,5,\n2,7,\"\"\n");
    project.write("y.csv", "k,v,s\r\n0,1,|<b>\r\n1,0.30000000000000004,a\r\n1,5,\r\n2,7,\r\n");
    let (_, diff) = report(&project, &["diff", "x.csv", "y.csv", "--key", "k"]);
    assert_eq!([each(&diff["cells"], "column"), each(&diff["cells"], "to_null")], [json!(["v", "s"]), json!([0, 1])]);
    assert_eq!(
        each(&report(&project, &["diff", "x.csv", "y.csv", "--key", "k", "--tolerance", "1e-9"]).1["cells"], "column"),
        json!(["s"])
    );
    assert!(project.run(&["diff", "x.csv", "y.csv", "--markdown"]).stdout.contains(r"\|&lt;b&gt;"));
    project.run(&["diff", "x.csv", "y.csv", "--key", "kk"]).refused(&["no column `kk`"]);
    project.run(&["diff", "x.csv", "none.csv"]).refused(&["none.csv"]);
}

#[test]
fn diff_calls_out_a_change_with_no_cause_and_distrusts_a_wrong_manifest() {
    let project = built();
    project.write("logs/1.csv", format!("{HEADER}{}", LOG.replace("10.5", "11.5")));
    project.hash("b.parquet", &[]);
    let old = project.json("a.parquet.manifest.json");
    let mut new = project.json("b.parquet.manifest.json");
    new["inputs"] = old["inputs"].clone();
    project.write("b.parquet.manifest.json", new.to_string());
    assert_eq!(report(&project, &["diff", "a.parquet", "b.parquet"]).1["unexplained"], json!(["user_total_2d"]));
    project.write("b.parquet.manifest.json", old.to_string());
    let (status, diff) = report(&project, &["diff", "a.parquet", "b.parquet"]);
    assert_eq!((status, &diff["causes"], &diff["b"]["manifest"]), (1, &Json::Null, &json!(false)));
    assert!(report(&project, &["verify", "b.parquet"]).1["problems"].to_string().contains("another build"));
}

#[test]
fn verify_names_the_column_of_any_altered_cell() {
    let project = built();
    project.hash("m.csv", &[]);
    let whole = project.read("m.csv").unwrap();
    let edits = [
        ("09:00:00Z", "09:00:00.0000001Z", "event_time"),
        (",1000,", ",01000,", "zip"),
        (",0.0,", ",-0.0,", "user_total_2d"),
        ("10.5", "10.500000000000002", "user_total_2d"),
        ("0.0,,", "0.0,\"\",", "last_note_text"),
        (",NA,", ",,", "last_note_text"),
        (",NA,", ", NA,", "last_note_text"),
        (",''=2,", ",'=2,", "last_note_text"),
        ("[]", "[null]", "last_note_texts"),
        ("true", "false", "back_soon"),
    ];
    for (old, new, column) in edits {
        project.write("m.csv", whole.replacen(old, new, 1));
        let (status, found) = report(&project, &["verify", "m.csv"]);
        assert_eq!((status, &found["altered"]), (1, &json!([column])), "{old} in {whole}");
    }
    project.write("m.csv", format!("\u{feff}{}", whole.replace('\n', "\r\n")));
    project.run(&["verify", "m.csv"]).succeeded();
    project.write("m.csv", &whole[..whole.len() - 20]);
    assert_eq!(project.run(&["verify", "m.csv"]).status, Some(1));
}

#[test]
fn a_rebuild_needs_only_the_manifest_and_the_recorded_inputs() {
    let project = built();
    project.hash("cut.csv", &["--as-of", "2025-03-03T13:00Z", "--since", "2025-03-01T10:00Z"]);
    project.shell("rm spec.toml; mkdir moved; mv logs moved; cp moved/logs/1.csv moved/logs/2.csv").succeeded();
    project.run(&["verify", "a.parquet", "--rebuild"]).refused(&["logs/1.csv", "--data-dir"]);
    for matrix in ["a.parquet", "cut.csv"] {
        project.run(&["verify", matrix, "--rebuild", "--data-dir", "moved"]).succeeded();
    }
    project.shell("cd moved; backfold verify ../a.parquet --rebuild").succeeded();
    project.write("moved/logs/1.csv", format!("{HEADER}{}", LOG.replace("10.5", "11.5")));
    let (status, found) = report(&project, &["verify", "a.parquet", "--rebuild", "--data-dir", "moved"]);
    assert_eq!(
        (status, &found["rebuild"]["changed_inputs"], &found["rebuild"]["altered"]),
        (1, &json!(["logs/1.csv"]), &json!(["user_total_2d"]))
    );
}

#[test]
fn a_build_is_skipped_only_while_everything_matches() {
    let project = built();
    let skipped = |more: &[&str]| {
        report(&project, &[&["build", "spec.toml", "-o", "m.csv"], more].concat()).1["up_to_date"] == true
    };
    assert_eq!([skipped(&[]), skipped(&["--threads", "1"]), skipped(&["--force"])], [false, true, false]);
    let changes = [
        "cp -p logs/1.csv was; sed s/10.5/10.6/ was > logs/1.csv; touch -r was logs/1.csv",
        "cp logs/1.csv logs/2.csv",
        "sed s/2d/3d/ spec.toml > was; mv was spec.toml",
        "sed s/true/false/ m.csv > was; mv was m.csv",
        "echo '{' > m.csv.manifest.json",
        "rm m.csv",
    ];
    for change in changes {
        project.shell(change).succeeded();
        assert_eq!([skipped(&[]), skipped(&[])], [false, true], "{change}");
    }
    assert!(!skipped(&["--verbatim"]) && !skipped(&["--verbatim", "--until", "2025-03-03"]));
}

#[test]
fn the_manifest_owes_nothing_to_the_place_or_the_host() {
    let project = built();
    project.shell("mkdir far; cd far; LC_ALL=tr_TR.UTF-8 TZ=Asia/Tehran backfold build \"$PWD/../spec.toml\" -o b.csv --threads 5").succeeded();
    assert_eq!(project.read("a.parquet.manifest.json"), project.read("far/b.csv.manifest.json"));
}

#[test]
fn racing_builds_leave_one_pair_and_clear_only_what_is_abandoned() {
    let project = built();
    project.write(".backfold-killed.tmp", "half");
    let in_use = fs::File::create(project.path(".backfold-active.tmp")).unwrap();
    in_use.lock().unwrap();
    let start = |day: u32| {
        let args = ["build", "spec.toml", "-o", "m.csv", "--until", &format!("2025-03-0{}", 2 + day % 3)];
        project
            .command(BINARY)
            .args(args)
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    assert!(Vec::from_iter((0..12).map(start)).iter_mut().all(|build| build.wait().unwrap().success()));
    project.run(&["verify", "m.csv"]).succeeded();
    assert_eq!(project.shell("ls -A | grep backfold").stdout, ".backfold-active.tmp\n");
}
