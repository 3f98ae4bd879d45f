//! Each check finds the leak that it is for, and is quiet once that is declared or absent.

use rayon::prelude::*;
use regex::Regex;
use serde_json::json;

use crate::world::{DAY, HOUR, Payment, START, World, stamp};

fn column(x: impl Fn(&Payment) -> String) -> World {
    World::new(x, "'x'", "")
}

fn noise(p: &Payment) -> f64 {
    (5..9).map(|salt| p.draw(salt)).sum()
}

#[test]
fn honest_columns_raise_nothing_and_never_clear_the_matrix() {
    let world = column(|p| format!("{:.3}", noise(p) + 0.7 * f64::from(p.fraud)));
    let (status, report) = world.audit(&["spec.toml", "--strict"]);
    assert_eq!((status, &report["verdict"], &report["strongest"][0]["column"]), (0, &"pass".into(), &"x".into()));
    assert!(!report["assumptions"].as_array().unwrap().is_empty());
}

#[test]
fn a_copy_of_the_label_fails_and_a_noisy_one_warns() {
    let copy = column(|p| if p.fraud { "L4".into() } else { format!("L{}", p.id % 3) });
    copy.finds(&[], &["fail proxy: x", "warn pure-subgroup: x"]);
    assert_eq!(copy.audit(&["spec.toml"]).0, 1);
    let noisy = column(|p| format!("{:.3}", noise(p) - 1.35 * f64::from(p.fraud)));
    assert!(noisy.findings(&["spec.toml"]).contains(&"warn proxy: x".into()));
    assert_eq!([noisy.audit(&["spec.toml"]).0, noisy.audit(&["spec.toml", "--strict"]).0], [0, 1]);
}

#[test]
fn weak_leaks_are_found_by_their_shape() {
    column(|p| if p.chance(0.25, 0.0) { "desk" } else { "none" }.into()).finds(&[], &["warn pure-subgroup: x"]);
    column(|p| if p.chance(0.75, 0.012) { String::new() } else { format!("{:.2}", 1.0 + noise(p)) })
        .findings(&["spec.toml"])
        .iter()
        .find(|finding| *finding == "warn missingness: x")
        .unwrap();
    column(|p| format!("{}-{:05}", if p.chance(0.5, 0.05) { 5 } else { 3 + p.id % 2 * 4 }, p.id))
        .finds(&[], &["warn identifier: x"]);
    column(|p| format!("{:.3}", noise(p) + f64::from(p.fraud && p.id < 1800))).finds(&[], &["warn drift: x"]);
    column(|p| if p.id < 1500 { String::new() } else { format!("{:.3}", noise(p)) }).finds(&[], &["warn drift: x"]);
}

#[test]
fn any_table_gets_the_statistical_checks_for_any_kind_of_label() {
    let line = |p: &Payment| {
        let class = if p.fraud { "disputed" } else { ["refunded", "settled", "settled"][p.id as usize % 3] };
        let batch = if class == "refunded" && p.draw(7) < 0.5 { 9 } else { p.card % 4 };
        Some(format!(
            "{},{},{:.3},{class},{batch}",
            stamp(p.time),
            p.amount,
            p.amount.sqrt() * (1.0 + 0.05 * p.draw(6))
        ))
    };
    let world = column(|_| String::new()).log("t.csv", "when,amount,fee,class,batch", line);
    assert_eq!(
        world.findings(&["--matrix", "t.csv", "--label", "class", "--time", "when"]),
        ["warn pure-subgroup: batch"]
    );
    assert_eq!(world.findings(&["--matrix", "t.csv", "--label", "amount"]), ["fail proxy: fee"]);
    world.0.run(&["audit", "--matrix", "t.csv", "--label", "clas"]).refused(&["did you mean `class`"]);
    let sorted = world.log("s.csv", "amount,y", |p| Some(format!("{},{}", p.amount, p.id < 500)));
    assert_eq!(sorted.findings(&["--matrix", "s.csv", "--label", "y"]), [""; 0]);
}

