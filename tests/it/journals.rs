//! A journal over its life: through restarts with other features and other logs, as a source, and when it is damaged.

use std::fs;

use serde_json::{Value as Json, json};

use crate::project::{Project, Ran};
use crate::server::{SERVE, Server};
use crate::serving::{SPEC, counts, event, project, verified};

fn trained(project: &Project) -> Ran {
    project.run(&["build", "spec.toml", "-o", "-", "--set", "sources.e.path=['e.csv', 'journal']"])
}

/// Without the header and `event_time`.
fn rows(built: Ran) -> Vec<String> {
    built.succeeded().stdout.lines().skip(1).map(|line| line.split_once(',').unwrap().1.into()).collect()
}

/// One start of a server, which takes all the rows.
fn played(project: &Project, rows: &[Json]) {
    let server = Server::start(project, &["--replay"]);
    assert_eq!(counts(&server.client.post(rows)), json!([rows.len(), 0, 0, 0]));
    server.stop();
}

#[test]
fn a_build_reads_a_journal_with_the_types_that_were_served() {
    let project = project();
    project.write("e.csv", "id,t,k,amount,bad\n1,2025-03-01T09:00Z,7,10,0\n");
    let server = Server::start(&project, &["--replay"]);
    let row = |id: Json, k: Json| json!({ "id": id, "t": "2025-03-01T10:00Z", "k": k, "amount": 2.0 });
    let receipt =
        server.client.post(&[row(json!(2.0), json!(7.0)), row(json!("01"), json!(7)), row(json!(3), json!("007"))]);
    assert_eq!(counts(&receipt), json!([1, 0, 0, 2]));
    assert_eq!(receipt["rejects"][1]["reasons"], json!(["`k`: expected an int, found `007`"]));
    server.stop();
    assert_eq!(rows(trained(&project))[1], "2,1,10,0,2,");
    project.write("spec.toml", SPEC.replace("id = \"id\"", "id = 'id', types.amount = 'float'"));
    assert_eq!(rows(trained(&project))[1], "2,1,10.0,0,2.0,");
    project.write("e.csv", "id,t,k,amount,bad\n1,2025-03-01T09:00Z,007,10,0\n");
    assert_eq!(rows(trained(&project))[1], "2,0,0.0,0,2.0,");
}

#[test]
fn a_posted_cell_is_never_cut_to_fit_and_a_lost_late_one_changes_no_type() {
    let project = project();
    project.write("e.csv", "id,t,k,amount,bad\n1,2025-03-01,a,10,5\n");
    project.write("spec.toml", SPEC.replace("sum(bad)", "last(bad)"));
    let server = Server::start(&project, &["--replay"]);
    let row = |t: &str, bad: &str| json!({ "id": 2, "t": t, "k": "a", "bad": bad });
    let receipt =
        server.client.post(&[row("2025-03-02T09:00Z", "1"), row("2025-03-02", "007"), row("2025-03-02", "zz")]);
    assert_eq!(counts(&receipt), json!([1, 0, 0, 2]));
    server.stop();
    let server = Server::start(&project, &["--replay"]);
    assert_eq!(server.client.ask(row("2025-03-04", "1"))["k_bad"], 5);
    assert_eq!(verified(&project)["answers"], 1);
}

#[test]
fn a_served_type_gives_way_to_logs_that_it_would_misread() {
    let project = project();
    project.write("e.csv", "id,t,k,amount,bad\n1,2025-03-01,a,,0\n");
    project
        .write("spec.toml", "sources.e = { path = 'e.csv', time = 't' }\nmatrix = { from = 'e', select = 'amount' }");
    played(&project, &[json!({ "t": "2025-03-04", "k": "a", "amount": 2 })]);
    project.write("e.csv", "t,k,amount\n2025-03-03T09:00Z,a,9\n2025-03-03T15:00Z,a,10\n");
    project.write(
        "spec.toml",
        "sources.e = { path = 'e.csv', time = 't' }
         features.all = { from = 'e', select = 'max(amount) AS most' }
         matrix = { from = 'e', select = 'all.most' }",
    );
    assert_eq!(rows(trained(&project)), ["", "9", "10"]);
    project.run(&SERVE).refused(&["reads its sources differently"]);
}

#[test]
fn a_bad_cell_that_no_server_read_goes_without_its_event() {
    let project = project();
    project.write("e.csv", "id,t,k,amount,bad,fee\n1,2025-03-01T09:00Z,a,10,0,1\n");
    played(&project, &[json!({ "id": 2, "t": "2025-03-01T10:00Z", "k": "a", "fee": "junk" })]);
    project.write("spec.toml", SPEC.replace("sum(amount)", "sum(fee)"));
    project.run(&SERVE).refused(&["`fee`: expected a number, found `junk`"]);
    let server = Server::start(&project, &["--replay", "--set", "sources.e.max_rejects=1"]);
    let answer = server.client.ask(event(3, "11:00", 1));
    assert_eq!([&answer["k_n"], &answer["k_total"]], [2, 1]);
    assert_eq!(verified(&project)["answers"], 1);
}

