//! Builds again from only what was known at some cut-offs. No feature of a row known before may change by a bit.

use arrow_buffer::{BooleanBuffer, NullBuffer};

use crate::audit::build::Build;
use crate::audit::finding::{Finding, Level, Outcome};
use crate::audit::stats::{Study, sample};
use crate::base::diagnostic::{Result, counted, listed, part_of};
use crate::base::progress::Silent;
use crate::engine::{self, Wanted};
use crate::expr::Func;
use crate::log::LogData;
use crate::plan::{Field, Output, Role};
use crate::resolve::late_columns;
use crate::series::{Marks, Series};
use crate::source::Log;
use crate::spec::Source;
use crate::time;
use crate::value::{Column, Type};

const CUT_OFFS: usize = 3;

fn before(times: &Column, cut: i64) -> BooleanBuffer {
    &times.valid() & &BooleanBuffer::collect_bool(times.len(), |row| times.words()[row] < cut)
}

fn where_before(times: &Series, cut: i64) -> Series {
    Series::from_fn(&Type::Bool, times.len(), |block| Column::from_bits(before(&times.block(block), cut)))
}

/// The wanted fields of a log, as they stood at the cut-off.
fn truncate(source: &Source, log: &Log, wanted: &[&Field], cut: i64) -> LogData {
    let known = Field::known(|field| log.data.fields.contains_key(field)).map(|field| &log.data.fields[&field]);
    let (Some(timing), Some(known)) = (&source.timing, known) else {
        return log.data.clone();
    };
    let kept = where_before(known, cut);
    let late = late_columns(source, &log.schema);
    let field = |field: &&Field| {
        let waits_for: Vec<Field> = match field {
            Field::Until | Field::Refilled | Field::Later(_) => vec![(*field).clone()],
            Field::Column(key) | Field::Text(key) => late
                .get(key)
                .into_iter()
                .flatten()
                .map(|line| Field::Later(timing.known_later[*line].0.text.clone()))
                .collect(),
            _ => Vec::new(),
        };
        let blank = |series: Series, time: &Field| {
            let in_time = |block: usize| NullBuffer::new(before(&log.data.fields[time].block(block), cut));
            Series::from_fn(&series.ty, series.len(), |block| series.block(block).masked(Some(&in_time(block))))
        };
        ((*field).clone(), waits_for.iter().fold(log.data.fields[*field].clone(), blank).filter(&kept))
    };
    LogData {
        rows: Marks::where_true(&kept).count,
        fields: wanted.iter().map(field).collect(),
        origins: log.data.origins.filter(&kept),
        complete_until: log.data.complete_until,
    }
}

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    let mut graph = build.trace.graph().clone();
    let trace = &build.trace;
    let outputs: Vec<&Output> =
        build.plan.outputs.iter().filter(|output| !matches!(output.role, Role::Label | Role::Split)).collect();
    let Some(known) = build.plan.known else { return Ok(()) };
    // A plan is known before it asks.
    let known = graph.call(Func::Latest, &[known, outputs[0].whole], Type::Time);
    let graph = &graph;
    let rows = graph.rows(known);
    let known_times = build.one(graph, known)?;
    let mut times: Vec<i64> =
        known_times.take(&sample(known_times.len(), 1024)).values().filter_map(|time| time.word()).collect();
    times.sort_unstable();
    // Just after a row, which is where the least of the future is left to it.
    let mut cuts: Vec<i64> =
        (1..=CUT_OFFS).filter_map(|cut| Some(times.get(cut * times.len() / (CUT_OFFS + 1))? + 1)).collect();
    cuts.dedup();

    let wanted: Vec<Wanted> = outputs
        .iter()
        .map(|output| output.whole)
        .chain([known])
        .map(|column| Wanted { column, beside: known })
        .collect();
    let nodes = graph.closure(wanted.iter().map(|wanted| wanted.column), |_| true);
    let mut cells = 0;
    for cut in &cuts {
        let log = |(index, (source, log)): (usize, (&Source, &Log))| {
            let fields = nodes.iter().filter_map(|id| graph.scanned(*id)).filter(|(own, _)| *own == index);
            truncate(source, log, &fields.map(|(_, field)| field).collect::<Vec<_>>(), *cut)
        };
        let logs: Vec<LogData> = build.spec.sources.iter().zip(build.logs).enumerate().map(log).collect();
        let rebuilt = engine::run(graph, logs, &wanted, trace.settings, &Silent)?;
        let ours = where_before(&known_times, *cut);
        let theirs = where_before(&rebuilt[outputs.len()], *cut);
        let count = Marks::where_true(&ours).count;
        let cut = time::show(*cut);
        let fail = |columns: Vec<&str>, message| Finding::new(Level::Fail, columns, message).fix(super::OUR_BUG);
        if Marks::where_true(&theirs).count != count {
            outcome.findings.push(fail(Vec::new(), format!("the rows known before {cut} depend on what came later")));
            break;
        }
        let pair =
            |place: usize| (trace.series(outputs[place].whole, rows).filter(&ours), rebuilt[place].filter(&theirs));
        let differences = (0..outputs.len())
            .map(|place| (place, pair(place)))
            .map(|(place, (a, b))| (place, Marks::where_different(&a, &b)));
        let changed: Vec<(usize, Marks)> = differences.filter(|(_, marks)| marks.count > 0).collect();
        cells += count * outputs.len();
        let Some((place, marks)) = changed.first() else { continue };
        let (whole, cut_short) = pair(*place);
        let name = &outputs[*place].name;
        let example = |at: &usize| {
            let mut example = build.example(rows, ours.true_rows().nth(*at).unwrap_or(0) as usize, &[]);
            example
                .values
                .extend([(name.clone(), whole.value(*at)), ("from the cut logs".into(), cut_short.value(*at))]);
            example
        };
        let columns: Vec<&str> = changed.iter().map(|(place, _)| outputs[*place].name.as_str()).collect();
        let finding =
            fail(columns.clone(), format!("what was not known at {cut} changes earlier cells of {}", listed(columns)))
                .evidence([format!("`{name}` changes in {}", part_of(marks.count, count, "earlier row"))]);
        outcome.findings.push(finding.examples(marks.first.iter().map(example)).at(&outputs[*place].span));
        break;
    }
    outcome.notes.push(format!(
        "{} compared at {}",
        counted(cells as u64, "cell"),
        counted(cuts.len() as u64, "cut-off")
    ));
    Ok(())
}
