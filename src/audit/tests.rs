//! The proofs hold of the engine, and fail once it is broken on purpose.

use super::{Build, Level, Report, Subject};
use crate::base::progress::Silent;
use crate::engine::{Settings, Trace};
use crate::expr::{Arithmetic, Func};
use crate::plan::{Graph, Id, Op};
use crate::spec::{Closed, Window};
use crate::testing;
use crate::workflow::Request;

const SPEC: &str = r#"
[sources.log]
path = "log.csv"
time = "t"
known_later.bad = "t + interval '1h'"

[features.user]
from = "log"
key = "user"
windows = ["2h"]
clock = "event"
select = ["sum(x) AS total", "avg(bad) AS rate"]

[matrix]
from = "log"
select = ["user.*", "user.total_2h + x AS with_own"]
labels = ["bad"]
"#;

/// Audits the plan, with the engine running a graph in which `damage` has changed some nodes.
fn audit(damage: impl Fn(&Graph, &mut Op)) -> Report {
    let line = |row: usize| {
        format!("2025-01-01T{:02}:{:02}:00Z,u{},{},{}\n", row / 6, row % 6 * 10, row % 3, row * 7 % 11, row * 5 % 7 % 2)
    };
    let folder = tempfile::tempdir().unwrap();
    let log = format!("t,user,x,bad\n{}", (0..120).map(line).collect::<String>());
    let job = testing::open(folder.path(), SPEC, &[("log.csv", &log)], Request::default());
    let logs = job.read_all(&Silent, &mut Vec::new());
    let plan = job.check(&Silent, &mut Vec::new()).unwrap();
    let mut broken = plan.graph.clone();
    plan.graph.ids().for_each(|id| broken.tamper(id, |op| damage(&plan.graph, op)));
    let outputs: Vec<Id> = plan.outputs.iter().map(|output| output.node).collect();
    let build = Build::new(
        &job.spec,
        &plan,
        &logs,
        Trace::new(&broken, crate::source::Log::data_of(&logs), &outputs, Settings::default(), &Silent).unwrap(),
    );
    let frame = build.frame().unwrap();
    super::run(Subject { build: Some(&build), ..Subject::of(&frame) }, &Silent).unwrap()
}

fn failing<'r>(report: &'r Report, check: &str) -> Vec<&'r str> {
    let failures = report.findings.iter().filter(|finding| finding.check == check && finding.level == Level::Fail);
    failures.flat_map(|finding| &finding.columns).map(String::as_str).collect()
}

#[test]
fn the_proofs_hold_of_the_engine() {
    let report = audit(|_, _| {});
    assert!(report.checks[..3].iter().all(|status| status.level == Level::Pass));
}

#[test]
fn an_engine_that_ignores_known_times_fails_truncation_and_replay() {
    let report = audit(|_, op| {
        if let Op::Fold(fold) = op {
            fold.events.known = fold.events.window_time;
        }
    });
    assert_eq!(report.verdict, Level::Fail);
    assert_eq!(failing(&report, "truncation"), ["user_rate_2h"]);
    assert_eq!(failing(&report, "replay"), ["user_rate_2h"]);
}

#[test]
fn an_engine_with_a_wrong_edge_or_window_fails_replay() {
    let damages: [fn(&mut crate::plan::Fold); 2] =
        [|fold| fold.view.closed = Closed::RIGHT, |fold| fold.window = Window::All];
    for damage in damages {
        let report = audit(|_, op| {
            if let Op::Fold(fold) = op {
                damage(fold);
            }
        });
        assert!(failing(&report, "replay").contains(&"user_total_2h"));
    }
}

#[test]
fn an_engine_with_a_wrong_operator_fails_replay_at_that_step_alone() {
    let report = audit(|graph, op| {
        if let Op::Call(func @ Func::Arithmetic(Arithmetic::Add), args) = op
            && graph.fold(args[0]).is_some()
        {
            *func = Func::Arithmetic(Arithmetic::Subtract);
        }
    });
    assert_eq!(failing(&report, "replay"), ["with_own"]);
}