#[test]
fn a_restart_keeps_the_types_as_the_logs_grow() {
    let project = project();
    project.write("e.csv", "id,t,k,amount,bad\n");
    project.write("spec.toml", SPEC.replace("id = \"id\", where = \"amount IS DISTINCT FROM 0\"", "id = 'id'"));
    played(&project, &[event(3, "10:00", 0.5)]);
    project.write("e.csv", "id,t,k,amount,bad\n1,2025-03-01T09:00Z,a,10,0\n");
    project.run(&SERVE).refused(&["`sources.e.types.id` was \"string\", and is \"int\"", "declare it to keep"]);
    let server = Server::start(&project, &["--replay", "--set", "sources.e.types.id=string"]);
    let answer = server.client.ask(event(4, "11:00", 1));
    assert_eq!([&answer["id"], &answer["k_total"]], [&json!("4"), &json!(10.5)]);
}

#[test]
fn a_new_feature_may_read_a_column_that_no_server_checked() {
    let project = project();
    project.write("e.csv", "id,t,k,amount,bad,fee\n1,2025-03-01T09:00Z,a,10,0,1\n");
    let row =
        |bad: Json, fee: f64| json!({ "id": 2, "t": "2025-03-01T10:00Z", "k": "a", "bad": bad, "fee": fee, "tip": 1 });
    played(&project, &[row(Json::Null, 2.5), row(json!(1), 99.0), event(3, "11:00", 1)]);
    let spec = SPEC.replace("sum(amount)", "sum(fee + coalesce(bad, 0))").replace("\"hour.*\"", "'fee'");
    project.write("spec.toml", &spec);
    assert_eq!(Server::start(&project, &["--replay"]).client.ask(event(4, "12:00", 1))["k_total"], 4.5);
    assert_eq!(verified(&project)["answers"], 1);
    assert_eq!(rows(trained(&project))[1..], ["2,1,1.0,0,2.5,1", "3,2,4.5,1,,"]);
    project.write("spec.toml", spec.replace("fee +", "tip +"));
    project.run(&SERVE).refused(&["no column `tip`", "if only posted rows have the column"]);
}

#[test]
fn a_source_may_be_newer_than_the_journal_and_be_of_json_lines() {
    let project = project();
    played(&project, &[event(3, "09:40", 5)]);
    project.write("o.log", "{\"t\": \"2025-03-01T08:00Z\", \"x\": 1}\n");
    let more = "sources.o = { path = ['o.log', 'journal'], format = 'jsonl', time = 't' }
                features.o = { from = 'o', select = 'sum(x) AS x' }";
    project.write("spec.toml", format!("{more}{}", SPEC.replace("\"k.*\", \"hour.*\"", "'o.x'")));
    trained(&project).refused(&["has no source `o`"]);
    let server = Server::start(&project, &["--replay"]);
    server.client.lines("/v1/events/o", &[json!({ "t": "2025-03-01T10:00Z", "x": 2 })]);
    server.client.post(&[event(4, "11:00", 5)]);
    assert_eq!(rows(trained(&project))[2..], ["3,1,", "4,3,"]);
}

#[test]
fn a_segment_that_is_cut_short_or_gone_is_never_passed_over() {
    let project = project();
    (3..6).for_each(|id| played(&project, &[event(id, &format!("1{id}:00"), 1)]));
    let [second, third] = [2, 3].map(|number| format!("journal/00000{number}.backfold.jsonl"));
    let whole = project.read(&second).unwrap();
    project.shell("mv journal/000001* .").succeeded();
    assert!(trained(&project).succeeded().stderr.contains("the events up to 2025-03-01T13:00:00Z are left out"));
    project.shell("mv 000001* journal; gzip -k journal/000001*").succeeded();
    trained(&project).refused(&["starts before the end of", "no copies"]);
    project.shell("rm journal/*.gz").succeeded();
    fs::remove_file(project.path(&second)).unwrap();
    trained(&project).refused(&["missing before", "000003"]);
    project.write(&second, &whole[..whole.len() - 10]);
    for ran in [project.run(&SERVE), project.run(&["verify", "journal"]), trained(&project)] {
        ran.refused(&["goes on from 2025-03-01T14:00:00Z", "set `after` to \"2025-03-01T13:00:00Z\""]);
    }
    project.write(&third, project.read(&third).unwrap().replace("T14:00", "T13:00"));
    let mut server = Server::start(&project, &["--replay"]);
    assert_eq!(server.client.ask(event(9, "20:00", 1))["k_n"], 3);
    // The answer is journaled meanwhile, which can make a new segment.
    fs::remove_dir_all(project.path("journal")).or_else(|_| fs::remove_dir_all(project.path("journal"))).unwrap();
    let reply = server.client.call("/v1/events/e", &[], Some(event(9, "20:00", 1).to_string().as_bytes()));
    assert!(!reply.is_ok_and(|(status, _)| status == 200));
    assert_eq!(server.process.wait().unwrap().code(), Some(2));
}

