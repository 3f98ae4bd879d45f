//! The columns and row sets that are computed so far, and the point at which a fault becomes an error.

use std::sync::Arc;

use crate::base::diagnostic::Result;
use crate::log::LogData;
use crate::plan::{Events, Graph, Id, Op};
use crate::series::reorder::Gather;
use crate::series::{BLOCK_ROWS, Series};
use crate::time;

/// The rows of a `Source`, `Merge` or `Ticks` node.
#[derive(Default)]
pub struct Rows {
    pub count: usize,
    /// For each row, the one that it comes from, counting through the inputs' rows end to end. `None` if these are
    /// just the rows of a source or of the only input.
    pub from: Option<Gather>,
    pub ticks: Option<Series>,
}

#[derive(Clone)]
pub enum Slot {
    Empty,
    Series(Series),
    Rows(Arc<Rows>),
}

pub struct Values<'a> {
    pub graph: &'a Graph,
    pub logs: Arc<[LogData]>,
    pub slots: Vec<Slot>,
}

/// The rows that something reads: those in which some conditions are true and a time is not null.
#[derive(Clone, Copy, Default)]
pub struct Reached {
    pub conditions: [Option<Id>; 2],
    pub known: Option<Id>,
}

impl Values<'_> {
    pub fn series(&self, id: Id) -> &Series {
        let Slot::Series(series) = &self.slots[id.index()] else { unreachable!("a column is read before it is made") };
        series
    }

    pub fn rows(&self, id: Id) -> &Rows {
        let Slot::Rows(rows) = &self.slots[id.index()] else { unreachable!("a row set is read before it is made") };
        rows
    }

    /// The length of a column: 1 for a constant.
    pub fn rows_of(&self, column: Id) -> usize {
        self.graph[column].rows.map_or(1, |rows| self.rows(rows).count)
    }

    /// A column, spread over the rows of another if it is a constant.
    pub fn beside(&self, id: Id, beside: Id) -> Series {
        self.series(id).broadcast(self.rows_of(beside))
    }

    /// Fails if a column has a fault in a row that is reached. `beside` is a column of the same rows that is no constant.
    pub fn check(&self, id: Id, beside: Id, reached: Reached) -> Result<()> {
        if !self.series(id).has_faults() {
            return Ok(());
        }
        let conditions: Vec<Series> = reached.conditions.iter().flatten().map(|id| self.beside(*id, beside)).collect();
        for (block, column) in
            self.beside(id, beside).blocks().enumerate().filter(|(_, column)| !column.faults.is_empty())
        {
            let known = reached.known.map(|known| self.series(known).block(block).valid());
            let masks: Vec<_> =
                conditions.iter().map(|condition| condition.block(block).trues()).chain(known).collect();
            if let Some((row, fault)) =
                column.faults.iter().find(|(row, _)| masks.iter().all(|mask| mask.value(*row as usize)))
            {
                let origin = self.graph[beside].rows.map(|rows| self.origin(rows, block * BLOCK_ROWS + *row as usize));
                return Err(crate::expr::explain(fault, &origin.unwrap_or_default()).into());
            }
        }
        Ok(())
    }

    /// The wanted columns, each spread beside its pair, unless any has a fault.
    pub fn finished(&self, wanted: &[(Id, Id)]) -> Result<Vec<Series>> {
        let column =
            |(id, beside): &(Id, Id)| self.check(*id, *beside, Reached::default()).map(|()| self.beside(*id, *beside));
        wanted.iter().map(column).collect()
    }

    /// Checks all that says which events there are, and gives the rows that hold them.
    pub fn check_events(&self, events: &Events) -> Result<Reached> {
        let kept = Reached { conditions: [events.keep, None], known: None };
        events.keep.iter().try_for_each(|keep| self.check(*keep, events.window_time, Reached::default()))?;
        events.keys.iter().chain([&events.known]).try_for_each(|id| self.check(*id, events.window_time, kept))?;
        Ok(Reached { known: Some(events.known), ..kept })
    }

    /// Where a row comes from: the place of its input in the list, that input's row set, and its row there.
    pub fn parent(&self, id: Id, row: usize) -> Option<(usize, Id, usize)> {
        let inputs = match &self.graph[id].op {
            Op::Merge(inputs) => inputs.iter().map(|input| input.time).collect(),
            Op::Ticks(ticks) => vec![ticks.events.window_time],
            _ => Vec::new(),
        };
        let mut from =
            self.rows(id).from.as_ref().map_or(row, |from| from.picks.slice(row..row + 1).numbers()[0] as usize);
        inputs.into_iter().enumerate().find_map(|(place, input)| {
            let found = (from < self.rows_of(input)).then_some((place, self.graph.rows(input), from));
            from = from.saturating_sub(self.rows_of(input));
            found
        })
    }

    /// Where a row comes from, as a person would look for it.
    pub fn origin(&self, id: Id, row: usize) -> String {
        let tick = self.rows(id).ticks.as_ref().and_then(|ticks| ticks.value(row).word());
        // On a cluster, the event that a snapshot's key comes from is with another task.
        if let Some(tick) = tick.filter(|_| self.rows(id).from.is_none()) {
            return format!("a snapshot at {}", time::show(tick));
        }
        match (&self.graph[id].op, self.parent(id, row), tick) {
            (Op::Source(source), ..) => self.logs[*source].origins.describe(row),
            (_, Some((_, input, from)), Some(tick)) => {
                format!("the snapshot at {} of the key in {}", time::show(tick), self.origin(input, from))
            }
            (_, Some((_, input, from)), None) => self.origin(input, from),
            _ => unreachable!("only a row set has origins"),
        }
    }
}
