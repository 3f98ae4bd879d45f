//! What `init` makes of logs of several kinds. The transcripts show whole drafts.

use crate::project::Project;

const DAY: u64 = 86_400;
const START: u64 = 1_735_689_600;

fn log(header: &str, row: impl Fn(u64) -> String) -> Project {
    let rows: String = (0..2000).map(|n| row(n) + "\n").collect();
    Project::new([("e.csv", &*format!("{header}\n{rows}"))])
}

/// The draft, which must build.
fn draft(project: &Project, options: &[&str]) -> String {
    let text = project.run(&[&["init", "e.csv"], options].concat()).succeeded().stdout;
    project.write("spec.toml", &text);
    project.hash("m.csv", &[]);
    text
}

fn invoices() -> Project {
    log("InvoiceNo,Description,Quantity,at,CustomerID,channel", |n| {
        let invoice = n / 4;
        let time = START + invoice * DAY / 2;
        format!("{invoice},a red mug {},{},{time},{}.0,{}", n % 90, n % 7, 100 + invoice * invoice % 59, 200 + n % 9)
    })
}

#[test]
fn the_key_is_the_customer_and_no_code_is_averaged() {
    let text = draft(&invoices(), &[]);
    assert!(text.contains("key = \"CustomerID\"") && text.contains("avg(Quantity)"), "{text}");
    for wrong in ["key = \"InvoiceNo\"", "key = \"Description\"", "avg(channel)", "avg(CustomerID)"] {
        assert!(!text.contains(wrong), "{text}");
    }
}

#[test]
fn churn_is_drafted_on_snapshots() {
    let project = invoices();
    let text = draft(&project, &["--task", "churn"]);
    assert!(text.contains("every = \"month\""), "{text}");
    let matrix = project.read("m.csv").unwrap();
    assert!(matrix.starts_with("event_time,CustomerID,") && matrix.contains("\n2025-02-01T00:00:00Z,100,"), "{matrix}");
    let brief = log("at,user", |n| format!("{},{}", START + n, n % 9));
    brief.run(&["init", "e.csv", "--task", "churn"]).refused(&["lasts only"]);
}

#[test]
fn a_label_is_late_by_the_column_that_tells_when() {
    let project = log("at,ip,converted_at,converted,is_fraud", |n| {
        let time = START + 600 * n;
        let converted_at = if n % 10 == 0 { (time + n * 60).to_string() } else { String::new() };
        format!("{time},{},{converted_at},{},0", n % 31, u8::from(n % 10 == 0))
    });
    let text = draft(&project, &["--label", "converted"]);
    let late = "known_later.converted = \"coalesce(converted_at, event_time + interval '2d')\"";
    assert!(text.contains(late) && text.contains("mature_after = \"2d\"") && text.contains("avg(converted)"), "{text}");
    assert!(draft(&project, &[]).contains("labels = [\"converted\"]"));
    project.run(&["init", "e.csv", "--label", "is_fraud"]).refused(&["same in every row"]);
    project.run(&["init", "e.csv", "--label", "convertd"]).refused(&["`converted`"]);
}

#[test]
fn a_date_and_a_time_of_day_are_joined() {
    for (date, clock) in [("2025-03-14", "\"09:05:07,000\""), ("14/03/2025", "9:05:07 AM"), ("20250314", "090507")] {
        let project = log("Date,Time,user", |n| format!("{date},{clock},{}", n % 9));
        draft(&project, &[]);
        assert!(project.read("m.csv").unwrap().contains("\n2025-03-14T09:05:07Z,"), "{date} {clock}");
    }
}

#[test]
fn a_wide_log_gives_a_short_draft() {
    let names: String = (0..300).map(|column| format!(",status_{column},x{column}")).collect();
    let project =
        log(&format!("at,user{names}"), |n| format!("{},{}{}", START + n, n % 9, format!(",a,{n}.5").repeat(300)));
    let text = draft(&project, &[]);
    assert!(text.lines().count() < 50 && text.matches("Left out").count() == 1, "{text}");
}

#[test]
fn a_written_draft_works_from_its_folder_and_replaces_no_file() {
    let project = Project::new([("specs/keep", "")]);
    (1..6).for_each(|day| project.write(format!("logs/e-{day}.txt"), format!("at~user\n2025-01-0{day}~-\n")));
    project.shell("backfold init logs/* --set delimiter=~ --set 'nulls=[\"-\"]' -o specs/e.toml").succeeded();
    let text = project.read("specs/e.toml").unwrap();
    assert!(text.contains("path = \"../logs/e-*.txt\"\ndelimiter = \"~\"\nnulls = [\"-\"]"), "{text}");
    assert!(project.run(&["build", "specs/e.toml", "-o", "m.csv"]).succeeded().stdout.contains("5 rows"));
    project.run(&["init", "logs", "-o", "specs/e.toml"]).refused(&["exists"]);
    project.run(&["init", "logs", "--set", "time=at"]).refused(&["`time`"]);
}

#[test]
fn a_title_row_gives_one_error() {
    let spec = "sources.e = { path = 'e.csv', time = 'at' }\nmatrix = { from = 'e', select = ['a', 'b'] }";
    let project = Project::new([("spec.toml", spec), ("e.csv", "Report\nat,a,b\n2025-01-01,1,2\n2025-01-02,1,2\n")]);
    let ran = project.run(&["check", "spec.toml"]);
    assert_eq!(ran.stderr.matches("error:").count(), 1, "{}", ran.stderr);
    ran.refused(&["skip_rows = 1"]);
}

#[test]
fn no_header_is_taken_for_a_title_whatever_the_cells_hold() {
    for (note, line) in [("\"x, y\"", ""), ("a|b|c|d|e", ""), ("\"a \\\"b\\\" c\"", "escape = '\\'")] {
        let rows: String = (1..10).map(|day| format!("2025-01-0{day}T01:00Z,u{},{note}\n", day % 2)).collect();
        let project = Project::new([("e.csv", &*format!("at,user,note\n{rows}"))]);
        let drafted = project.run(&["init", "e.csv"]).succeeded().stdout;
        assert!(drafted.contains("\"at\"") && drafted.contains(line) && !drafted.contains("skip_rows"), "{drafted}");
    }
}

#[test]
fn a_joined_time_has_its_zone_and_a_gap_does_not_stop_it() {
    for (clock, options) in
        [("10:00:00", ["--set", "timezone=Europe/Paris"]), ("11:00:00+02:00", ["--set", "nulls=[]"])]
    {
        let project = log("date,time,user", |n| format!("2025-01-14,{},{}", if n == 7 { "" } else { clock }, n % 9));
        draft(&project, &options);
        assert!(project.read("m.csv").unwrap().contains("\n2025-01-14T09:00:00Z,"), "{clock}");
    }
}

#[test]
fn what_pandas_writes_by_default_is_read_or_named() {
    let project = log(",at,user,amount", |n| format!("{n},{},u{},{n}.5", START + 600 * n, n % 9));
    assert!(draft(&project, &[]).contains("time = \"at\""));
    project.write("e.json", r#"{"ts":{"0":1735689600000,"1":1735689700000},"x":{"0":1,"1":2}}"#);
    project.run(&["init", "e.json"]).refused(&["orient"]);
}

#[test]
fn another_encoding_is_suggested() {
    let project = Project::new([]);
    project.write("e.csv", b"at,user\n2025-01-01,M\xfcller\n2025-01-02,M\xfcller\n");
    assert!(project.run(&["init", "e.csv"]).succeeded().stdout.contains("is not UTF-8: set an encoding"));
}
