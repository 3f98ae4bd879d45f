//! Writes `docs/reference.md` from the registries of folds and functions, and runs the example of each.

use std::path::Path;

use crate::base::docs::Docs;
use crate::base::progress::Silent;
use crate::expr::functions::KINDS;
use crate::fold;
use crate::testing::open;
use crate::workflow::Request;

const LOG: &str = "\
t,shop,amount
2025-03-14T00:00:00Z,cafe,10
2025-03-14T01:00:00Z,cafe,10
2025-03-14T02:00:00Z,bar,
2025-03-14T03:00:00Z,cafe,30
2025-03-14T04:00:00Z,fuel,70
";

const ASKED: &str = "2025-03-14T05:00:00Z";

/// The value of an entry of a feature group, as a CSV matrix holds it before quoting.
fn value_of(example: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let select = format!("{example} AS value");
    let spec = format!(
        "sources = {{ e = {{ path = 'e.csv', time = 't' }}, ask = {{ path = 'ask.csv', time = 't' }} }}
        features.f = {{ from = 'e', select = {select:?} }}
        matrix = {{ from = 'ask', select = 'f.value' }}"
    );
    let job = open(folder.path(), &spec, &[("e.csv", LOG), ("ask.csv", &format!("t\n{ASKED}\n"))], Request::default());
    let mut logs = job.read(|reader| reader.read(&Silent), &mut Vec::new());
    let matrix = job.fold(&job.plan(&logs).unwrap(), &mut logs, &Silent).unwrap().matrix;
    matrix.columns[1].value(0).to_string()
}

fn table(entries: impl Iterator<Item = (&'static str, Docs)>) -> String {
    let row = |(usage, Docs { summary, example, value }): (&str, Docs)| {
        assert_eq!(value_of(example), value, "{example}");
        let value = if value.is_empty() { "null".into() } else { format!("`{value}`") };
        let cells = [format!("`{usage}`"), summary.into(), format!("`{example}`"), value];
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    format!(
        "| Call | Gives | Example | Its value |\n| --- | --- | --- | --- |\n{}",
        entries.map(row).collect::<String>()
    )
}

#[test]
fn the_page_is_current_and_its_examples_hold() {
    let folds = table(fold::all().map(|(_, entry)| (entry.usage, entry.docs)));
    let kind = |(kind, functions): &(&str, &'static [_])| {
        let entries =
            functions.iter().map(|function: &crate::expr::functions::Function| (function.usage, function.docs));
        format!("\n## {kind} functions\n\n{}", table(entries))
    };
    let aliases = crate::resolve::ALIASES.map(|(alias, own)| format!("`{alias}` is `{own}`")).join(",\n");
    let page = format!(
        "# Folds and functions

<!-- Generated from the registries by `BLESS=1 scripts/test --quick`, which also runs each example. -->

## Folds

Any fold may be followed by `FILTER (WHERE condition)`. It passes over an event in which an argument is null. With no
event to fold, a count or a sum is 0, a list is empty, and anything else is null. Arithmetic folds take true as 1.
The examples are asked at {ASKED}, over this log:

```csv
{LOG}```

{folds}
A sketch has no value of its own. It is read where it is looked up, by `might_contain`, `frequency`, `count_below` or
`share_below`.
{}
## Other names

{aliases}.
",
        KINDS.iter().map(kind).collect::<String>()
    );
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference.md");
    #[expect(clippy::disallowed_methods, reason = "no value depends on it")]
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "docs/reference.md is outdated: run BLESS=1 scripts/test --quick"
    );
}
