//! The columns of a source that hold times which the spec does not account for.

use super::build::Build;
use super::stats::sample;
use crate::base::diagnostic::Result;
use crate::base::naming;
use crate::expr::{Arithmetic, Cast, Comparison, Func};
use crate::plan::{Field, Graph, Id};
use crate::resolve::late_columns;
use crate::series::{Marks, Series};
use crate::spec::sql::Expr;
use crate::time::iso;
use crate::value::{Type, Value};

/// A time that is fixed in advance lies in the future honestly.
const PLANNED: &str =
    "expir due deadline sched plan valid_to valid_until until eta estimat expect promis renew matur target forecast";

pub struct TimeColumn {
    pub name: String,
    /// As it is in the files.
    pub scan: Id,
    /// The first and the last instant that it may mean. They differ for a date.
    pub earliest: Id,
    pub latest: Id,
}

impl TimeColumn {
    pub fn is_planned(&self) -> bool {
        naming::suggests(&self.name, PLANNED)
    }

    pub fn is_update(&self) -> bool {
        naming::suggests(&self.name, "updat modif chang edit revis refresh sync")
    }
}

impl Build<'_> {
    /// Times, dates, and epoch numbers under a time's name. Those that `time`, `known_at`, `known_later` or
    /// `known_now` names are left out. Their nodes are added to `graph`.
    pub fn time_columns(&self, graph: &mut Graph, source: usize) -> Vec<TimeColumn> {
        let mut declared = Vec::new();
        if let Some(timing) = &self.spec.sources[source].timing {
            let read = timing.time.names().into_iter().chain(timing.known_at.iter().flat_map(Expr::names));
            declared
                .extend(read.chain(timing.known_now.clone()).map(|name| self.logs[source].schema.keys.of(&name.text)));
            declared.extend(late_columns(&self.spec.sources[source], &self.logs[source].schema).into_keys());
        }
        let log = &self.logs[source];
        let zone = self.spec.zone;
        let cast = Func::Cast(Cast { zone, or_null: true });
        let column = |name: &String| {
            let key = Some(log.schema.keys.of(name)).filter(|key| !declared.contains(key))?;
            let series = log.data.fields.get(&Field::Column(key.clone()))?;
            let unit = epoch_unit(name, series);
            let scan = (unit.is_some() || matches!(series.ty, Type::Time | Type::Date))
                .then(|| graph.scan(source, Field::Column(key.clone()), series.ty.clone()))?;
            let (earliest, latest) = match (&series.ty, unit) {
                (Type::Date, _) => {
                    (graph.call(cast.clone(), &[scan], Type::Time), graph.call(Func::DayEnd(zone), &[scan], Type::Time))
                }
                (_, Some(micros)) => {
                    let [unit, tick, epoch] = [
                        (Value::Float(micros), Type::Float),
                        (Value::Interval(1), Type::Interval),
                        (Value::Time(0), Type::Time),
                    ]
                    .map(|(value, ty)| graph.constant(scan, value, ty));
                    let count = graph.call(cast.clone(), &[scan], Type::Float);
                    let ticks = graph.call(Func::Arithmetic(Arithmetic::Multiply), &[count, unit], Type::Float);
                    let since = graph.call(Func::Scale, &[tick, ticks], Type::Interval);
                    let time = graph.call(Func::Arithmetic(Arithmetic::Add), &[epoch, since], Type::Time);
                    (time, time)
                }
                _ => (scan, scan),
            };
            Some(TimeColumn { name: name.clone(), scan, earliest, latest })
        };
        log.schema.columns.iter().map(|column| &column.name).filter_map(column).collect()
    }

    /// The rows in which one time is after another.
    pub fn after(&self, graph: &mut Graph, time: Id, other: Id) -> Result<Marks> {
        let after = graph.call(Func::Compare(Comparison::Greater), &[time, other], Type::Bool);
        Ok(Marks::where_true(&self.one(graph, after)?))
    }

    /// A column of a graph that has grown from the plan's.
    pub fn one(&self, graph: &Graph, id: Id) -> Result<Series> {
        Ok(self.trace.suppose(graph, &[id])?.remove(0))
    }

    /// When each row of a log is known.
    pub fn known(&self, graph: &mut Graph, source: usize) -> Id {
        let field = Field::known(|field| self.logs[source].data.fields.contains_key(field));
        graph.scan(source, field.unwrap_or(Field::Time), Type::Time)
    }
}

/// The microseconds in one unit of a column of numbers, if its name and all sampled values say that it is a time.
fn epoch_unit(name: &str, series: &Series) -> Option<f64> {
    let timely = naming::suggests(name, naming::TIMES)
        || naming::suggests(name, naming::ARRIVALS)
        || naming::suggests(name, "at on");
    let values =
        (timely && matches!(series.ty, Type::Int | Type::Float)).then(|| series.take(&sample(series.len(), 1024)))?;
    let unit = |count: f64| {
        let instant = iso::parse_epoch(format!("{count:.0}").as_bytes(), None)?.instant(crate::time::Zone::UTC);
        [1e6, 1e3, 1.0, 1e-3].into_iter().find(|unit| (count * unit / instant as f64 - 1.0).abs() < 0.01)
    };
    let mut units = values.values().filter_map(|value| value.as_f64().filter(|count| *count != 0.0)).map(unit);
    let first = units.next()?;
    units.all(|unit| unit == first).then_some(first)?
}
