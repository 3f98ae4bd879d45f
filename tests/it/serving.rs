//! `serve` from outside: its routes, its journal, its limits, and how it ends.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use serde_json::{Value as Json, json};

use crate::project::{BINARY, Project, files, repository};
use crate::server::{SERVE, Server};

pub const SPEC: &str = r#"
sources.e = { path = "e.csv", time = "t", id = "id", where = "amount IS DISTINCT FROM 0", known_later.bad = "event_time + interval '1min'" }
features.k = { from = "e", key = "k", select = ["count(*) AS n", "sum(amount) AS total", "sum(bad) AS bad"] }
features.hour = { from = "e", key = "k", windows = "1h", closed = "right", select = "max(amount) AS most" }
matrix = { from = "e", ids = "id", select = ["k.*", "hour.*"], labels = "bad" }
"#;

const LOG: &str = "id,t,k,amount,bad\n1,2025-03-01T09:00Z,a,10,0\n2,2025-03-01T09:30Z,b,20,\n";

pub fn project() -> Project {
    Project::new([("spec.toml", SPEC), ("e.csv", LOG)])
}

pub fn event(id: u32, time: &str, amount: impl Into<Json>) -> Json {
    json!({ "id": id, "t": format!("2025-03-01T{time}Z"), "k": "a", "amount": amount.into() })
}

pub fn counts(receipt: &Json) -> Json {
    ["accepted", "repeated", "skipped", "rejected"].iter().map(|key| receipt[key].clone()).collect()
}

pub fn verified(project: &Project) -> Json {
    serde_json::from_str(&project.run(&["verify", "journal", "--json"]).succeeded().stdout).unwrap()
}

/// A server that has taken one event and given one answer.
fn after_one_of_each(project: &Project) -> Server {
    let server = Server::start(project, &["--replay"]);
    server.client.post(&[event(3, "09:40", 5)]);
    server.client.ask(event(4, "10:10", 1));
    server
}

#[test]
fn answers_hold_history_and_posts_and_never_a_label() {
    let project = project();
    let server = Server::start(&project, &["--replay"]);
    let receipt = server.client.post(&[event(3, "09:40", 5)]);
    assert_eq!((counts(&receipt), &receipt["stamp"]), (json!([1, 0, 0, 0]), &json!("2025-03-01T09:40:00Z")));
    assert_eq!(
        server.client.ask(event(4, "10:10", Json::Null)).to_string(),
        r#"{"event_time":"2025-03-01T10:10:00Z","id":4,"k_n":2,"k_total":15,"k_bad":0,"hour_most_1h":5}"#
    );
    server.client.post(&[event(4, "10:10", 7)]);
    let answer = server.client.ask(event(4, "10:10", 7));
    assert_eq!([&answer["event_time"], &answer["hour_most_1h"]], [&json!("2025-03-01T10:10:00.000002Z"), &json!(7)]);

    let schema: Json = serde_json::from_str(&server.client.get("/v1/schema")).unwrap();
    assert_eq!(schema["answer"][3], json!({ "name": "k_total", "type": "int", "role": "feature" }));
    assert_eq!(
        schema["requests"][0]["columns"],
        json!([{ "name": "id", "type": "int" }, { "name": "k", "type": "string" }])
    );
    let metrics = server.client.get("/metrics");
    assert!(metrics.contains("backfold_events_total{outcome=\"accepted\",source=\"e\"} 2\n"), "{metrics}");
    assert!(metrics.contains("backfold_requests_total{outcome=\"answered\"} 2\n"));
    assert_eq!(["events", "answers"].map(|key| verified(&project)[key].clone()), [2, 2]);
}

