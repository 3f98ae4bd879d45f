//! Rewrites a plan so that it goes on from its pasts. Both engines run the result as they do any plan.
//!
//! Each past becomes a source of its own. It is merged with the rows of its stream from some time on, the *seam*, and
//! its readers read that merge. The logs need to hold only the rows that lead to those from the seam on: whatever is
//! computed for earlier rows is filtered out there.

use std::ops::RangeInclusive;

use hashbrown::HashMap;

use super::past::{Distinct, Past};
use crate::base::diagnostic::Result;
use crate::engine::values::NodeValues;
use crate::engine::{Wanted, stage};
use crate::expr::{Comparison, Func};
use crate::log::{Lines, LogData, Origins};
use crate::plan::{Field, Fold, Graph, Id, Input, Node, Op, Passage};
use crate::series::Series;
use crate::value::{Column, Type, Value};

/// The rows of a past before its seam.
pub struct Loaded {
    pub seam: i64,
    /// For each of [`Past::columns`].
    pub columns: Vec<Series>,
}

pub struct Rewriter {
    pub graph: Graph,
    /// The logs of the sources that were added. Those are numbered from `first_source`.
    pub logs: Vec<LogData>,
    first_source: usize,
    /// What stands for each node of the plan.
    moved: HashMap<Id, Id>,
    /// No lookup that matters is made before this.
    replay_from: i64,
}

/// A past that is merged with its stream.
#[derive(Clone, Copy)]
struct Merged {
    source: usize,
    rows: Id,
}

fn field_at(place: usize) -> Field {
    if place == 0 { Field::Time } else { Field::Column(place.to_string()) }
}

fn log_of(fields: HashMap<Field, Series>, rows: usize) -> LogData {
    let batches = vec![(0, 0, Lines::run(1, rows))];
    let origins = Origins { files: vec!["the saved state, row".into()], batches, picks: None };
    LogData { rows, fields, origins, complete_until: None }
}

/// A fold with other columns in place of those of its events.
fn with_event_columns(fold: &Fold, mut column: impl FnMut(Id) -> Id) -> Fold {
    let mut fold = fold.clone();
    for id in fold.events.columns_mut().chain(&mut fold.args).chain(&mut fold.filter) {
        *id = column(*id);
    }
    fold
}

impl Rewriter {
    /// `sources` counts the spec's.
    pub fn new(graph: &Graph, sources: usize, replay_from: i64) -> Rewriter {
        Rewriter { graph: graph.clone(), logs: Vec::new(), first_source: sources, moved: HashMap::new(), replay_from }
    }

    pub fn moved(&self, id: Id) -> Id {
        self.moved[&id]
    }

    pub fn moved_wanted(&self, wanted: &[Wanted]) -> Vec<Wanted> {
        wanted.iter().map(|own| Wanted { column: self.moved(own.column), beside: self.moved(own.beside) }).collect()
    }

    /// `nodes` has each after its inputs. No snapshot has a tick outside `instants`.
    pub fn rewrite(&mut self, nodes: &[Id], resumed: &[(&Past, &Loaded)], instants: RangeInclusive<i64>) {
        let mut merges: Vec<Option<Merged>> = vec![None; resumed.len()];
        let readers =
            resumed.iter().enumerate().flat_map(|(place, (past, _))| past.readers.iter().map(move |id| (*id, place)));
        let past_of: HashMap<Id, usize> = readers.collect();
        for &id in nodes {
            let Node { op: original, ty, rows, span } = self.graph[id].clone();
            let mut op = original.clone();
            op.inputs_mut().into_iter().for_each(|input| *input = self.moved(*input));
            // The columns of a snapshot come from the events of its past.
            let reader = if matches!(op, Op::Project(_)) { rows.unwrap_or(id) } else { id };
            if let Some(&place) = past_of.get(&reader) {
                let (past, loaded) = resumed[place];
                op = match past.distinct {
                    Some(distinct) => self.first_unless_saved(past, loaded, distinct, op),
                    None => {
                        let merged = *merges[place].get_or_insert_with(|| self.merge(past, loaded));
                        self.reading_merge(id, &original, op, past, merged)
                    }
                };
            }
            if let Op::Ticks(ticks) = &mut op {
                ticks.span = (ticks.span.0.max(*instants.start()), ticks.span.1.min(*instants.end()));
            }
            let moved = self.graph.add(op, ty, rows.map(|rows| self.moved(rows)), &span);
            self.moved.insert(id, moved);
        }
    }

