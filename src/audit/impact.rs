//! What a plain as-of join would have leaked: the cells that differ if every declared delay is ignored.

use serde::Serialize;

use super::build::Build;
use crate::base::diagnostic::Result;
use crate::expr::Func;
use crate::plan::Role;
use crate::spec::Window;
use crate::value::Type;

#[derive(Serialize)]
pub struct Impact {
    pub column: String,
    pub cells: usize,
}

pub fn measure(build: &Build<'_>) -> Result<Vec<Impact>> {
    let changes = build.changes(build.graph.clone(), build.outputs(Role::Feature), |graph, _, fold| {
        // Such a join knows of no plans.
        if matches!(fold.window, Window::Next(_)) {
            return;
        }
        let events = &mut fold.events;
        let Some(time) = graph.time_of(graph.rows(events.window_time)) else { return };
        let clock = std::mem::replace(&mut events.window_time, time);
        events.known = time;
        // Of a change log, such a join sees what stands today.
        if let Some(until) = events.until.take() {
            let last = graph.call(Func::IsNull, &[until], Type::Bool);
            events.keep = Some(events.keep.map_or(last, |keep| graph.call(Func::And, &[keep, last], Type::Bool)));
        }
        fold.args.iter_mut().filter(|arg| **arg == clock).for_each(|arg| *arg = time);
    })?;
    let cells =
        |name: &str| changes.iter().find(|change| change.output.name == name).map_or(0, |change| change.cells.count);
    Ok(build
        .outputs(Role::Feature)
        .map(|output| Impact { column: output.name.clone(), cells: cells(&output.name) })
        .collect())
}