#[test]
fn by_the_time_of_day_a_stamp_is_now_and_old_events_are_rejected() {
    let project = project();
    let server = Server::start(&project, &[]);
    let now = server.client.ask(json!({ "k": "a", "t": "2001-01-01T00:00Z" }))["event_time"].clone();
    assert!(now.as_str().unwrap() > "2025-03-02");
    let fresh = json!({ "id": 3, "t": now, "k": "a", "amount": 1 });
    let far = json!({ "id": 5, "t": "2999-01-01T00:00Z", "k": "a" });
    let receipt = server.client.post(&[fresh, event(4, "10:00", 1), far]);
    assert_eq!(counts(&receipt), json!([2, 0, 0, 1]));
    assert!(receipt["rejects"][0]["reasons"][0].as_str().unwrap().contains("past the --max-delay of 1d"));
    assert_eq!(server.client.ask(json!({ "k": "a" }))["k_n"], 2);
    server.stop();
    assert_eq!(verified(&project)["answers"], 2);
}

#[test]
fn each_posted_row_is_accounted_for() {
    let project = project();
    let server = Server::start(&project, &["--replay"]);
    let rows = [
        event(3, "10:00", 5),
        event(3, "10:00", 5),
        event(3, "10:00", 6),
        event(4, "10:00", 0),
        event(5, "10:00", "five"),
        json!({ "id": 6 }),
    ];
    let text = format!("\u{feff}{}\r\n\r\n{{\"id\": 7, \"t\"\r\n", rows.map(|row| row.to_string()).join("\r\n"));
    let receipt: Json = serde_json::from_str(&server.client.send("/v1/events/E", text).1).unwrap();
    assert_eq!(counts(&receipt), json!([1, 1, 1, 4]));
    let rejects = receipt["rejects"].as_array().unwrap();
    for (reject, (line, words)) in
        rejects.iter().zip([(3, "another `amount`"), (5, "`five`"), (6, "`time` is null"), (8, "not a JSON object")])
    {
        assert!(reject["line"] == line && reject["reasons"][0].as_str().unwrap().contains(words), "{reject}");
    }
    let answers =
        server.client.lines("/v1/features", &[json!({ "k": "a" }), event(8, "11:00", 1), event(9, "11:00", "x")]);
    assert_eq!([&answers[0]["line"], &answers[1]["k_n"], &answers[2]["line"]], [1, 2, 3]);
    assert_eq!(server.client.send("/v1/features", "{}").0, 422);
}

#[test]
fn a_fill_counts_from_its_stamp_and_the_journal_is_a_source() {
    let project = project();
    let server = Server::start(&project, &["--replay"]);
    let filled = json!({ "id": 2, "t": "2025-03-01T09:30Z", "k": "b", "amount": 20, "bad": 1 });
    let row = |id: u32, time: &str| json!({ "id": id, "t": format!("2025-03-01T{time}Z"), "k": "b" });
    server.client.post(&[row(3, "11:00")]);
    assert_eq!(server.client.ask(row(0, "12:00"))["k_bad"], 0);
    assert_eq!(counts(&server.client.post(&[filled.clone(), filled.clone(), row(4, "13:00")])), json!([2, 1, 0, 0]));
    server.stop();
    let server = Server::start(&project, &["--replay"]);
    assert_eq!(counts(&server.client.post(&[filled])), json!([0, 1, 0, 0]));
    let answer = server.client.ask(row(0, "14:00"));
    assert_eq!([&answer["k_n"], &answer["k_bad"]], [3, 1]);
    let built =
        project.run(&["build", "spec.toml", "-o", "-", "--set", "sources.e.path=['e.csv', 'journal']"]).succeeded();
    let rows = Vec::from_iter(built.stdout.lines().skip(2).map(|line| line.split_once(',').unwrap().1));
    assert_eq!(rows, ["2,0,0,0,20,1", "3,1,20,0,,", "4,2,20,1,,"]);
    assert_eq!(verified(&project)["segments"], 2);
}

