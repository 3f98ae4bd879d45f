//! Rows as the engine takes them.
//!
//! An *input* is a source or a request path. Every row has a *serial*: the number of its input in the high bits, and
//! its number within that input in the low ones.

use crate::base::lists::place_of;
use crate::fold::live::Position;
use crate::plan::{Field, Id};
use crate::time;
use crate::value::Value;

/// The `Until` or `Refilled` of a row that nothing has replaced, though something still may.
pub const OPEN: i64 = *time::RANGE.end();

/// The bits of a serial that number the row. At 100,000 rows a second they last 89 years.
const NUMBER_BITS: u32 = 48;
pub const MOST_INPUTS: usize = (1 << (63 - NUMBER_BITS)) - 1;
/// The rows of snapshots have the serials above this, which are those of no input.
pub(super) const SNAPSHOT_SERIALS: u64 = u64::MAX / 2;

/// The first cells of every row.
const COMMON: [Field; 6] = [Field::Time, Field::Order, Field::Known, Field::Filled, Field::Until, Field::Refilled];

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
    /// When it goes through the plan: its known time, or the stamp of its fill.
    pub release: i64,
    pub position: Position,
    pub(super) cells: Vec<Value>,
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
        let [time, order, known, filled, until, refilled, ..] = &mut cells[..] else { unreachable!("see COMMON") };
        if until.is_null() {
            *until = Value::Time(OPEN);
        }
        if can_be_filled && refilled.is_null() {
            *refilled = Value::Time(OPEN);
        }
        let position = Position { time: time.word().unwrap_or(0), lane: 0, order: order.clone(), event, serial };
        Row { release: known.word().max(filled.word()).unwrap_or(0), position, cells }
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

    /// Sets its `Until` and its `Refilled`. No source has both.
    pub(super) fn replace(&mut self, at: i64) {
        let [.., until, refilled] = &mut self.cells[..COMMON.len()] else { unreachable!("see COMMON") };
        *until = Value::Time(at);
        *refilled = Value::Time(at);
    }
}