#[test]
fn an_undeclared_arrival_time_is_found_as_a_time_or_an_epoch() {
    for (name, spell) in [("more", stamp as fn(i64) -> String), ("loaded_at", |time| (time * 1000).to_string())] {
        let line = |p: &Payment| {
            p.chance(0.4, 0.05).then(|| format!("c{},{},{}", p.card, stamp(p.time - HOUR), spell(p.time + DAY)))
        };
        let world =
            World::with_events("count(*)", "windows = '3d'", line).log("e.csv", &format!("card,t,{name}"), line);
        world.finds(&[], &["warn late-arrival: e_x_3d"]);
        let known_at = format!("sources.e.known_at={name}");
        world.finds(&["--set", &known_at], &[]);
        let impact = world.audit(&["spec.toml", "--impact", "--set", &known_at]).1["impact"].clone();
        assert!(impact[3]["cells"].as_u64() > Some(300) && impact[2]["cells"] == 0, "{impact}");
    }
}

#[test]
fn a_time_after_its_row_is_found_unless_vouched_for() {
    let world =
        World::new(|p| stamp(p.time + if p.draw(5) < 0.1 { DAY } else { -DAY }), "'event_time - x AS idle'", "");
    world.finds(&[], &["warn future-time: idle"]);
    world.finds(&["--set", "sources.payments.known_now=x"], &[]);
}

#[test]
fn whole_days_and_backdated_rows_are_found() {
    let daily =
        World::with_events("last(more)", "", |p| Some(format!("c{},{},1", p.id % 40, stamp(p.time / DAY * DAY))));
    assert!(daily.findings(&["spec.toml"]).contains(&"warn coarse-time: e_x".into()));
    daily.finds(&["--set", "sources.e.time=date(t)"], &[]);
    let holds = World::with_events("count(*)", "windows = '3d'", |p| {
        p.chance(0.6, 0.05).then(|| format!("c{},{},", p.card, stamp(p.time - 1)))
    });
    holds.finds(&[], &["warn backdating: e_x_3d"]);
    holds.finds(&["--set", "features.e.offset=1min"], &[]);
}

#[test]
fn events_at_the_instant_and_ties_are_found_but_not_the_row_itself() {
    let twice = |p: &Payment| Some(format!("c{0},{1},1\nc{0},{1},2", p.card, stamp(p.time)));
    World::with_events("count(*)", "closed = 'right'", twice)
        .finds(&["--set", "features.card.closed=right"], &["warn same-instant: e_x"]);
    let ties = World::with_events("last(more)", "", twice);
    ties.finds(&[], &["warn same-instant: e_x"]);
    ties.finds(&["--set", "sources.e.order=more"], &[]);
}

#[test]
fn a_final_state_is_found_by_its_update_time_and_else_assumed() {
    let line = |p: &Payment| {
        (p.id < 300).then(|| {
            format!(
                "c{},{},{},{}",
                p.id,
                p.id % 3,
                stamp(START - DAY),
                stamp(START + (p.draw(5) * 50.0) as i64 * DAY + 7)
            )
        })
    };
    let table = World::new(|_| String::new(), "'t.tier'", "[tables.t]\npath = 't.csv'\nkey = 'card'").log(
        "t.csv",
        "card,tier,created,updated_at",
        line,
    );
    table.finds(&[], &["warn final-state: t_tier"]);
    let report = table
        .log("t.csv", "card,tier", |p| (p.id < 300).then(|| format!("c{},{}", p.id, p.id % 3)))
        .audit(&["spec.toml"])
        .1;
    assert!(
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .any(|check| check["check"] == "final-state" && check["level"] == "not-checkable")
    );
    assert!(report["assumptions"].to_string().contains("`tables.t` never changed"));
    let source = World::with_events("last(tier)", "", |_| None).log("e.csv", "card,tier,t,updated_at", line);
    assert!(source.findings(&["spec.toml"]).contains(&"warn final-state: e_x".into()));
}

