//! Rows as the engine takes them.
//!
//! An *input* is a source or a request path. Every row has a *serial*: the number of its input in the high bits, and
//! its number within that input in the low ones.

use crate::base::lists::place_of;
use crate::fold::live::Position;
use crate::plan::{Field, Id};
use crate::time;
use crate::time::duration::Shift;
use crate::value::Value;

/// The `Until` or `Refilled` of a row that nothing has replaced, though something still may.
pub const OPEN: i64 = *time::RANGE.end();

/// The bits of a serial that number the row. At 100,000 rows a second they last 89 years.
const NUMBER_BITS: u32 = 48;
pub const MOST_INPUTS: usize = (1 << (63 - NUMBER_BITS)) - 1;
/// The rows of snapshots have the serials above this, which are those of no input.
pub(super) const SNAPSHOT_SERIALS: u64 = u64::MAX / 2;

/// The first cells of every row.
const COMMON: [Field; 7] =
    [Field::Time, Field::WindowTime, Field::Order, Field::Known, Field::Filled, Field::Until, Field::Refilled];

/// What the plan takes of the rows of one input.
#[derive(Clone)]
pub struct InputLayout {
    source: usize,
    /// A row has a cell for each.
    pub fields: Vec<Field>,
    /// The row set, if the plan reads it.
    pub(super) rows: Option<Id>,
    pub(super) scans: Vec<Scan>,
    /// The cells that can be filled in.
    late_cells: Vec<usize>,
}

/// A node that reads one cell of each row.
#[derive(Clone)]
pub(super) struct Scan {
    pub node: Id,
    pub cell: usize,
}

#[derive(Clone)]
pub struct Row {
    pub release: Release,
    pub position: Position,
    pub(super) cells: Vec<Value>,
}

/// When a row goes through the plan: at its known time, or the stamp of its fill.
///
/// A plan goes through twice. When it is made it reaches the windows that see it then, and no lookup is made. When it
/// is due, its lookups are made, and it reaches the other windows.
#[derive(Clone, Copy)]
pub struct Release {
    pub at: i64,
    pub pass: Pass,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Only,
    Ahead { due: i64 },
    Due,
}

impl Release {
    /// Whether this is the pass for a keyed state that sees the row from `known` on.
    pub(super) fn reaches(self, known: i64) -> bool {
        match self.pass {
            Pass::Only => true,
            Pass::Ahead { due } => known < due,
            Pass::Due => known >= self.at,
        }
    }

    pub(super) fn delayed(self, shift: Shift) -> Release {
        let at = shift.after_end(self.at);
        match self.pass {
            Pass::Ahead { due } => Release { at, pass: Pass::Ahead { due: shift.after_end(due) } },
            pass @ (Pass::Only | Pass::Due) => Release { at, pass },
        }
    }
}

impl InputLayout {
    pub(super) fn new(source: usize, late: &[Field]) -> InputLayout {
        let mut fields = COMMON.to_vec();
        let late_cells = late.iter().map(|field| place_of(&mut fields, field.clone())).collect();
        InputLayout { source, fields, rows: None, scans: Vec::new(), late_cells }
    }

    pub(super) fn add_scan(&mut self, node: Id, field: &Field) {
        let cell = place_of(&mut self.fields, field.clone());
        self.scans.push(Scan { node, cell });
    }

    pub(super) fn is_read(&self) -> bool {
        self.rows.is_some()
    }

    /// The serial of this input's row of that number.
    pub fn serial(&self, number: usize) -> u64 {
        (self.source as u64) << NUMBER_BITS | number as u64
    }

    /// Sets a cell, if the plan takes it.
    pub fn set(&self, cells: &mut [Value], field: &Field, time: Option<i64>) {
        if let Some(cell) = self.fields.iter().position(|own| own == field) {
            cells[cell] = time.map(Value::Time).into();
        }
    }

    /// `event` is the serial of the row that this one fills in, or else its own.
    pub fn row(&self, mut cells: Vec<Value>, event: u64, serial: u64) -> Row {
        let can_be_filled = self.late_cells.iter().any(|cell| cells[*cell].is_null());
        let [time, window_time, order, known, filled, until, refilled, ..] = &mut cells[..] else {
            unreachable!("see COMMON")
        };
        if until.is_null() {
            *until = Value::Time(OPEN);
        }
        if can_be_filled && refilled.is_null() {
            *refilled = Value::Time(OPEN);
        }
        let position =
            Position { time: time.word().unwrap_or(0), lane: 0, order: order.clone(), event, serial, item: 0 };
        let at = known.word().max(filled.word()).unwrap_or(position.time);
        let due = window_time.word().unwrap_or(position.time);
        let pass = if due > at { Pass::Ahead { due } } else { Pass::Only };
        Row { release: Release { at, pass }, position, cells }
    }
}

impl Row {
    pub fn source_of(serial: u64) -> usize {
        (serial >> NUMBER_BITS) as usize
    }

    pub fn number_of(serial: u64) -> usize {
        (serial % (1 << NUMBER_BITS)) as usize
    }

    pub(super) fn source(&self) -> usize {
        Row::source_of(self.position.serial)
    }
}
