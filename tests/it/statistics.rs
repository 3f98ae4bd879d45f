//! Each statistical rule finds its leak in a seeded table, and is quiet on that table's honest twin.

use crate::world::{DAY, Payment, START, World, payments, stamp};

const NOTHING: [&str; 0] = [];

/// A table with the label `y`, and a line for each payment that `line` keeps.
struct Table(World);

impl Table {
    fn new(header: &str, line: impl Fn(&Payment) -> Option<String>) -> Table {
        Table(World::new(|_| String::new(), "", "").log("t.csv", header, line))
    }

    fn findings(&self, args: &[&str]) -> Vec<String> {
        self.0.findings(&[&["--matrix", "t.csv", "--label", "y"], args].concat())
    }

    fn report(&self, args: &[&str]) -> serde_json::Value {
        self.0.audit(&[&["--matrix", "t.csv", "--label", "y"], args].concat()).1
    }

    fn notes(&self, check: &str, args: &[&str]) -> String {
        let report = self.report(args);
        report["checks"].as_array().unwrap().iter().find(|status| status["check"] == check).unwrap()["notes"]
            .to_string()
    }
}

/// About normal, with a mean of 0 and a deviation of 1.
fn normal(p: &Payment, salt: u64) -> f64 {
    (0..3).map(|part| 2.0 * p.draw(1000 + 3 * salt + part) - 1.0).sum()
}

/// The draws of something else than the payment, such as its customer.
fn of(p: &Payment, id: u64) -> Payment {
    Payment { id, ..*p }
}

#[test]
fn null_or_zero_with_no_exception_is_found_for_either_class_in_a_few_hundred_rows() {
    let table = |class: bool, absent: &str, exceptions: f64| {
        Table::new("x,y", |p| {
            let y = p.draw(5) < 0.4;
            let filled = p.draw(6) < if y == class { 0.25 } else { exceptions };
            let x = if filled { (p.amount + 1.0).to_string() } else { absent.into() };
            (p.id < 300).then(|| format!("{x},{y}"))
        })
    };
    for (class, absent) in [(true, ""), (false, ""), (true, "0"), (false, "0")] {
        assert_eq!(table(class, absent, 0.0).findings(&[]), ["warn missingness: x"], "{class} {absent}");
        assert_eq!(table(class, absent, 0.06).findings(&[]), NOTHING);
    }
}

#[test]
fn a_rare_class_may_be_absent_from_a_segment() {
    let table = Table::new("x,y", |p| {
        let is_free = p.draw(6) < 0.2;
        Some(format!("{},{}", if is_free { 0.0 } else { p.amount }, !is_free && p.draw(5) < 0.05))
    });
    assert_eq!(table.findings(&[]), NOTHING);
}

#[test]
fn a_pair_is_found_among_many_columns_by_each_formula() {
    let totals: [fn(f64, f64) -> f64; 4] =
        [|a, y| a + y, |a, y| 5000.0 - a + y, |a, y| a * (1.0 + y / 100.0), |a, y| (1.0 + y / 100.0) / a];
    let others: String = (0..40).map(|column| format!("n{column},")).collect();
    for total in totals {
        let table = Table::new(&format!("{others}a,b,y"), |p| {
            let y = 10.0 * p.draw(5);
            let a = 100.0 + 2000.0 * p.draw(6);
            let weak = |column: u64| format!("{:.2},", y + 30.0 * p.draw(10 + column));
            (p.id < 600).then(|| format!("{}{a},{},{y}", (0..40).map(weak).collect::<String>(), total(a, y)))
        });
        let found = table.findings(&[]);
        assert!(found == ["warn pair-proxy: a b"] || found == ["warn pair-proxy: b a"], "{found:?}");
    }
}

#[test]
fn two_honest_columns_that_add_up_are_no_pair() {
    let table = Table::new("a,b,y", |p| {
        let [a, b, noise] = [1, 2, 3].map(|salt| normal(p, salt));
        Some(format!("{a:.3},{b:.3},{}", a + b + 0.8 * noise > 0.0))
    });
    assert_eq!(table.findings(&[]), NOTHING);
}

#[test]
fn an_end_that_tells_the_label_is_found_and_a_plan_is_noted() {
    let table = |days: fn(&Payment) -> f64| {
        Table::new("t,end,y", move |p| {
            Some(format!("{},{},{}", stamp(p.time), &stamp(p.time + days(p) as i64 * DAY)[..10], p.fraud))
        })
    };
    let telling = table(|p| if p.fraud { 1.0 } else { 6.0 } + 4.0 * p.draw(5));
    assert_eq!(telling.findings(&["--time", "t"]), ["warn pair-proxy: end"]);
    let planned = table(|p| if p.fraud { 40.0 } else { 20.0 } * p.draw(5));
    assert_eq!(planned.findings(&["--time", "t"]), NOTHING);
    assert!(planned.notes("future-time", &["--time", "t"]).contains("as a plan may"));
}

