//! The refusals of the spec language, as findings. A spec that compiles has none.

use crate::audit::finding::{Finding, Level};
use crate::base::diagnostic::Diagnostic;

pub fn finding(refusal: &Diagnostic) -> Finding {
    let message = refusal.message.trim_start_matches("leak: ").into();
    let finding =
        Finding::new(Level::Fail, refusal.leak().unwrap_or_default(), message).evidence(refusal.notes.clone());
    Finding { fix: refusal.help.clone(), ..finding.at(refusal.places.first().map(|(span, _)| span)) }
}
