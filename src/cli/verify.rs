//! `verify`, of a matrix or of a journal.

use super::console::Bar;
use super::{Report, args, publish};
use crate::base::diagnostic::Diagnostic;
use crate::job::verify::Checks;
use crate::{job, journal, report};

pub fn run(arguments: args::Verify, warnings: &mut Vec<Diagnostic>) -> anyhow::Result<Report> {
    let args::Verify { matrix: path, rebuild, data_dir, skew, published, name, json } = arguments;
    let bar = Bar::new(true);
    if journal::is_journal(&path) {
        anyhow::ensure!(published.is_none(), "--published is for a matrix, and {} is a journal", path.display());
        let mut found = job::parity::check(&path, data_dir.clone(), &bar, warnings)?;
        if skew {
            found.add_skew(job::skew::measure(&path, data_dir, &bar)?);
        }
        let text = if json { report::json(&found, warnings) } else { report::verify::journal(&found) };
        return Ok(Report::Verdict { text, bad: !found.ok });
    }
    anyhow::ensure!(!skew, "--skew is for the folder of a server's journal, which {} is not", path.display());
    anyhow::ensure!(rebuild || data_dir.is_none(), "for a matrix, --data-dir needs --rebuild");
    let checks = Checks {
        rebuild: rebuild.then(|| (data_dir, Default::default())),
        published: published.zip(name).map(|(url, name)| publish::destination(&url, name)).transpose()?,
    };
    let found = job::verify::verify(&path, checks, &bar, warnings)?;
    let text = if json { report::json(&found, warnings) } else { report::verify::text(&found) };
    Ok(Report::Verdict { text, bad: !found.ok })
}