#[test]
fn a_label_that_returns_through_a_second_source_is_found() {
    let more = "[sources.past]\npath = 'payments.csv'\ntime = 'at'\n[features.past]\nfrom = 'past'\nkey = 'card'\nselect = 'avg(fraud) AS rate'";
    let world = World::new(|_| String::new(), "'past.*'", more);
    world.finds(&[], &["warn label-feedback: past_rate"]);
    world.finds(&["--set", "sources.past.known_later.fraud=event_time + interval '2d'"], &[]);
}

#[test]
fn labels_that_settle_too_soon_are_found_by_rate_and_by_late_events() {
    let fading = column(|p| (p.fraud && p.id < 3300).to_string());
    fading.finds(&["--set", "matrix.labels=x", "--set", "matrix.select=amount"], &["warn immature-labels: x"]);
    let more = "[sources.d]\npath = 'd.csv'\ntime = 't'\n[labels.d]\nfrom = 'd'\nkey = 'id'\nhorizon = '5d'\nselect = 'count(*) > 0 AS y'";
    let dispute =
        |p: &Payment| p.fraud.then(|| format!("{},{}", p.id, stamp(p.time + 9 + (p.draw(5) * 10.0) as i64 * DAY)));
    let world = World::new(|_| String::new(), "", more).log("d.csv", "id,t", dispute);
    world.finds(&["--set", "matrix.labels=d.y"], &["warn immature-labels: d_y"]);
    world.finds(&["--set", "matrix.labels=d.y", "--set", "labels.d.horizon=10d"], &[]);
}

#[test]
fn copies_across_splits_and_empty_features_are_found() {
    let split = ["--set", "matrix.split.test=2025-03-20", "--set", "matrix.select=['x', 'length(x) AS n']"];
    column(|p| format!("{}", Payment { id: p.id % 3500, ..*p }.draw(5))).finds(&split, &["warn split-overlap:"]);
    column(|p| format!("{}", p.card * p.card % 170)).finds(&split, &[]);
    World::with_events("count(*)", "", |p| Some(format!("C{},{},", p.card, stamp(p.time))))
        .finds(&[], &["warn coverage: e_x"]);
    column(|_| "1".into()).finds(
        &["--set", "features.card.windows=30d"],
        &["warn coverage: card_count_30d card_mean_30d", "warn coverage: x"],
    );
    let ratio = ["--set", "features.card.select='sum(fraud) / count(*) AS rate'", "--set", "features.card.clock=event"];
    World::new(|_| String::new(), "", "").finds(&ratio, &["warn coverage: card_rate_7d"]);
}

#[test]
fn a_refusal_is_a_finding_and_another_mistake_is_an_error() {
    let world = World::new(|_| String::new(), "'NOT fraud AS fine'", "");
    world.finds(&[], &["fail lineage: fine"]);
    world.0.run(&["audit", "spec.toml", "--set", "matrix.ids=nothing"]).refused(&["nothing"]);
}

#[test]
fn a_waiver_moves_a_finding_aside_and_one_that_matches_nothing_is_told() {
    let waivers = "[[audit.allow]]\ncheck = 'pure-subgroup'\ncolumn = 'X'\nreason = 'By rule.'\n[[audit.allow]]\ncheck = 'drift'\nreason = 'Old.'";
    let world = World::new(|p| if p.chance(0.25, 0.0) { "desk" } else { "none" }.into(), "'x'", waivers);
    let (status, report) = world.audit(&["spec.toml", "--strict"]);
    assert_eq!(
        (status, &report["waived"][0]["reason"], &report["unused_waivers"][0]["check"]),
        (0, &"By rule.".into(), &"drift".into())
    );
    for (check, words) in [("replay", "cannot be waived"), ("prxy", "did you mean `proxy`")] {
        world
            .0
            .run(&["audit", "spec.toml", "--set", &format!("audit.allow=[{{ check = '{check}', reason = 'r' }}]")])
            .refused(&[words]);
    }
}