#[test]
fn a_stamp_of_the_future_is_pointed_out() {
    let project = project();
    played(&project, &[json!({ "id": 3, "t": "2999-01-01T00:00Z" })]);
    let server = Server::start(&project, &[]);
    let (status, health) = server.client.call("/healthz", &[], None).unwrap();
    assert!(status == 503 && health.contains("ahead of the clock"), "{health}");
    let receipt = server.client.post(&[event(4, "10:00", 1)]);
    assert!(receipt["rejects"][0]["reasons"][0].as_str().unwrap().contains("before the clock, 2999-01-01"));
    assert!(project.read("stderr").unwrap().contains("last stamp, 2999-01-01T00:00:00Z, is in the future"));
}

#[test]
fn a_version_before_one_that_is_not_yet_known_is_a_repeat_or_is_rejected() {
    let project = project();
    project.write("e.csv", "id,t,u,k,amount,bad\n1,2025-03-01T09:00Z,2025-03-01T09:00Z,a,10,0\n");
    project.write(
        "spec.toml",
        SPEC.replace("known_later.bad", "known_now = 'bad', versions = true, known_at")
            .replace("event_time + interval '1min'", "u"),
    );
    let version = |known: &str, amount: i32| json!({ "id": 2, "t": "2025-03-01T10:00Z", "u": format!("2025-03-01T{known}Z"), "k": "a", "amount": amount });
    let rows = [version("10:05", 1), version("10:30", 1), version("23:00", 3), version("11:00", 3)];
    assert_eq!(counts(&Server::start(&project, &["--replay"]).client.post(&rows)), json!([2, 1, 0, 1]));
    let server = Server::start(&project, &["--replay"]);
    let receipt = server.client.post(&rows);
    assert_eq!(counts(&receipt), json!([0, 3, 0, 1]));
    assert!(receipt["rejects"][0]["reasons"][0].as_str().unwrap().ends_with("not known until 2025-03-01T23:00:00Z"));
    assert_eq!(server.client.ask(event(3, "23:30", 1))["k_total"], 13);
    assert_eq!(counts(&server.client.post(&rows)), json!([0, 4, 0, 0]));
}

#[test]
fn envelopes_deletions_and_cells_as_written_are_served_as_they_are_built() {
    let spec = r#"
        [sources.e]
        path = "e.jsonl"
        time = "after.t"
        known_at = "ts"
        id = "coalesce(after.id, before.id)"
        versions = true
        deleted = "op = 'd'"
        types."before.id" = "int"
        [features.f]
        from = "e"
        select = ["sum(after.p) AS total", "max(after.p) AS top", "last(after.P) AS kind"]
        [matrix]
        from = "e"
        select = ["f.total", "concat(f.top, f.kind) AS top", "concat(after.p, '!') AS own"]
    "#;
    let state = |id: u8, hour: u8, price: &str| {
        let time = format!("2025-03-01T{hour}:00Z");
        json!({ "op": "c", "ts": time, "before": { "id": null }, "after": { "id": id, "t": time, "p": price, "P": "x" } })
    };
    let project = Project::new([("spec.toml", spec), ("e.jsonl", &*state(1, 10, "9.50").to_string())]);
    let answer = |server: &Server, hour: u8| {
        let answer = server.client.ask(state(9, hour, "1.10"));
        json!([answer["f_total"], answer["top"], answer["own"]])
    };
    played(&project, &[state(2, 11, "10.50")]);
    let server = Server::start(&project, &["--replay"]);
    assert_eq!(answer(&server, 12), json!([20.0, "10.50x", "1.10!"]));
    let deletion = json!({ "op": "d", "ts": "2025-03-01T13:00Z", "before": { "id": 2 }, "after": null });
    assert_eq!(counts(&server.client.post(&[deletion])), json!([1, 0, 0, 0]));
    assert_eq!(answer(&server, 14), json!([9.5, "9.50x", "1.10!"]));
    server.stop();
    assert_eq!(verified(&project)["answers"], 2);
}
