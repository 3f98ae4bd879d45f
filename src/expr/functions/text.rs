//! Functions of strings. Positions count code points, from 1.

use regex::Regex;

use super::Param::{Checked, Int, Key, Sequence, Text};
use super::patterns::with_regex;
use super::{Args, Check, Function};
use crate::base::docs::Docs;
use crate::value::{Type, Value, key};

const LONGEST_PADDED: i64 = 16 << 20;
const OPERATOR: Docs = Docs::new("", "", "");

const PATTERN: Check = Check(|pattern| {
    Regex::new(pattern)
        .map(drop)
        .map_err(|error| error.to_string().lines().last().unwrap_or_default().replace("error: ", ""))
});

pub static CONCATENATE: Function = Function::new("||(a, b)", &[Text, Text], Type::Text, OPERATOR, |args| {
    Value::text(&[args.text(0), args.text(1)].concat())
});
pub static LIKE: Function = Function::new("LIKE(text, pattern)", &[Text, Text], Type::Bool, OPERATOR, |args| {
    Value::Bool(like(args.text(0), args.text(1)))
});
pub static ILIKE: Function = Function::new("ILIKE(text, pattern)", &[Text, Text], Type::Bool, OPERATOR, |args| {
    Value::Bool(like(&lower(args.text(0)), &lower(args.text(1))))
});
pub static ELEMENT: Function =
    Function::generic("element(list, index)", &[Sequence, Int], OPERATOR, |args| match &args[0] {
        Value::List(items) => nth(items.iter().cloned().collect(), args.int(1)).into(),
        _ => Value::Null,
    });

pub const FUNCTIONS: &[Function] = &[
    Function::new("lower(text)", &[Text], Type::Text, Docs::new("In lower case.", "lower('Zoé')", "zoé"), |args| {
        Value::text(&lower(args.text(0)))
    }),
    Function::new("upper(text)", &[Text], Type::Text, Docs::new("In upper case.", "upper('Zoé')", "ZOÉ"), |args| {
        let upper = |c: char| match c.to_uppercase() {
            _ if c == 'ß' => 'ẞ',
            mut upper if upper.len() == 1 => upper.next().unwrap_or(c),
            _ => c,
        };
        Value::text(&args.text(0).chars().map(upper).collect::<String>())
    }),
    Function::new(
        "trim(text[, characters])",
        &[Text, Text],
        Type::Text,
        Docs::new("Without spaces, or the given characters, at either end.", "trim('--a-b-', '-')", "a-b"),
        |args| {
            let space = |c: char| c.is_whitespace() && !c.is_control();
            Value::text(args.text(0).trim_matches(|c| if args.len() > 1 { args.text(1).contains(c) } else { space(c) }))
        },
    )
    .optional(1),
    Function::new(
        "length(x)",
        &[Sequence],
        Type::Int,
        Docs::new("The code points of a string, or the items of a list.", "length('Zoé')", "3"),
        |args| {
            Value::Int(if let Value::List(items) = &args[0] { items.len() } else { args.text(0).chars().count() } as i64)
        },
    ),
    Function::new(
        "substr(text, start[, length])",
        &[Text, Int, Int],
        Type::Text,
        Docs::new(
            "A negative start counts from the end, and a negative length goes back.",
            "substr('hello', -4, 3)",
            "ell",
        ),
        substr,
    )
    .optional(1),
    Function::new(
        "replace(text, old, new)",
        &[Text, Text, Text],
        Type::Text,
        Docs::new("Replaces every occurrence.", "replace('a.b.c', '.', '_')", "a_b_c"),
        |args| {
            if args.text(1).is_empty() {
                args[0].clone()
            } else {
                Value::text(&args.text(0).replace(args.text(1), args.text(2)))
            }
        },
    ),
    Function::new(
        "split_part(text, separator, index)",
        &[Text, Text, Int],
        Type::Text,
        Docs::new(
            "One part, or the empty string. A negative index counts from the end.",
            "split_part('ann@mail.org', '@', -1)",
            "mail.org",
        ),
        |args| {
            let parts = args.text(0).split(args.text(1)).filter(|part| !part.is_empty() || !args.text(1).is_empty());
            Value::text(nth(parts.collect(), args.int(2)).unwrap_or_default())
        },
    ),
    Function::new(
        "concat(x, …)",
        &[Text],
        Type::Text,
        Docs::new("Joins its arguments, nulls aside.", "concat('n', NULL, 7)", "n7"),
        |args| Value::text(&args.iter().filter_map(Value::as_str).collect::<String>()),
    )
    .variadic()
    .taking_nulls(),
    Function::new(
        "lpad(text, length, padding)",
        &[Text, Int, Text],
        Type::Text,
        Docs::new("Pads on the left, or cuts on the right, to the length.", "lpad(42, 5, '0')", "00042"),
        |args| {
            let length = args.int(1).max(0);
            let missing = (length as usize).saturating_sub(args.text(0).chars().count());
            if length > LONGEST_PADDED || missing > 0 && args.text(2).is_empty() {
                return Value::Null;
            }
            let padded = args.text(2).chars().cycle().take(missing).chain(args.text(0).chars());
            Value::text(&padded.take(length as usize).collect::<String>())
        },
    ),
    Function::new(
        "starts_with(text, prefix)",
        &[Text, Text],
        Type::Bool,
        Docs::new("Whether it starts so.", "starts_with('card_7', 'card')", "true"),
        |args| Value::Bool(args.text(0).starts_with(args.text(1))),
    ),
    Function::new(
        "ends_with(text, suffix)",
        &[Text, Text],
        Type::Bool,
        Docs::new("Whether it ends so.", "ends_with('a.org', '.com')", "false"),
        |args| Value::Bool(args.text(0).ends_with(args.text(1))),
    ),
    Function::new(
        "contains(x, part)",
        &[Sequence, Text],
        Type::Bool,
        Docs::new("Whether a string holds the part, or a list holds it as a key.", "contains('hello', 'ell')", "true"),
        |args| match &args[0] {
            Value::List(items) => {
                Value::Bool(items.iter().any(|item| !item.is_null() && key::text(item) == key::text(&args[1])))
            }
            _ => Value::Bool(args.text(0).contains(args.text(1))),
        },
    ),
    Function::new(
        "regexp_matches(text, pattern)",
        &[Text, Checked(PATTERN)],
        Type::Bool,
        Docs::new("Whether the pattern matches anywhere.", "regexp_matches('ab12', '[0-9]+$')", "true"),
        |args| with_regex(args.text(1), |regex| Value::Bool(regex.is_match(args.text(0)))),
    ),
    Function::new(
        "regexp_extract(text, pattern[, group])",
        &[Text, Checked(PATTERN), Int],
        Type::Text,
        Docs::new(
            "The first match, or a group of it; the empty string if there is none.",
            "regexp_extract('ab12', '([a-z])[0-9]', 1)",
            "b",
        ),
        |args| {
            let Ok(group) = usize::try_from(args.int(2)) else { return Value::Null };
            with_regex(args.text(1), |regex| {
                Value::text(
                    regex
                        .captures(args.text(0))
                        .and_then(|groups| groups.get(group))
                        .map_or("", |found| found.as_str()),
                )
            })
        },
    )
    .optional(1),
    Function::new(
        "hash_bucket(x, n)",
        &[Key, Int],
        Type::Int,
        Docs::new("The 64-bit FNV-1a hash of the key text, modulo `n`.", "hash_bucket('a', 1000)", "996"),
        |args| match args.int(1) {
            ..=0 => Value::Null,
            buckets => Value::Int((key::fnv1a(&key::text(&args[0])) % buckets as u64) as i64),
        },
    ),
];