    fn add_source(&mut self, beside: Id, log: LogData) -> usize {
        let source = self.first_source + self.logs.len();
        let span = self.graph[beside].span.clone();
        self.graph.add(Op::Source(source), Type::Null, None, &span);
        self.logs.push(log);
        source
    }

    fn compare(&mut self, time: Id, comparison: Comparison, instant: i64) -> Id {
        let instant = self.graph.constant(time, Value::Time(instant), Type::Time);
        self.graph.call(Func::Compare(comparison), &[time, instant], Type::Bool)
    }

    fn both(&mut self, condition: Id, other: Option<Id>) -> Id {
        other.map_or(condition, |other| self.graph.call(Func::And, &[condition, other], Type::Bool))
    }

    fn add_merge(&mut self, inputs: &[(Id, Option<Id>)]) -> Id {
        let span = self.graph[inputs[0].0].span.clone();
        let inputs = inputs.iter().map(|&(time, keep)| Input { time, keep, passage: Passage::Once });
        self.graph.add(Op::Merge(inputs.collect()), Type::Null, None, &span)
    }

    fn project(&mut self, rows: Id, parts: Vec<Id>, like: Id) -> Id {
        let Node { ty, span, .. } = self.graph[like].clone();
        self.graph.add(Op::Project(parts), ty, Some(rows), &span)
    }

    fn merge(&mut self, past: &Past, loaded: &Loaded) -> Merged {
        let times = &loaded.columns[0];
        let mut fields: HashMap<Field, Series> = (0..).map(field_at).zip(loaded.columns.iter().cloned()).collect();
        // A server takes each row when this says, which must be before any lookup that can see it.
        fields.insert(Field::Known, times.map_words(&Type::Time, |time| time.min(self.replay_from)));
        let time = self.moved(past.time());
        let source = self.add_source(time, log_of(fields, times.len()));
        let saved_time = self.graph.scan(source, Field::Time, Type::Time);
        let is_replayed = self.compare(time, Comparison::GreaterOrEqual, loaded.seam);
        Merged { source, rows: self.add_merge(&[(saved_time, None), (time, Some(is_replayed))]) }
    }

    /// The column at a place among a past's, in the rows of its merge.
    fn merged_column(&mut self, past: &Past, merged: Merged, place: usize) -> Id {
        let column = &past.columns[place];
        let saved = self.graph.scan(merged.source, field_at(place), column.ty.clone());
        let replayed = match column.node {
            Some(node) => self.moved(node),
            None => self.graph.constant(saved, Value::Null, column.ty.clone()),
        };
        self.project(merged.rows, vec![saved, replayed], replayed)
    }

    /// A fold, a snapshot or a column of one, which reads the merge. `moved` is the same with its inputs moved.
    fn reading_merge(&mut self, id: Id, original: &Op, moved: Op, past: &Past, merged: Merged) -> Op {
        let mut column = |node: Id| self.merged_column(past, merged, past.place_of(node));
        if let (Op::Fold(original), Op::Fold(moved)) = (original, &moved) {
            let Fold { events, args, filter, .. } = with_event_columns(original, column);
            let demand = past.demands.iter().find(|demand| demand.readers.contains(&id));
            let summary = demand.and_then(|demand| demand.summary).map(|place| self.merged_column(past, merged, place));
            return Op::Fold(Fold { events, args, filter, summary, ..*moved.clone() }.into());
        }
        if let (Op::Ticks(original), Op::Ticks(mut ticks)) = (original, moved) {
            ticks.events = original.events.clone();
            ticks.events.columns_mut().for_each(|node| *node = column(*node));
            ticks.span.0 = ticks.span.0.max(self.replay_from);
            return Op::Ticks(ticks);
        }
        let Op::Project(parts) = original else { unreachable!("{original:?} reads no past") };
        Op::Project(vec![column(parts[0])])
    }

