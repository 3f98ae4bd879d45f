//! A source's rows as the engines get them, with nothing of how they were read.

mod origins;

use hashbrown::HashMap;
pub use origins::{LINE_BITS, Lines, Origins};

use crate::plan::Field;
use crate::series::Series;

/// The rows of a log in event order, or those of a table. Cloning shares the columns.
#[derive(Clone, Default)]
pub struct LogData {
    pub rows: usize,
    pub fields: HashMap<Field, Series>,
    pub origins: Origins,
    pub complete_until: Option<i64>,
}