/// Letter by letter, so that a string keeps its length.
fn lower(text: &str) -> String {
    text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
}

/// Counts from 1, or back from -1.
fn nth<T>(items: Vec<T>, index: i64) -> Option<T> {
    let at = if index < 0 { items.len() as i64 + index } else { index - 1 };
    items.into_iter().nth(at.try_into().ok()?)
}

fn substr(args: &[Value]) -> Value {
    let chars = args.text(0).chars();
    let start = if args.int(1) < 0 { chars.clone().count() as i64 + args.int(1) } else { args.int(1) - 1 };
    let end = if args.len() > 2 { start.saturating_add(args.int(2)) } else { i64::MAX };
    let from = start.min(end).max(0) as usize;
    let to = start.max(end).max(0) as usize;
    Value::text(&chars.take(to).skip(from).collect::<String>())
}

/// On a mismatch only the last `%` is retried, which is enough, and bounds the cost by the product of the lengths.
fn like(text: &str, pattern: &str) -> bool {
    let mut text = text.chars();
    let mut pattern = pattern.chars();
    let mut retry = None;
    loop {
        match pattern.next() {
            Some('%') => retry = Some((text.clone(), pattern.clone())),
            wanted => match (wanted, text.next(), &mut retry) {
                (None, None, _) => return true,
                (Some(wanted), Some(found), _) if wanted == '_' || wanted == found => {}
                (_, Some(_), Some((rest, after))) => {
                    rest.next();
                    (text, pattern) = (rest.clone(), after.clone());
                }
                _ => return false,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_backtracks_to_the_last_percent() {
        for (text, pattern, want) in [
            ("abcabd", "%abd", true),
            ("", "%", true),
            ("é", "_", true),
            ("ab", "a", false),
            ("ab", "a%b%_", false),
            ("a%", "a\\%", false),
        ] {
            assert_eq!(like(text, pattern), want, "{text} LIKE {pattern}");
        }
    }

    #[test]
    fn substr_counts_as_duckdb_does() {
        for (start, length, want) in
            [(0, 3, "he"), (3, -2, "he"), (-7, 4, "he"), (-2, -2, "el"), (9, -6, "llo"), (i64::MIN, i64::MIN, "")]
        {
            assert_eq!(substr(&[Value::text("hello"), Value::Int(start), Value::Int(length)]), Value::text(want));
        }
    }
}