#[test]
fn a_time_on_both_sides_of_its_row_is_accused_if_it_stops_with_the_table_or_tells_the_label() {
    let findings = |other: fn(&Payment) -> i64| {
        let table = Table::new("t,x,y", |p| Some(format!("{},{},{}", stamp(p.time), stamp(other(p)), p.fraud)));
        table.findings(&["--time", "t"])
    };
    assert_eq!(findings(|p| START + (100.0 * p.draw(5)) as i64 * DAY), ["warn future-time: x"]);
    assert_eq!(findings(|p| p.time + if p.chance(0.7, 0.1) { 900 } else { -900 }), ["warn future-time: x"]);
    assert_eq!(findings(|p| p.time + (100.0 * p.draw(5) - 30.0) as i64 * DAY), NOTHING);
}

#[test]
fn a_rate_that_shifts_at_the_end_is_found_either_way_but_not_a_trend() {
    let table = |rate: fn(f64) -> f64| {
        Table::new("t,x,y", |p| Some(format!("{},{},{}", stamp(p.time), p.amount, p.draw(5) < rate(p.id as f64 / 4e3))))
    };
    let shifts: [fn(f64) -> f64; 3] = [
        |at| if at > 0.9 { 1.0 } else { 0.35 },
        |at| if at > 0.99 { 0.7 } else { 0.05 },
        |at| if at > 0.9 { 0.02 } else { 0.35 },
    ];
    for rate in shifts {
        assert_eq!(table(rate).findings(&["--time", "t"]), ["warn immature-labels: y"]);
    }
    assert_eq!(table(|at| 0.05 + 0.5 * at).findings(&["--time", "t"]), NOTHING);
    assert!(table(|_| 0.3).notes("immature-labels", &[]).contains("--time"));
}

#[test]
fn the_order_of_rows_within_the_last_day_is_no_shift() {
    let table = Table::new("t,x,y", |p| {
        Some(format!("{},{},{}", stamp(START + p.id as i64 / 200 * DAY), p.amount, p.id % 200 > 150))
    });
    assert_eq!(table.findings(&["--time", "t"]), NOTHING);
}

#[test]
fn quick_positives_at_the_end_of_a_log_are_found_with_a_spec() {
    let verdict = |p: &Payment| {
        let known = p.time + if p.fraud { DAY } else { 20 * DAY };
        if known < START + 100 * DAY { stamp(known) } else { String::new() }
    };
    let world = World::new(verdict, "", "");
    let late = ["spec.toml", "--set", "sources.payments.known_later.fraud=x"];
    assert!(world.audit(&late).1["findings"].to_string().contains("holds far more often at the end"));
    assert_eq!(world.findings(&[&late[..], &["--set", "matrix.mature_after=21d"]].concat()), NOTHING);
}

#[test]
fn oversampling_before_a_split_is_found_whatever_the_splits_are_called() {
    let table = |split_by: fn(&Payment, u64) -> u64| {
        Table::new("n,a,b,y,part", |p| {
            let origin = if p.id < 3000 { p.id } else { p.id % 300 * 10 };
            let own = of(p, origin);
            let part = if of(p, split_by(p, origin)).draw(8) < 0.7 { "fit" } else { "holdout" };
            Some(format!("{},{:.4},{:.4},{},{part}", p.id, own.draw(5), own.draw(6), origin % 10 == 0))
        })
    };
    let args = ["--split", "part"];
    assert!(table(|p, _| p.id).findings(&args).contains(&"warn split-overlap:".into()));
    assert!(!table(|_, origin| origin).findings(&args).contains(&"warn split-overlap:".into()));
}

#[test]
fn rows_that_repeat_by_chance_are_only_noted() {
    for values in [5.0, 60.0, 400.0] {
        let table = Table::new("a,b,y,fold", |p| {
            let [a, b] = [5, 6].map(|salt| (values * p.draw(salt)) as u32);
            Some(format!("{a},{b},{},{}", p.draw(7) < 0.3, p.id % 5))
        });
        assert_eq!(table.findings(&["--split", "fold"]), NOTHING);
        assert!(table.notes("split-overlap", &["--split", "fold"]).contains("recur"));
    }
}

