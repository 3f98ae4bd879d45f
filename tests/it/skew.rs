//! `verify --skew`, and the strict requests that keep another kind of skew out.

use serde_json::{Value as Json, json};

use crate::project::Project;
use crate::server::{Client, Server};

const SPEC: &str = r#"
[sources.e]
path = "e.csv"
time = "t"
id = "id"
types = { id = "int", t = "time", k = "string", x = "int", bad = "bool", "shop.city" = "string" }
known_later.bad = "event_time + interval '1min'"

[features.k]
from = "e"
key = "k"
select = ["count(*) AS n", "max(x) AS top", "count(*) FILTER (WHERE bad) AS bad"]

[features.city]
from = "e"
key = "shop.city"
select = "count(*) AS n"

[matrix]
from = "e"
select = ["x", "k.*", "city.*"]
"#;

fn project() -> Project {
    Project::new([("spec.toml", SPEC), ("e.csv", "id,t,k\n")])
}

fn at(second: u32) -> String {
    format!("2025-01-01T00:{:02}:{:02}Z", second / 60, second % 60)
}

fn event(second: u32) -> Json {
    json!({ "id": second, "t": at(second), "k": "a", "x": second })
}

/// An event every 10 s, which asks for its features at once. `after` posts what has come by then.
fn play(project: &Project, options: &[&str], after: impl Fn(&Client, u32)) -> (Option<i32>, Json) {
    project.shell("rm -rf journal").succeeded();
    let server = Server::start(project, &[&["--replay"], options].concat());
    for second in (0..200).step_by(10) {
        server.client.ask(event(second));
        after(&server.client, second);
    }
    server.stop();
    let ran = project.run(&["verify", "journal", "--skew", "--json"]);
    let report: Json = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    assert_eq!(report["different"], 0);
    (ran.status, report["skew"].clone())
}

/// The one piece of advice, for `--set`.
fn setting(skew: &Json) -> String {
    let [advice] = &skew["advice"].as_array().unwrap()[..] else { panic!("{skew}") };
    let [section, key, value] = ["section", "key", "value"].map(|field| advice[field].as_str().unwrap());
    format!("{section}.{key}={value}")
}

#[test]
fn a_feed_that_is_on_time_has_no_skew() {
    let (status, skew) = play(&project(), &[], |client, second| drop(client.post(&[event(second)])));
    assert_eq!(
        (status, &skew["answers"], &skew["different"], &skew["advice"]),
        (Some(0), &json!(20), &json!(0), &json!([]))
    );
}

#[test]
fn a_late_feed_is_measured_and_its_advice_closes_the_gap() {
    let project = project();
    let late =
        |client: &Client, second: u32| drop(second.checked_sub(30).map(|earlier| client.post(&[event(earlier)])));
    let (status, skew) = play(&project, &[], late);
    // Each request but the first lacks the last three events, of which the journal ends without the last three.
    let lacked = (1..20).map(|request: u32| request.min(17) - request.saturating_sub(3)).sum::<u32>();
    assert_eq!((status, &skew["different"], &skew["different_with_advice"]), (Some(1), &json!(19), &json!(0)));
    let [count, top] = &skew["columns"].as_array().unwrap()[..] else { panic!("{skew}") };
    assert_eq!(
        [&count["name"], &count["different"], &count["largest_difference"]],
        [&json!("k_n"), &json!(19), &json!(3.0)]
    );
    assert!((count["mean_difference"].as_f64().unwrap() + f64::from(lacked) / 19.0).abs() < 1e-9);
    assert_eq!(
        [&top["name"], &top["null_in_one"], &top["largest_difference"]],
        [&json!("k_top"), &json!(3), &json!(30.0)]
    );
    assert_eq!(setting(&skew), "sources.e.known_at=event_time + interval '31s'");
    let text = project.run(&["verify", "journal", "--skew"]).stdout;
    assert!(text.starts_with("Skewed") && text.contains("known_at = \"event_time + interval '31s'\""), "{text}");

    let (status, skew) = play(&project, &["--set", &setting(&skew)], late);
    assert_eq!((status, &skew["different"]), (Some(0), &json!(0)));
}

#[test]
fn a_cell_that_is_filled_in_late_gets_advice_for_its_own_line() {
    let project = project();
    let fill_late = |client: &Client, second: u32| {
        client.post(&[event(second)]);
        if let Some(earlier) = second.checked_sub(100) {
            let mut filled = event(earlier);
            filled["bad"] = true.into();
            client.post(&[filled]);
        }
    };
    let (_, skew) = play(&project, &[], fill_late);
    assert_eq!((&skew["columns"][0]["name"], &skew["columns"][1]), (&json!("k_bad"), &Json::Null));
    assert_eq!(setting(&skew), "sources.e.known_later.bad=(event_time + interval '1min') + interval '41s'");
    assert_eq!(play(&project, &["--set", &setting(&skew)], fill_late).0, Some(0));
}

#[test]
fn a_request_that_comes_after_its_own_event_is_skew_of_its_own_kind() {
    let project = project();
    let server = Server::start(&project, &["--replay"]);
    server.client.post(&[event(0), event(10), event(20)]);
    for second in [20, 0, 30, 10] {
        server.client.ask(event(second));
    }
    server.stop();
    let skew = &project.run(&["verify", "journal", "--skew", "--json"]).stdout.parse::<Json>().unwrap()["skew"];
    assert_eq!(
        [&skew["different"], &skew["columns"][0]["mean_difference"], &skew["advice"]],
        [&json!(3), &json!(2.0), &json!([])]
    );
    assert!(project.run(&["verify", "journal", "--skew"]).stdout.contains("answered up to 20s from their own time"));
}

#[test]
fn a_strict_server_refuses_unknown_fields_and_missing_keys() {
    let project = project();
    let server = Server::start(&project, &["--strict-requests"]);
    let ask = |row: Json| server.client.send("/v1/features", row.to_string());
    for row in [json!({ "K": "a", "shop": { "city": "x" }, "bad": true }), json!({ "k": "a", "shop": null })] {
        assert_eq!(ask(row).0, 200);
    }
    for (row, words) in [
        (json!({ "kk": "a", "shop": null }), "did you mean `k`"),
        (json!({ "k": "a", "shop": { "city": "x", "town": "y" } }), "no column `shop.town`"),
        (json!({ "k": "a" }), "lacks `shop.city`"),
        (json!({ "k": "", "shop": { "city": null } }), "has no key"),
    ] {
        let (status, reply) = ask(row);
        assert!(status == 422 && reply.contains(words), "{reply}");
    }
    assert_eq!(server.client.get("/readyz"), "ok\n");
}

#[test]
fn a_topic_changes_no_build_and_may_be_added_to_a_journal() {
    let project = project();
    Server::start(&project, &[]).stop();
    project.write("e.csv", "id,t,k\n1,2025-01-01T00:00Z,a\n");
    assert_eq!(project.hash("a.csv", &[]), project.hash("b.csv", &["--set", "sources.e.topic=events"]));
    assert_eq!(project.json("a.csv.manifest.json")["columns"], project.json("b.csv.manifest.json")["columns"]);
    Server::start(&project, &["--set", "sources.e.topic=events"]).stop();
    assert!(project.read("stderr").unwrap().contains("this needs --kafka"));
    project.run(&["check", "spec.toml", "--set", "sources.e.topic=a,b"]).refused(&["one Kafka topic"]);
}
