//! The audit of a pipeline by running it, with `sh`, `awk` and the binary itself for pipelines.

use serde_json::{Value as Json, json};

use crate::project::{Project, Ran};

const LOGS: &str = r#"
sources.e = { path = "e.csv", time = "t", id = "id", known_later.y = "event_time + interval '3h'" }
matrix.from = "e"
"#;

/// An event every ten minutes for five days, in epoch seconds.
fn log() -> String {
    let row = |n: u64| format!("{n},{},k{},{},{}\n", 1_735_689_600 + 600 * n, n % 7, n * 37 % 101, n * 13 % 5 % 2);
    format!("id,t,k,x,y\n{}", (0..720).map(row).collect::<String>())
}

fn project() -> Project {
    Project::new([("logs.toml", LOGS), ("e.csv", &*log())])
}

/// `script` has the log in `$1`, and prints its result.
fn audit(project: &Project, options: &[&str], script: &str) -> Ran {
    let script = format!("({script}) > $2");
    let command = ["--", "sh", "-c", &script, "sh", "{e}", "{out}.csv"];
    project.run(&[&["audit", "logs.toml", "--json"], options, &command].concat())
}

/// A pipeline that has all rows in arrays, and prints the id and `value` of each row `i` for which `keep` holds.
fn awk(keep: &str, value: &str) -> String {
    let read = "NR > 1 { n++; id[n] = $1; t[n] = $2; x[n] = $4; y[n] = $5; sum += $4; day[int($2 / 86400)] += $4 }";
    let write = format!("for (i = n; i >= 1; i--) if ({keep}) print id[i] \",\" ({value})");
    format!("awk -F, '{read} END {{ print \"id,f\"; {write} }}' $1")
}

fn findings(ran: &Ran) -> Vec<Json> {
    assert!(matches!(ran.status, Some(0 | 1)), "{}", ran.stderr);
    serde_json::from_str::<Json>(&ran.stdout).unwrap()["findings"].as_array().unwrap().clone()
}

#[test]
fn each_leak_is_told_with_how_far_it_reads_and_honest_columns_pass() {
    let project = project();
    for (value, message) in [
        ("x[i] + x[i - 1]", None),
        ("y[i - 18] + 0", None),
        ("x[i + 3] + 0", Some("`f` reads at least 30min ahead")),
        ("day[int(t[i] / 86400)]", Some("`f` reads the rest of its row's day")),
        ("sum / n", Some("`f` reads all history, its future included")),
        ("y[i - 2] + 0", Some("`f` reads cells before they are known")),
    ] {
        let ran = audit(&project, &[], &awk("1", value));
        let messages = Vec::from_iter(findings(&ran).iter().map(|finding| finding["message"].clone()));
        assert_eq!(messages, Vec::from_iter(message.map(Json::from)), "{value}");
        assert_eq!(ran.status, Some(message.is_some().into()));
    }
    assert_eq!(project.read("e.csv"), Some(log()));
}

#[test]
fn a_label_is_exempt_and_rows_that_wait_for_it_are_no_pass() {
    let project = project();
    let script = "awk -F, '$5 != \"\" { print $1 \",\" $4 \",\" $5 }' $1";
    let levels = |script: &str| {
        let found = findings(&audit(&project, &["--label", "y"], script));
        Vec::from_iter(found.iter().filter(|it| it["check"] == "lookahead").map(|it| it["level"].clone()))
    };
    assert_eq!(levels("cat $1"), [] as [Json; 0]);
    assert_eq!(levels(script), ["warn"]);
    let short_leak = awk("y[i] != \"\"", "x[i + 1] + 0 \",\" y[i]").replace("id,f", "id,f,y");
    assert_eq!(levels(&short_leak), ["fail", "warn"]);
    assert_eq!(findings(&audit(&project, &[], script))[0]["level"], "warn");
    assert_eq!(findings(&audit(&project, &[], "cat $1"))[0]["columns"], json!(["y"]));
}