#[test]
fn the_page_keeps_text_as_text_and_fetches_nothing() {
    let world =
        World::new(|p| if p.fraud { "<script>\u{1b}[2J" } else { "</td>&" }.into(), r#"'x AS "<img src=x>"'"#, "");
    let ran = world.0.run(&["audit", "spec.toml", "--html", "report.html"]);
    let page = world.0.read("report.html").unwrap();
    assert!(page.contains("&lt;img src=x&gt;") && page.contains("&lt;script&gt;") && page.contains("<polyline"));
    assert!(["<script", "<img", "\u{1b}", "http:", "https:"].iter().all(|raw| !page.contains(raw)));
    assert!(ran.stdout.contains("\\u001b[2J") && !ran.stdout.contains('\u{1b}'));
    world.0.run(&["audit", "spec.toml", "--html", "payments.csv"]).refused(&["over payments.csv"]);
}

/// Their matrix is one that we built with the mistake in the spec, or in the log.
#[test]
fn each_mistake_in_a_foreign_matrix_is_named() {
    let line = |p: &Payment| Some(format!("c{},{},{}", p.card % 150, stamp(p.time), stamp(p.time + 2 * DAY)));
    let world = World::with_events("count(*)", "", line)
        .log("all.csv", "card,t", |p| Some(format!("c{},{}", p.card % 150, stamp(START - 1))));
    let late = "--set=sources.e.known_at=more";
    let ids = "--set=matrix.ids=id";
    let mistakes = [
        (&[][..], "features.card.closed=left", &[][..]),
        (
            &[],
            "features.card.closed=both",
            &["fail foreign-matrix: card_count_7d includes-self", "fail foreign-matrix: card_mean_7d includes-self"],
        ),
        (&[], "features.e.closed=both", &["fail foreign-matrix: e_x includes-same-instant"]),
        (&[late], "features.e.closed=left", &["fail foreign-matrix: e_x ignores-known-time"]),
        (&[], "sources.e.path=all.csv", &["fail foreign-matrix: e_x whole-history"]),
        (&[], "sources.e.time=date_trunc('day', t) - interval '1s'", &["fail foreign-matrix: e_x end-of-period"]),
        (&[], "sources.e.time=t - interval '3d'", &["fail foreign-matrix: e_x looks-ahead"]),
        (&[], "features.e.where=hour(t) > 3", &["warn foreign-matrix: e_x unexplained"]),
        (&[], "matrix.where=amount > 1", &["warn foreign-matrix:"]),
        (
            &[],
            "matrix.select=['amount AS price', 'card.*', 'e.*']",
            &["warn foreign-matrix: amount", "warn foreign-matrix: price"],
        ),
    ];
    mistakes.into_par_iter().enumerate().for_each(|(number, (ours, theirs, expected))| {
        let file = format!("theirs{number}.csv");
        world.0.hash(&file, &[ids, "--set", theirs]);
        let mut found = world.findings(&[&["spec.toml", "--matrix", &file], ours].concat());
        found.retain(|finding| finding.contains("foreign"));
        assert_eq!(found, expected, "{theirs}");
    });
}

/// `fee` copies the label, `desk` marks a part of it, and the first column has no name.
fn table() -> World {
    let line = |p: &Payment| {
        let desk = if p.chance(0.25, 0.0) { "desk" } else { "none" };
        let fee = f64::from(p.fraud) + p.draw(6) / 3.0;
        Some(format!("{},{},{},{desk},{fee},{}", p.card, stamp(p.time), p.amount, p.fraud))
    };
    column(|_| String::new()).log("t.csv", ",at,amount,desk,fee,y", line)
}

#[test]
fn a_table_is_audited_as_typed_as_a_file_or_a_folder() {
    let world = table();
    let text = world.0.read("t.csv").unwrap();
    world.0.write("parts/1.csv", &text);
    for args in [&["t.csv"][..], &["parts"], &["parts/*.csv"], &["--matrix", "t.csv"], &["--", "t.csv"]] {
        let (status, report) = world.audit(&[&["--label", "y"], args].concat());
        assert_eq!((status, &report["drop"]), (1, &json!(["fee", "desk"])), "{args:?}");
    }
    let (status, report) = world.audit(&["t.csv", "--label", "y", "--ignore", "fee,desk", "--strict"]);
    assert_eq!((status, &report["drop"], &report["features"]), (0, &json!([]), &json!(3)));
}

#[test]
fn a_column_with_no_name_or_a_repeated_one_is_audited() {
    let world = column(|_| String::new()).log("t.csv", "x,,x,y", |p| {
        Some(format!("{},{},{},{}", p.card, f64::from(p.fraud) + p.draw(5), p.draw(6) - f64::from(p.fraud), p.fraud))
    });
    assert_eq!(world.audit(&["t.csv", "--label", "y"]).1["drop"], json!(["Unnamed: 1", "x.1"]));
}

#[test]
fn a_table_takes_the_reading_options_of_a_source() {
    let line = |p: &Payment| {
        let fee = format!("{:.3}", f64::from(p.fraud) + p.draw(6) / 3.0).replace('.', ",");
        Some(format!("{};{fee};{}", p.card, if p.id < 9 { "?".into() } else { p.fraud.to_string() }))
    };
    let world = column(|_| String::new()).log("t.dat", "An export\ncard;fee;y", line);
    let settings = ["format=csv", "skip_rows=1", "delimiter=;", "decimal=,", "nulls=?", "types.card=string"];
    let settings = settings.map(|setting| format!("--set={setting}"));
    let args = [&["t.dat", "--label", "y"][..], &settings.each_ref().map(String::as_str)].concat();
    let report = world.audit(&args).1;
    assert_eq!((&report["drop"], &report["strongest"][0]["target"]), (&json!(["fee"]), &json!("y = true")));
    assert!(report["findings"][0]["examples"][0]["values"]["fee"].is_f64(), "{report}");
    for (setting, words) in [("delimeter=;", "did you mean `delimiter`"), ("types.crad=int", "did you mean `card`")] {
        world.0.run(&[&["audit", "--set", setting], &args[..]].concat()).refused(&[words]);
    }
    world.0.run(&["audit", "t.dat", "--label", "y", "--set", "format=csv"]).refused(&["--set skip_rows"]);
}

#[test]
fn a_table_takes_waivers_that_give_a_reason() {
    let world = table();
    let args = ["t.csv", "--label", "y", "--ignore", "fee", "--strict", "--waivers", "waivers.toml"];
    let waiver = "[[audit.allow]]\ncheck = 'pure-subgroup'\ncolumn = 'desk'\n";
    world.0.write("waivers.toml", format!("{waiver}reason = 'By rule.'"));
    let (status, report) = world.audit(&args);
    assert_eq!((status, &report["waived"][0]["reason"], &report["drop"]), (0, &json!("By rule."), &json!([])));
    assert_eq!(world.audit(&args[..6]).0, 1);
    world.0.write("waivers.toml", waiver);
    world.0.run(&[&["audit"], &args[..]].concat()).refused(&["`reason` is missing"]);
}

#[test]
fn options_of_another_form_are_refused() {
    let world = table();
    for (args, words) in [
        ("t.csv", "a table needs its label"),
        ("t.csv --label y --impact", "--impact needs a spec"),
        ("t.csv --label y --since 2025-01-01", "--since needs a spec"),
        ("t.csv --label y --ignore y", "--label and --ignore both name `y`"),
        ("t.csv --matrix t.csv", "t.csv is a table"),
        ("spec.toml --split desk", "matrix.split"),
        ("spec.toml --label y", "matrix.labels"),
    ] {
        world.0.run(&Vec::from_iter(["audit"].into_iter().chain(args.split(' ')))).refused(&[words]);
    }
}

#[test]
fn an_audit_that_can_check_nothing_says_why() {
    let world = table();
    for (text, words) in [
        ("x,y\n1,0\n2,0\n", "the label `y` is 0 in every row"),
        ("x,y\n1,\n2,\n", "the label `y` is null in every row"),
        ("x,y\n", "the table has no rows"),
        (&format!("y\n{}", "0\n1\n".repeat(50)), "the table has no feature"),
        (&format!("x,y\n{}", "7,0\n7,1\n".repeat(50)), "every feature is the same"),
    ] {
        world.0.write("none.csv", text);
        world.0.run(&["audit", "none.csv", "--label", "y"]).refused(&["nothing could be checked", words]);
    }
    world.0.run(&["audit", "spec.toml", "--since", "2030-01-01"]).refused(&["the matrix has no rows"]);
    world.0.write("other.csv", "id,amount\n-1,2\n");
    world.0.run(&["audit", "spec.toml", "--matrix", "other.csv"]).refused(&["no row of other.csv matches"]);
    let unlabeled = world
        .0
        .run(&["audit", "spec.toml", "--set=matrix.labels=[]", "--set=matrix.select=['amount']"])
        .succeeded()
        .stdout;
    let headline = unlabeled.lines().next().unwrap();
    assert!(
        headline.starts_with("PASS") && headline.contains("not checkable") && headline.contains("proxy"),
        "{unlabeled}"
    );
}

#[test]
fn a_pass_says_in_its_first_line_that_a_source_is_unchecked() {
    let world = World::with_events("count(*)", "", |p| Some(format!("c{},{},", p.card, stamp(p.time))));
    let command = ["audit", "spec.toml", "--label", "fraud", "--", "cp", "{payments}", "{out}.csv"];
    let report = world.0.run(&command).succeeded().stdout;
    assert!(report.lines().next().unwrap().contains("`e` is unchecked"), "{report}");
}

#[test]
fn the_statistics_are_of_the_columns_of_a_foreign_matrix() {
    let world = column(|_| String::new()).log("theirs.csv", "id,amount,extra", |p| {
        Some(format!("{},{},{}", p.id, p.amount, f64::from(p.fraud) + p.draw(5)))
    });
    let (status, report) = world.audit(&["spec.toml", "--matrix", "theirs.csv"]);
    assert_eq!((status, &report["findings"][0]["check"], &report["drop"]), (1, &json!("proxy"), &json!(["extra"])));
    assert_eq!(world.audit(&["spec.toml", "--matrix", "theirs.csv", "--ignore", "extra"]).0, 0);
}

#[test]
fn a_finding_about_time_is_plotted_against_time() {
    let world = column(|p| format!("{:.3}", noise(p) + f64::from(p.fraud && p.id < 1800)));
    world.0.run(&["audit", "spec.toml", "--html", "a.html"]).succeeded();
    let page = world.0.read("a.html").unwrap();
    assert!(page.contains("by <code>event_time</code> and <code>x</code>") && page.contains("from 2025-01-01, high"));
}

#[test]
fn findings_stand_by_column_and_the_page_plots_each_against_the_label() {
    let world = table();
    let text = world.0.run(&["audit", "t.csv", "--label", "y", "--html", "t.html"]).stdout;
    let titles = text.lines().filter(|line| line.starts_with("fail[") || line.starts_with("warn["));
    let mut is_of_fee = Vec::from_iter(titles.map(|line| line.contains("`fee`")));
    is_of_fee.dedup();
    assert_eq!(is_of_fee, [true, false], "{text}");
    let page = world.0.read("t.html").unwrap();
    for column in ["fee", "desk"] {
        assert_eq!(page.matches(&format!("Rate of <code>y = true</code> by <code>{column}</code>")).count(), 1);
    }
    assert_eq!(page.matches("need a spec").count(), 1);
    assert!(!Regex::new(r">[^<]*\.\d{9}").unwrap().is_match(&page));
}