#[test]
fn a_row_that_would_fail_a_build_is_rejected() {
    let project = project();
    project.write(
        "spec.toml",
        SPEC.replace("max(amount)", "max(amount * 1000)").replace("\"k.*\"", "\"k.*\", \"id * id AS square\""),
    );
    let server = Server::start(&project, &["--replay"]);
    let receipt = server.client.post(&[event(3, "10:00", i64::MAX), event(4, "10:00", 1)]);
    assert_eq!(
        (counts(&receipt), &receipt["rejects"][0]["reasons"]),
        (json!([1, 0, 0, 1]), &json!(["`amount * 1000`: integer overflow"]))
    );
    let answers = server.client.lines("/v1/features", &[event(u32::MAX, "11:00", 1), event(5, "11:00", 1)]);
    assert!(answers[0]["error"].as_str().unwrap().starts_with("`square` cannot be computed"));
    assert_eq!(verified(&project)["answers"], 1);
}

#[test]
fn verify_finds_an_altered_answer_a_lost_event_and_a_changed_log() {
    let project = project();
    let server = after_one_of_each(&project);
    server.stop();
    let name = "journal/000001.backfold.jsonl";
    let differs = |words: &str| {
        let ran = project.run(&["verify", "journal"]);
        assert!(ran.status == Some(1) && ran.stdout.contains(words), "{}{}", ran.stdout, ran.stderr);
    };
    let whole = project.read(name).unwrap();
    project.write(name, whole.replace("\"k_total\":15", "\"k_total\":16"));
    differs("line 3: k_total was served as 16, and is built as 15");
    project.write(name, whole.split_inclusive('\n').filter(|line| !line.contains("\"event\":")).collect::<String>());
    differs("k_n was served as 2, and is built as 1");
    project.write(name, whole.replace("\"event\":{", "\"event\":"));
    project.run(&["verify", "journal"]).refused(&["line 2", "damaged"]);
    project.run(&SERVE).refused(&["line 2", "damaged"]);
    project.write(name, whole);
    project.shell("mkdir moved; mv e.csv moved; rm spec.toml").succeeded();
    project.run(&["verify", "journal"]).refused(&["e.csv", "--data-dir"]);
    project.run(&["verify", "journal", "--data-dir", "moved"]).succeeded();
    project.write("e.csv", LOG.replace(",b,", ",c,"));
    differs("e.csv has changed");
}

#[test]
fn features_may_change_between_starts_and_sources_may_not() {
    let project = project();
    let server = after_one_of_each(&project);
    project.run(&SERVE).refused(&["another server has it"]);
    server.stop();
    let with = |setting: &str| project.run(&[&SERVE[..], &["--set", setting]].concat());
    with("sources.e.where=amount > 5").refused(&["reads its sources differently", "`sources.e.where` was"]);
    with("sources.e.types.amount=float").refused(&["`sources.e.types.amount` was \"int\", and is \"float\""]);
    with("timezone=Asia/Tokyo").refused(&["`timezone` was not set"]);
    let snapshots =
        "snapshots.days = { from = 'e', key = 'k', every = 'day', start = '2025-03-01', end = '2025-03-09' }";
    project.write(
        "spec.toml",
        format!(
            "{snapshots}{}",
            SPEC.replace("from = \"e\", ids = \"id\"", "from = 'days'").replace(", labels = \"bad\"", "")
        ),
    );
    project.run(&SERVE).refused(&["a matrix over snapshots cannot be served"]);
    project.write("spec.toml", SPEC.replace("max(amount)", "-sum(amount)"));
    assert_eq!(Server::start(&project, &["--replay"]).client.ask(event(5, "10:20", 1))["hour_most_1h"], -5);
    assert_eq!(verified(&project)["answers"], 2);
}

/// A copy of a folder of `tests/stored`.
fn stored(name: &str) -> Project {
    let project = Project::new([]);
    let folder = format!("tests/stored/{name}");
    for file in files(&format!("{folder}/**/*.*")) {
        project.write(file.strip_prefix(repository().join(&folder)).unwrap(), fs::read(&file).unwrap());
    }
    project
}