#[test]
fn rows_that_come_or_go_fail() {
    let project = project();
    for (keep, words) in [("x[i] > sum / n + n % 40", "because of what came after"), ("x[i + 5] < 50", "left out")] {
        let found = findings(&audit(&project, &[], &awk(keep, "x[i]")));
        assert!(found.iter().any(|it| it["level"] == "fail" && it["message"].to_string().contains(words)), "{found:?}");
    }
}

#[test]
fn a_column_that_is_not_repeatable_is_not_accused() {
    let found = findings(&audit(&project(), &[], "echo id,f,pid; tail -n +2 $1 | cut -d, -f1,4 | sed s/$/,$$/"));
    assert_eq!(Vec::from_iter(found.iter().map(|it| [&it["check"], &it["columns"][0]])), [["repeatable", "pid"]]);
}

#[test]
fn a_command_that_does_not_do_its_part_is_no_pass() {
    let project = project();
    audit(&project, &[], "cut -d, -f1,4 e.csv").refused(&["did not read the files"]);
    audit(&project, &[], "echo id,f; echo 9999,1").refused(&["no row that the command wrote matches"]);
    audit(&project, &[], "echo oh no >&2; exit 3").refused(&["exit status: 3", "oh no"]);
    audit(&project, &[], "true").refused(&["wrote nothing"]);
    audit(&project, &[], "cut -d, -f1 $1").refused(&["no column to check"]);
    audit(&project, &[], "cut -d, -f3,4 $1").refused(&["nothing tells which row"]);
    audit(&project, &["--key", "k"], "cut -d, -f3,4 $1").refused(&["does not tell the rows apart"]);
    audit(&project, &["--label", "z"], "cat $1").refused(&["--label", "`z`"]);
    let run = |command: &[&str]| project.run(&[&["audit", "logs.toml", "--"], command].concat());
    run(&["cp", "e.csv", "{out}"]).refused(&["no placeholder", "{e}"]);
    run(&["cat", "{e}"]).refused(&["no `{out}`"]);
    run(&["cp {e} {out}"]).refused(&["cannot run", "no shell"]);
}

#[test]
fn a_lead_is_honoured_and_a_shift_on_a_regular_calendar_is_honest() {
    let project = project();
    let lead = ["--set", "matrix.lead=1h"];
    let lagged = |rows| {
        let print = format!("print $1 \",\" $4 \",\" x[NR - {rows}]");
        format!("awk -F, 'NR == 1 {{ print \"id,x,f\" }} NR > 1 {{ x[NR] = $4; {print} }}' $1")
    };
    let leaks = |rows| findings(&audit(&project, &lead, &lagged(rows))).iter().any(|it| it["check"] == "lookahead");
    assert!(leaks(5) && !leaks(6));
}

#[test]
fn a_spec_is_no_leak_with_late_rows_a_lead_dates_or_snapshots() {
    let row = |n: u64| {
        let time = 1_735_689_600 + 4000 * n + n * n % 3001;
        format!("{n},{time},{},k{},{}\n", time + n * 7919 % 60_000, n % 5, n * 37 % 101)
    };
    let log = format!("id,t,got,k,x\n{}", (0..400).map(row).collect::<String>());
    let fold = "features.f = { from = 'e', key = 'k', windows = '2d', select = ['count(*) AS n', 'avg(x) AS m'] }";
    let daily = "snapshots.s = { from = 'e', key = 'k', every = 'day', start = '2025-01-02', end = '2025-01-18' }";
    for (timing, matrix, leak) in [
        ("time = 't', known_at = 'got'", "from = 'e', ids = 'id'", "sources.e.known_at=t"),
        ("time = 't'", "from = 'e', ids = 'id', lead = '9h'", "matrix.lead=1h"),
        ("time = 'date(t)'", "from = 'e', ids = 'id'", "sources.e.time=t"),
        ("time = 't', known_at = 'got'", "from = 's', ids = 'k'", "sources.e.known_at=t"),
    ] {
        let spec = format!(
            "sources.e = {{ path = 'e.csv', id = 'id', {timing} }}\n{fold}\n{daily}\nmatrix = {{ {matrix}, select = 'f.*' }}"
        );
        let project = Project::new([("spec.toml", &*spec), ("e.csv", &*log)]);
        let audit = |more: &[&str]| {
            let build = ["backfold", "build", "spec.toml", "--set", "sources.e.path={e}", "-o", "{out}.parquet"];
            let ignore = if matrix.contains("'id'") { "--ignore=event_time" } else { "--cuts=8" };
            project.run(&[&["audit", "spec.toml", "--json", ignore, "--"], &build[..], more].concat())
        };
        assert_eq!(findings(&audit(&[])), [] as [Json; 0], "{spec}");
        let found = findings(&audit(&["--set", leak]));
        assert!(found.iter().any(|it| it["columns"] == json!(["f_n_2d"])), "{spec}: {found:?}");
    }
}

