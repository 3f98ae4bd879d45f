//! Runs the command on copies of the logs, each time in a fresh folder, and reads what it wrote.

use std::path::PathBuf;

use super::command::Command;
use super::copies::{Hidden, Input};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::{Meter, Silent};
use crate::log::{Lines, Origins};
use crate::matrix::staged::ScratchFolder;
use crate::source::table::LooseTable;
use crate::spec::Spec;
use crate::time::Zone;

#[derive(Clone, Copy)]
pub struct RunOptions {
    /// Whether files are handed over as they were parsed, to become the frames of a Python function.
    pub as_frames: bool,
    /// Of the times in the output that give none.
    pub zone: Zone,
    pub cuts: usize,
}

pub struct Runner<'a> {
    pub(super) spec: &'a Spec,
    command: &'a Command,
    pub(super) inputs: &'a [Input<'a>],
    pub(super) options: RunOptions,
    meter: &'a dyn Meter,
    pub(super) done: usize,
    pub(super) planned: usize,
}

impl<'a> Runner<'a> {
    pub fn new(
        spec: &'a Spec,
        command: &'a Command,
        inputs: &'a [Input<'a>],
        options: RunOptions,
        meter: &'a dyn Meter,
    ) -> Result<Runner<'a>> {
        for input in inputs.iter().filter(|_| !options.as_frames) {
            input.check_format()?;
        }
        Ok(Runner { spec, command, inputs, options, meter, done: 0, planned: 2 + options.cuts })
    }

    pub fn whole(&mut self) -> Result<LooseTable> {
        self.run("on the whole logs", &|_, _| Hidden::default())
    }

    /// `hidden` takes an input with its place among them. `occasion` completes an error.
    pub(super) fn run(&mut self, occasion: &str, hidden: &dyn Fn(usize, &Input<'_>) -> Hidden) -> Result<LooseTable> {
        self.meter.start(&format!("run {} of {}", self.done + 1, self.planned), self.planned as u64);
        self.meter.advance(self.done as u64);
        self.done += 1;
        let folder = ScratchFolder::new()?;
        let mut paths = vec![PathBuf::new(); self.spec.sources.len()];
        for (place, input) in self.inputs.iter().enumerate() {
            let own = folder.path().join(format!("in{}", input.index));
            paths[input.index] = match self.options.as_frames && !input.is_in_memory() {
                true => input.write_parsed(&hidden(place, input), &own)?,
                false => input.write_files(&hidden(place, input), &own)?,
            };
        }
        let written = self.command.run(&paths, folder.path(), occasion)?;
        let mut table =
            LooseTable::read(&written, self.options.zone, &[], &Silent, &mut Vec::new()).map_err(|mut error| {
                error.0.insert(0, Diagnostic::new(format!("cannot read what the command wrote {occasion}")));
                error
            })?;
        table.name = "the command's output".into();
        // Its folder is gone by the time that anyone reads of it.
        let batches = vec![(0, 0, Lines::run(1, table.rows))];
        table.origins = Origins { files: vec![format!("{}, row", table.name)], batches, picks: None };
        Ok(table)
    }
}