#[test]
fn a_journal_of_format_2_verifies_and_is_a_log_without_kafka() {
    let project = stored("journal-2");
    assert_eq!(["events", "answers", "segments"].map(|key| verified(&project)[key].clone()), [4, 2, 2]);
    let built = project.run(&["build", "spec.toml", "--set", "sources.e.path=journal", "-o", "-"]);
    assert!(built.stdout.ends_with(",a,2,3\n"), "{}", built.stdout);
}

#[test]
fn a_journal_of_format_1_verifies_and_goes_on() {
    let project = stored("journal-1");
    assert_eq!(["events", "answers", "segments"].map(|key| verified(&project)[key].clone()), [4, 3, 2]);
    assert_eq!(Server::start(&project, &["--replay"]).client.ask(event(9, "23:00", 1))["k_n"], 4);
}

#[test]
fn fifty_kills_under_load_lose_nothing_and_count_nothing_twice() {
    let project = project();
    let mut acknowledged = 0;
    let batch =
        |number: u32| (0..20).map(|row| format!("{}\n", event(10 + 20 * number + row, "10:00", 1))).collect::<String>();
    for round in 0..50 {
        let mut server = Server::start(&project, &["--replay"]);
        let (done, progress) = mpsc::channel();
        let held = server.client.ask(event(0, "10:00", 1))["k_n"].as_u64().unwrap() - 1;
        assert!(
            (20 * acknowledged..=20 * acknowledged + 20).contains(&(held as u32)),
            "{held} after {acknowledged} batches"
        );
        let client = server.client.clone();
        // The batch that was in flight is sent again.
        let load = std::thread::spawn(move || {
            let is_taken = |number: &u32| {
                client.call("/v1/events/e", &[], Some(batch(*number).as_bytes())).is_ok_and(|(status, _)| status == 200)
            };
            (acknowledged..).take_while(is_taken).inspect(|_| done.send(()).unwrap()).count() as u32
        });
        progress.recv().unwrap();
        std::thread::sleep(std::time::Duration::from_micros(round * 170));
        server.process.kill().unwrap();
        acknowledged += load.join().unwrap();
        if round % 5 == 0 {
            let last = project.path(format!("journal/{:06}.backfold.jsonl", round + 1));
            fs::File::options().append(true).open(last).unwrap().write_all(br#"{"stamp":"2025-03-01T10:"#).unwrap();
        }
        // A kill can tear a line in any round.
        assert!(round % 5 != 1 || project.read("stderr").unwrap().contains("unfinished line"));
    }
    let server = Server::start(&project, &["--replay"]);
    server.client.send("/v1/events/e", batch(acknowledged));
    assert_eq!(server.client.ask(event(0, "10:00", 1))["k_n"], 1 + 20 * (acknowledged + 1));
    assert_eq!(verified(&project)["events"], 20 * (acknowledged + 1));
}

#[test]
fn a_journal_that_cannot_be_written_stops_the_server_with_nothing_acknowledged() {
    let project = project();
    let script = format!("ulimit -f 8192; exec backfold {} --replay", SERVE.join(" "));
    let mut server = Server::from(&project, project.command("sh").args(["-c", &script]));
    let wide = json!({ "id": 4, "t": "2025-03-01T10:00Z", "k": "a", "note": "x".repeat(9 << 20) });
    server.client.post(&[event(3, "09:40", 5)]);
    assert_eq!(server.client.send("/v1/events/e", wide.to_string()).0, 503);
    assert_eq!(server.process.wait().unwrap().code(), Some(2));
    assert!(project.read("stderr").unwrap().contains("cannot write journal/000001"));
    assert_eq!(Server::start(&project, &["--replay"]).client.ask(event(5, "10:20", 1))["k_n"], 2);
}

#[test]
fn only_loopback_goes_without_a_token() {
    let project = project();
    project.run(&[&SERVE[..5], &["0.0.0.0:0"]].concat()).refused(&["needs a token", "--token-file"]);
    project.write("token", "\n");
    project.run(&[&SERVE[..], &["--token-file", "token"]].concat()).refused(&["holds no token"]);
    let status =
        |server: &Server, route: &str, header: (&str, &str)| server.client.call(route, &[header], None).unwrap().0;
    assert_eq!(status(&Server::start(&project, &[]), "/v1/schema", ("Origin", "null")), 403);
    project.write("token", "s3cret\r\n");
    let starts: [&dyn Fn() -> Server; 2] = [&|| Server::start(&project, &["--token-file", "token"]), &|| {
        Server::from(&project, project.command(BINARY).args(SERVE).env("BACKFOLD_TOKEN", "s3cret"))
    }];
    for server in starts.into_iter().map(|start| start()) {
        let tries =
            [("/metrics", "Bearer s3cre"), ("/nowhere", "s3cret"), ("/healthz", ""), ("/metrics", "bearer s3cret")];
        assert_eq!(tries.map(|(route, token)| status(&server, route, ("Authorization", token))), [401, 401, 200, 200]);
    }
    assert!(!project.shell("cat stderr journal/*").stdout.contains("s3cret"));
}

#[test]
fn calls_past_a_limit_are_refused_and_the_server_goes_on() {
    let project = project();
    let server = Server::start(&project, &["--replay"]);
    let refused = |route: &str, body: String, status: u16, words: &str| {
        let reply = server.client.send(route, body);
        assert!(reply.0 == status && reply.1.contains(words), "{reply:?}");
    };
    refused("/v1/events/e", " ".repeat((16 << 20) + 1), 413, "16 MiB");
    refused("/v1/features", "{}\n".repeat(250_001), 413, "250,000 rows");
    refused("/v1/events/e", "[{}, {}]".into(), 400, "one JSON object a line");
    refused("/v1/events/f", "{}".into(), 404, "expected one of: e");
    refused("/v1/schema", String::new(), 405, "GET /v1/schema");
    assert_eq!(server.client.call("/v1/features", &[("Content-Encoding", "gzip")], Some(b"x")).unwrap().0, 415);
    let answers = server.client.lines("/v1/features", &Vec::from_iter((0..600).map(|id| event(id, "10:00", 1))));
    assert!(answers.iter().map(|answer| answer["id"].as_u64().unwrap()).eq(0..600));

    let idle = Vec::from_iter((0..512).map(|_| TcpStream::connect(&server.client.address).unwrap()));
    let mut late = TcpStream::connect(&server.client.address).unwrap();
    let mut reply = String::new();
    late.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").and_then(|()| late.read_to_string(&mut reply)).unwrap();
    assert!(reply.starts_with("HTTP/1.1 503") && reply.contains("retry-after: 1"), "{reply}");
    drop(idle);
    server.stop();
}

#[test]
fn sigterm_lets_a_call_in_hand_end() {
    let project = project();
    let mut server = Server::start(&project, &["--replay"]);
    let mut stream = TcpStream::connect(&server.client.address).unwrap();
    let row = event(3, "10:00", 1).to_string();
    write!(stream, "POST /v1/events/e HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n", row.len())
        .unwrap();
    stream.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    server.terminate();
    while TcpStream::connect(&server.client.address).is_ok() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let mut reply = String::new();
    stream.write_all(row.as_bytes()).and_then(|()| stream.read_to_string(&mut reply)).unwrap();
    assert!(reply.contains("\"accepted\":1"), "{reply}");
    assert_eq!((server.process.wait().unwrap().code(), &verified(&project)["events"]), (Some(0), &json!(1)));
}

#[test]
fn a_reply_lists_the_first_refusals_and_counts_the_rest() {
    let project = project();
    let server = Server::start(&project, &["--replay"]);
    let mut rows = vec![json!({}); 3000];
    let (status, text) = server.client.send("/v1/features", "{}\n".repeat(3000));
    let last: Json = serde_json::from_str(text.lines().last().unwrap()).unwrap();
    assert_eq!((status, text.lines().count()), (422, 1001));
    assert_eq!([&last["line"], &last["left_out"]], [1001, 2000]);

    rows[1500] = event(3, "10:00", 1);
    let answers = server.client.lines("/v1/features", &rows);
    assert_eq!([&answers[1500]["k_n"], &answers[2999]["line"]], [1, 3000]);
    assert_eq!(answers.iter().filter(|answer| answer["error"] == "left out").count(), 1999);

    let receipt = server.client.post(&rows);
    assert_eq!(counts(&receipt), json!([1, 0, 0, 2999]));
    assert!(receipt["rejects"].as_array().unwrap().iter().map(|reject| reject["line"].as_u64().unwrap()).eq(1..=1000));
    assert_eq!(receipt["rejects_left_out"], 1999);
    assert_eq!(server.client.post(&rows[..2])["rejects_left_out"], 0);
}

#[test]
fn a_receipt_is_bounded_however_many_reasons_a_row_has() {
    let name = "x".repeat(5000);
    let spec = format!("sources.e = {{ path = 'e.csv', time = 't' }}\nmatrix = {{ from = 'e', select = '{name}' }}");
    let project = Project::new([("spec.toml", &*spec), ("e.csv", &format!("t,{name}\n2025-03-01T09:00Z,1\n"))]);
    let server = Server::start(&project, &["--replay"]);
    let receipt = server.client.post(&vec![json!({ "t": "2025-03-01T10:00Z", name: "many" }); 500]);
    let listed = receipt["rejects"].as_array().unwrap().len();
    assert!((150..250).contains(&listed), "{listed}");
    assert_eq!(receipt["rejects_left_out"], 500 - listed);
}

#[test]
fn keys_are_let_go_of_as_fast_as_they_come() {
    let project = project();
    project.write("spec.toml", SPEC.replace("\"k.*\", ", "").replace(" id = \"id\",", ""));
    let server = Server::start(&project, &["--replay"]);
    // 360 of them are in the window at a time.
    let time = |number: u32| format!("2025-03-02T{:02}:{:02}:{}0Z", number / 360, number / 6 % 60, number % 6);
    let row = |number: u32| json!({ "t": time(number), "k": format!("k{number}") });
    assert_eq!(server.client.post(&Vec::from_iter((0..8000).map(row)))["accepted"], 8000);
    let metrics = server.client.get("/metrics");
    let keys: u32 = metrics.lines().find_map(|line| line.strip_prefix("backfold_keys ")).unwrap().parse().unwrap();
    assert!((360..1200).contains(&keys), "{keys}");
}

#[test]
fn a_closed_right_edge_inside_a_chain_is_warned_of() {
    let project = project();
    let said = |edges: &str, select: &str| {
        let spec = format!(
            "sources.e = {{ path = 'e.csv', time = 't' }}
             features.invoice = {{ from = 'e', key = 'k', {edges}, select = ['sum(amount) AS total', 'count(*) AS n'] }}
             features.usual = {{ from = 'e', key = 'k', select = 'avg(invoice.total_1h) AS size' }}
             matrix = {{ from = 'e', select = '{select}' }}"
        );
        project.write("spec.toml", spec);
        project.shell("rm -rf journal").succeeded();
        Server::start(&project, &["--replay"]).stop();
        project.read("stderr").unwrap()
    };
    for closed in ["right", "both"] {
        let said = said(&format!("windows = '1h', closed = '{closed}'"), "usual.size");
        assert!(said.contains("inside `features.usual.size`, `features.invoice.total` will see less"), "{said}");
        assert_eq!(said.matches("warning").count(), 1, "{said}");
    }
    assert_eq!(said("windows = '1h', closed = 'right'", "invoice.total_1h"), "");
    assert_eq!(said("windows = '1h', closed = 'left'", "usual.size"), "");
    assert_eq!(said("windows = '1h', closed = 'right', offset = '1min'", "usual.size"), "");
}
