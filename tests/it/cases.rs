//! Runs the behaviour cases in `tests/cases`, each as `backfold build spec.toml -o out.csv` on one thread and on three.

use std::collections::BTreeMap;

use rayon::prelude::*;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::project::{Project, files};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// A sentence that states the behaviour.
    name: String,
    spec: String,
    files: BTreeMap<String, String>,
    #[serde(default)]
    args: Vec<String>,
    /// The matrix as CSV. Without it the build must be refused.
    expect: Option<String>,
    /// Words that stderr must hold, in any letter case.
    #[serde(default, alias = "refuse")]
    warns: Vec<String>,
    /// Words that it must not hold.
    #[serde(default)]
    omits: Vec<String>,
    /// The lines in the rejects file. With `expect`, the default is none.
    rejects: Option<Vec<u64>>,
    /// The relative error allowed in floats. The default is equal bits.
    #[serde(default)]
    tolerance: f64,
}

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

/// Numbers and lists become JSON, an empty cell is null, and the rest is text.
fn cells(csv: &str, pattern: &Regex) -> Vec<Vec<Json>> {
    let mut rows = vec![Vec::new()];
    for found in pattern.captures_iter(csv) {
        let text = found.get(1).map(|quoted| quoted.as_str().replace("\"\"", "\""));
        let text = text.or_else(|| Some(found[2].to_string()).filter(|bare| !bare.is_empty()));
        let parsed = |text: String| {
            let value = serde_json::from_str(&text).ok().filter(|value: &Json| value.is_number() || value.is_array());
            value.unwrap_or(Json::String(text))
        };
        rows.last_mut().unwrap().push(text.map_or(Json::Null, parsed));
        rows.extend((&found[3] == "\n").then(Vec::new));
    }
    rows
}

fn same(want: &Json, got: &Json, tolerance: f64) -> bool {
    let instant = |value: &Json| chrono::DateTime::parse_from_rfc3339(value.as_str()?).ok();
    match (want, got, want.as_f64().zip(got.as_f64())) {
        (Json::Array(want), Json::Array(got), _) => {
            want.len() == got.len() && want.iter().zip(got).all(|(want, got)| same(want, got, tolerance))
        }
        (_, _, Some((a, b))) if want.is_f64() && tolerance > 0.0 => (a - b).abs() <= tolerance * a.abs().max(b.abs()),
        (_, _, Some((a, b))) if want.is_f64() || got.is_f64() => a.to_bits() == b.to_bits(),
        _ => want == got || instant(want).is_some() && instant(want) == instant(got),
    }
}

fn judge(case: &Case, threads: &str, cell: &Regex) -> Result<(), String> {
    let logs = case.files.iter().map(|(name, text)| (&**name, &**text));
    let project = Project::new(logs.chain([("spec.toml", &*case.spec)]));
    let args = ["build", "spec.toml", "-o", "out.csv", "--threads", threads];
    let ran = project.run(&args.into_iter().chain(case.args.iter().map(String::as_str)).collect::<Vec<_>>());
    let matrix = project.read("out.csv");
    if (ran.status, matrix.is_some()) != if case.expect.is_some() { (Some(0), true) } else { (Some(2), false) } {
        return Err(format!("exit status {:?}\n{}", ran.status, ran.stderr));
    }
    let numbers: Vec<&str> = ran.stderr.split(|c: char| !c.is_ascii_digit()).collect();
    let said = |word: &&String| match word.parse::<u64>() {
        Ok(_) => numbers.contains(&word.as_str()),
        Err(_) => ran.stderr.to_lowercase().contains(&word.to_lowercase()),
    };
    if let Some(word) = case.warns.iter().find(|word| !said(word)) {
        return Err(format!("stderr lacks {word:?}\n{}", ran.stderr));
    }
    if let Some(word) = case.omits.iter().find(said) {
        return Err(format!("stderr has {word:?}\n{}", ran.stderr));
    }
    if let Some(mut want) = case.rejects.clone().or(case.expect.as_ref().map(|_| Vec::new())) {
        let line = |record: &str| serde_json::from_str::<Json>(record).unwrap()["line"].as_u64().unwrap();
        let mut got: Vec<u64> = project.read("out.csv.rejects.jsonl").unwrap_or_default().lines().map(line).collect();
        want.sort_unstable();
        got.sort_unstable();
        if want != got {
            return Err(format!("expected the rejects {want:?}, got {got:?}"));
        }
    }
    let Some((want, got)) = case.expect.as_ref().zip(matrix) else { return Ok(()) };
    // Whatever the spec, its manifest must build the matrix again, and the audit's proofs must hold of it.
    let options = case.args.iter().map(String::as_str).filter(|arg| *arg != "--verbatim");
    let second: Vec<&str> = match threads {
        "1" => ["verify", "out.csv", "--rebuild"]
            .into_iter()
            .chain(options.skip_while(|arg| *arg != "--data-dir").take(2))
            .collect(),
        _ => ["audit", "spec.toml", "--impact"].into_iter().chain(options).collect(),
    };
    let ran = project.run(&second);
    if ran.status != Some(0) && !ran.stderr.contains("nothing could be checked: the matrix has no") {
        return Err(format!("{} ends with {:?}\n{}{}", second[0], ran.status, ran.stdout, ran.stderr));
    }
    let agree = same(&cells(want, cell).into(), &cells(&got, cell).into(), case.tolerance);
    if agree { Ok(()) } else { Err(format!("expected\n{want}got\n{got}")) }
}

#[test]
fn every_case_passes() {
    let cell = Regex::new(r#"(?:"((?:[^"]|"")*)"|([^",\n]*))([,\n])"#).unwrap();
    let load = |file| toml::from_str::<Cases>(&std::fs::read_to_string(file).unwrap()).unwrap().case;
    let cases: Vec<Case> = files("tests/cases/*.toml").into_iter().flat_map(load).collect();
    let failure = |case: &Case| {
        let verdict = ["1", "3"].into_iter().try_for_each(|threads| judge(case, threads, &cell));
        verdict.err().map(|problem| format!("{}\n{problem}", case.name))
    };
    let failures: Vec<String> = cases.par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} of {} cases fail:\n\n{}", failures.len(), cases.len(), failures.join("\n"));
}