    /// True for a row from the seam on that is the first of its key there, unless a saved row is that key's first.
    fn first_unless_saved(&mut self, past: &Past, loaded: &Loaded, distinct: Distinct, mut moved: Op) -> Op {
        let is_first = &loaded.columns[past.place_of(distinct.is_first)];
        let saved_keys = past.keys.iter().map(|key| loaded.columns[past.place_of(*key)].filter(is_first));
        let fields: HashMap<Field, Series> = (1..).map(field_at).zip(saved_keys).collect();
        let rows = fields[&field_at(1)].len();
        let time = self.moved(past.time());
        let source = self.add_source(time, log_of(fields, rows));
        let mut keys = Vec::new();
        let mut lookup_keys = Vec::new();
        for (place, key) in past.keys.iter().enumerate() {
            let saved = self.graph.scan(source, field_at(place + 1), self.graph[*key].ty.clone());
            keys.extend(self.never_null(saved));
            lookup_keys.extend(self.never_null(self.moved(*key)));
        }
        let table = self.graph.source(source);
        let saved_row = self.graph.add_beside(time, Op::JoinIndex { table, keys, lookup_keys }, Type::Int);
        let is_new_key = self.graph.call(Func::IsNull, &[saved_row], Type::Bool);
        let is_replayed = self.compare(time, Comparison::GreaterOrEqual, loaded.seam);
        if let Op::FirstKnown { keep, .. } = &mut moved {
            *keep = Some(self.both(is_replayed, *keep));
        }
        let is_first_replayed = self.graph.add_beside(time, moved, Type::Bool);
        let no = self.graph.constant(time, Value::Bool(false), Type::Bool);
        Op::Call(Func::If, vec![is_first_replayed, is_new_key, no])
    }

    /// A part of a key as columns that hold no null, since to `distinct` a null is a value like any other.
    fn never_null(&mut self, part: Id) -> Vec<Id> {
        let ty = self.graph[part].ty.clone();
        let is_null = self.graph.call(Func::IsNull, &[part], Type::Bool);
        let filler = if ty == Type::Text { Value::text("") } else { Value::from_word(&ty, 0) };
        if filler.is_null() {
            return vec![is_null];
        }
        let filler = self.graph.constant(part, filler, ty.clone());
        vec![is_null, self.graph.call(Func::Coalesce, &[part, filler], ty)]
    }

    /// For each of a past's columns but its summaries, the same in the rows of its stream that lie between two times.
    pub fn rows_to_save(&mut self, past: &Past, from: Option<i64>, settled: i64) -> Vec<Option<Id>> {
        let time = self.moved(past.time());
        let is_settled = self.compare(time, Comparison::Less, settled);
        let is_new = from.map(|from| self.compare(time, Comparison::GreaterOrEqual, from));
        let is_between = self.both(is_settled, is_new);
        let keep = self.both(is_between, past.distinct.and_then(|distinct| distinct.keep).map(|keep| self.moved(keep)));
        let rows = self.add_merge(&[(time, Some(keep))]);
        let nodes = Vec::from_iter(past.columns.iter().map(|column| column.node.map(|node| self.moved(node))));
        nodes.into_iter().map(|node| node.map(|node| self.project(rows, vec![node], node))).collect()
    }
}

/// A past's columns, from the values of its [`Rewriter::rows_to_save`].
pub fn saved_rows(values: &NodeValues<'_>, past: &Past, ids: &[Option<Id>]) -> Result<Vec<Series>> {
    let to_save = |node: Id| ids[past.place_of(node)].unwrap_or(Id::BLANK);
    // A fault is saved as a null, so none may be where a fold would read it.
    for demand in &past.demands {
        stage::check_inputs(values, &with_event_columns(&demand.fold, to_save))?;
    }
    let rows = values.len_of(to_save(past.time()));
    let series = ids.iter().zip(&past.columns).map(|(id, column)| match id {
        Some(id) => values.series(*id).clone(),
        None => Series::from(Column::all_null(column.ty.clone(), 1)).broadcast(rows),
    });
    Ok(series.collect())
}
