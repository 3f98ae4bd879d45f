//! Findings that the user says are understood.

use serde::Serialize;

use super::checks;
use super::finding::Finding;
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::spec::Waiver;
use crate::spec::sql::fold_case;

#[derive(Serialize)]
pub struct Waived {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Unused {
    pub check: String,
    pub column: Option<String>,
    pub reason: String,
}

pub fn validate(waivers: &[Waiver]) -> Result<()> {
    let mistake = |Waiver { check: name, .. }: &Waiver| match checks::ALL.iter().find(|check| check.name == name.text) {
        Some(check) if !check.is_proof => None,
        Some(_) => Some(
            Diagnostic::new(format!("`{}` is a proof, and cannot be waived", name.text))
                .at(&name.span, "expected a check that warns"),
        ),
        None => {
            let error = Diagnostic::new(format!("unknown check `{}`", name.text))
                .at(&name.span, "expected the name of a check");
            Some(error.suggest(&name.text, checks::ALL.iter().filter(|check| !check.is_proof).map(|check| check.name)))
        }
    };
    let errors: Vec<Diagnostic> = waivers.iter().filter_map(mistake).collect();
    if errors.is_empty() { Ok(()) } else { Err(Error(errors)) }
}

/// Takes out of the findings what a waiver covers. One for a column leaves a finding's other columns standing.
pub fn apply(waiver: &Waiver, findings: &mut Vec<Finding>) -> Vec<Waived> {
    let mut waived = Vec::new();
    findings.retain_mut(|finding| {
        let covered = |column: &mut String| waiver.column.as_ref().is_none_or(|name| name.key() == fold_case(column));
        if finding.check != waiver.check.text || waiver.column.is_some() && !finding.columns.iter_mut().any(covered) {
            return true;
        }
        let columns = finding.columns.extract_if(.., covered).collect();
        waived.push(Waived { finding: Finding { columns, ..finding.clone() }, reason: waiver.reason.clone() });
        !finding.columns.is_empty()
    });
    waived
}

impl From<&Waiver> for Unused {
    fn from(Waiver { check, column, reason }: &Waiver) -> Unused {
        Unused {
            check: check.text.clone(),
            column: column.as_ref().map(|name| name.text.clone()),
            reason: reason.clone(),
        }
    }
}