/// What the first cut-off's run is given, as `cat` shows it.
fn cut_copy(source: &str, files: &[(&str, &[u8])], cat: &str) -> Vec<u8> {
    let spec = format!(
        "sources.e = {{ time = 't', known_later.y = \"event_time + interval '1d'\", {source} }}\nmatrix.from = 'e'"
    );
    let project = Project::new([("logs.toml", &*spec)]);
    for (name, bytes) in files {
        project.write(name, bytes);
    }
    let script = format!("echo >> runs; [ $(wc -l < runs) != 3 ] || {cat} > seen; echo t,f; echo 2025-01-02T00:00Z,1");
    audit(&project, &["--cuts", "1"], &script).succeeded();
    std::fs::read(project.path("seen")).unwrap()
}

#[test]
fn a_cut_log_keeps_its_spelling() {
    let whole = "Titel\r\nt;\"y\";note\r\n2025-01-01T00:00Z;1,50;\"a;\r\nb\"\r\n2025-01-03T00:00Z;2;é\r\n\r\n\
                 2025-01-02T00:00Z; \"3\"\"\" ;skip\r\n2025-01-02T00:00Z;4;é\r\n2025-01-04T00:00Z;5;skip";
    let cut = "Titel\r\nt;\"y\";note\r\n2025-01-01T00:00Z;1,50;\"a;\r\nb\"\r\n\r\n\
               2025-01-02T00:00Z;;skip\r\n2025-01-02T00:00Z;;é\r\n";
    let source = "skip_rows = 1, where = \"note <> 'skip'\", path = ";
    let plain = format!("{source}'e.csv'");
    assert_eq!(String::from_utf8(cut_copy(&plain, &[("e.csv", whole.as_bytes())], "cat $1")).unwrap(), cut);
    let wide = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(cut_copy(&plain, &[("e.csv", &wide(whole))], "cat $1"), wide(cut));
    let western = |text| encoding_rs::WINDOWS_1252.encode(text).0.into_owned();
    let packed = zstd::encode_all(&western(whole)[..], 1).unwrap();
    let seen = cut_copy(&format!("{source}'e.csv.zst', encoding = 'latin1'"), &[("e.csv.zst", &packed)], "cat $1");
    assert_eq!(zstd::decode_all(&seen[..]).unwrap(), western(cut));
}

#[test]
fn a_folder_keeps_its_layout_and_lacks_the_files_that_were_not_there() {
    let files: [(&str, &[u8]); 3] = [
        ("log/d=1/a.jsonl", b"{\"t\":\"2025-01-01T00:00Z\", \"y\": 1.0}\n"),
        ("log/d=2/a.jsonl", b"{\"z\":NaN, \"y\" : \"a,\\\"\", \"t\":\"2025-01-02T00:00Z\"}\n"),
        ("log/d=3/a.jsonl", b"{\"t\":\"2025-01-03T00:00Z\"}\n"),
    ];
    let cut = "d=1/a.jsonl:{\"t\":\"2025-01-01T00:00Z\", \"y\": 1.0}\n\
               d=2/a.jsonl:{\"z\":NaN, \"y\" : null, \"t\":\"2025-01-02T00:00Z\"}\nd=1\nd=2\n";
    let seen = cut_copy("path = 'log'", &files, "(cd $1; grep . */*; ls)");
    assert_eq!(String::from_utf8(seen).unwrap(), cut);
}

#[test]
fn two_dashes_may_still_stand_before_a_spec() {
    Project::with_fixtures().run(&["audit", "--", "fixtures/leaky/spec.toml"]).succeeded();
}
