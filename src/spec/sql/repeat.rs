//! Expands `FOR x IN (a, b)`: one entry for each item, or for each combination of the items of several.

use super::{Expr, Item, Kind, Name, Selected, joined};
use crate::base::diagnostic::Diagnostic;
use crate::value::{Value, key};

/// The most entries that one may stand for, and the most nodes in their expressions.
const MOST_ENTRIES: usize = 20_000;
const MOST_NODES: usize = 1 << 21;

/// One `FOR`.
pub struct Repeat {
    pub variable: Name,
    pub choices: Vec<Choice>,
}

/// One item of a `FOR`, with what it adds to the entry's name.
pub struct Choice {
    expr: Expr,
    name: Name,
}

struct Binding<'r> {
    variable: String,
    choice: &'r Choice,
}

impl Choice {
    pub fn new(expr: Expr, alias: Option<Name>) -> Result<Choice, Diagnostic> {
        let written = match &expr.kind {
            Kind::Path(parts) => joined(parts).text,
            Kind::Literal(value) if !matches!(value, Value::Interval(_)) => key::text(value),
            _ => String::new(),
        };
        let lower = written.to_lowercase();
        let words = Vec::from_iter(lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
        let own = (!words.is_empty()).then(|| Name { text: words.join("_"), span: expr.span.clone() });
        match alias.or(own) {
            Some(name) => Ok(Choice { expr, name }),
            None => Err(Diagnostic::new("this item of a FOR needs a name")
                .at(&expr.span, "expected `AS name` after it")
                .help(format!("write: {} AS some_name", expr.span.as_str()))),
        }
    }
}

fn size(expr: &Expr) -> usize {
    1 + expr.children().into_iter().map(size).sum::<usize>()
}

/// Puts each item where its variable stands, and not within other items. Gives the nodes that the expression then has.
fn substitute(expr: &mut Expr, bindings: &[Binding<'_>]) -> usize {
    let item = |name: &Name| bindings.iter().find(|own| own.variable == name.key()).map(|own| &own.choice.expr);
    match &mut expr.kind {
        Kind::Path(parts)
            if let [name] = &parts[..]
                && let Some(item) = item(name) =>
        {
            *expr = item.clone();
            return size(expr);
        }
        Kind::Call(call) => call.item = item(&call.name).map(|item| item.clone().into()),
        _ => {}
    }
    1 + expr.children_mut().into_iter().map(|child| substitute(child, bindings)).sum::<usize>()
}

/// The entries that `item`, which is called `alias`, stands for. The first `FOR` varies slowest.
pub fn expand(item: &Item, alias: &Name, repeats: &[Repeat]) -> Result<Vec<Item>, Diagnostic> {
    for (place, repeat) in repeats.iter().enumerate() {
        if let Some(first) = repeats[..place].iter().find(|other| other.variable.key() == repeat.variable.key()) {
            let error = Diagnostic::new(format!("two FORs have the variable `{}`", repeat.variable.text));
            return Err(error.at(&repeat.variable.span, "again here").at(&first.variable.span, "first here"));
        }
    }
    let too_large = |limit: &str| {
        Diagnostic::new(format!("a FOR is past the limit of {limit}"))
            .at(&item.span, "reached here")
            .help("list fewer items")
    };
    let count = repeats.iter().fold(1_usize, |count, repeat| count.saturating_mul(repeat.choices.len()));
    if count > MOST_ENTRIES {
        return Err(too_large("20,000 entries"));
    }
    let mut nodes = 0;
    let mut entries = Vec::with_capacity(count);
    for number in 0..count {
        let mut stride = count;
        let mut bindings = Vec::new();
        let mut name = alias.clone();
        for repeat in repeats {
            stride /= repeat.choices.len();
            let choice = &repeat.choices[number / stride % repeat.choices.len()];
            name = Name { text: format!("{}_{}", name.text, choice.name.text), span: choice.name.span.clone() };
            bindings.push(Binding { variable: repeat.variable.key(), choice });
        }
        let mut what = item.what.clone();
        let exprs = match &mut what {
            Selected::Expr(expr) => std::slice::from_mut(expr),
            Selected::Star { keys, .. } => keys.as_deref_mut().unwrap_or_default(),
        };
        nodes += exprs.iter_mut().map(|expr| substitute(expr, &bindings)).sum::<usize>();
        if nodes > MOST_NODES {
            return Err(too_large("2 million operators and values in all"));
        }
        entries.push(Item { what, alias: Some(name), span: item.span.clone() });
    }
    Ok(entries)
}