#[test]
fn many_strong_columns_are_an_easy_problem_in_which_a_copy_still_fails() {
    let table = |copies: bool| {
        Table::new("a,b,c,d,e,y", |p| {
            let y = f64::from(p.fraud);
            let strong: String = (0..4).map(|salt| format!("{:.3},", 2.5 * y + normal(p, salt))).collect();
            Some(format!("{strong}{:.3},{}", p.draw(5) + if copies { y } else { 0.0 }, p.fraud))
        })
    };
    assert_eq!(table(false).findings(&[]), NOTHING);
    assert!(table(false).notes("proxy", &[]).contains("looks easy"));
    assert_eq!(table(true).findings(&[]), ["fail proxy: e", "warn pure-subgroup: e"]);
}

#[test]
fn a_sorted_file_is_noted_and_a_column_that_carries_its_order_is_accused() {
    let label = |p: &Payment| p.id / 50 % 2 == 1;
    let sorted = Table::new("x,y", |p| (p.id < 400).then(|| format!("{},{}", p.amount, label(p))));
    assert_eq!(sorted.findings(&[]), NOTHING);
    assert!(sorted.notes("identifier", &[]).contains("position"));
    let numbered = Table::new("n,x,y", |p| (p.id < 400).then(|| format!("{},{},{}", p.id, p.amount, label(p))));
    assert!(numbered.findings(&[]).contains(&"warn identifier: n".into()));
}

/// 100 customers in 40 weeks. Each has one label, and one number that means nothing.
fn snapshot(p: &Payment, leaks: bool) -> Option<String> {
    let customer = of(p, p.id % 100);
    let y = customer.draw(5) < 0.3;
    let x = customer.draw(6) + f64::from(leaks && y);
    Some(format!("{},u{},{x:.4},{y}", stamp(START + p.id as i64 / 100 * 7 * DAY), customer.id))
}

#[test]
fn noise_that_repeats_with_its_entity_is_not_accused_in_a_table() {
    let honest = Table::new("t,who,x,y", |p| snapshot(p, false));
    let leaky = Table::new("t,who,x,y", |p| snapshot(p, true));
    for args in [["--key", "who"], ["--time", "t"]] {
        assert_eq!(honest.findings(&args), NOTHING);
        assert!(honest.notes("proxy", &args).contains("`who` have like labels"));
        assert!(leaky.findings(&args).contains(&"fail proxy: x".into()));
    }
    assert!(honest.report(&[])["findings"].to_string().contains("--key"));
}

#[test]
fn noise_that_repeats_with_its_entity_is_not_accused_in_a_fold() {
    let spec = "[sources.s]\npath = 't.csv'\ntime = 't'\nknown_later.y = \"t + interval '1d'\"\n\
                [features.f]\nfrom = 's'\nkey = 'who'\nselect = 'last(x) AS x'\n\
                [matrix]\nfrom = 's'\nselect = 'f.*'\nlabels = 'y'\n";
    let findings = |leaks: bool| {
        let Table(world) = Table::new("t,who,x,y", |p| snapshot(p, leaks));
        world.0.write("spec.toml", spec);
        let mut findings = world.findings(&["spec.toml"]);
        findings.retain(|finding| !finding.contains("coarse-time"));
        findings
    };
    assert_eq!(findings(false), NOTHING);
    assert!(findings(true).iter().any(|finding| finding.ends_with("proxy: f_x")));
}

#[test]
fn noise_that_repeats_through_a_stretch_of_time_is_not_accused() {
    let table = Table::new("t,x,y", |p| {
        let day = of(p, p.id / 100);
        Some(format!("{},{:.4},{}", stamp(p.time), day.draw(6), p.draw(7) < if day.id % 4 == 1 { 0.97 } else { 0.01 }))
    });
    assert_eq!(table.findings(&["--time", "t"]), NOTHING);
    assert!(table.findings(&[]).contains(&"warn proxy: x".into()));
}

#[test]
fn a_class_of_one_row_does_not_top_the_ranking() {
    let largest = payments().into_iter().max_by(|a, b| a.draw(9).total_cmp(&b.draw(9))).unwrap().id;
    let table = Table::new("noise,amount,y", |p| {
        let class = if p.id == largest { "odd" } else { ["fine", "fraud"][usize::from(p.fraud)] };
        Some(format!("{},{},{class}", p.draw(9), p.amount))
    });
    let report = table.report(&[]);
    assert_eq!(report["strongest"][0]["column"], "amount");
    assert!(!report["strongest"].to_string().contains("odd"));
}

#[test]
fn a_fold_is_not_said_to_be_written() {
    let line = |p: &Payment| p.fraud.then(|| format!("c{},{},", p.card, stamp(p.time - 90)));
    let report = World::with_events("count(*)", "windows = '2min'", line).audit(&["spec.toml"]).1;
    let proxy = report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == "proxy").unwrap();
    let fix = proxy["fix"].to_string();
    assert!(fix.contains("known_at") && !fix.contains("written"), "{fix}");
}
