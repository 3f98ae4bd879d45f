//! Functions of strings. Positions count code points, from 1.

use regex::Regex;

use super::Param::{Checked, Int, Key, Sequence, Text};
use super::patterns::with_regex;
use super::{Args, Check, Function, json};
use crate::base::docs::Docs;
use crate::value::{Type, Value, key};

const LONGEST_PADDED: i64 = 16 << 20;
const OPERATOR: Docs = Docs::new("", "", "");

const PATTERN: Check = Check(|pattern| {
    Regex::new(pattern)
        .map(drop)
        .map_err(|error| error.to_string().lines().last().unwrap_or_default().replace("error: ", ""))
});

const OPTIONS: Check = Check(|options| match options.chars().all(|option| "gics".contains(option)) {
    true => Ok(()),
    false => Err("expected any of g (all matches), i (ignore case), c (match case) and s (`.` takes a newline)".into()),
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
        "left(text, n)",
        &[Text, Int],
        Type::Text,
        Docs::new("The first `n` characters, or all but the last `-n`.", "left('hello', -2)", "hel"),
        |args| Value::text(&String::from_iter(args.text(0).chars().take(kept_characters(args)))),
    ),
    Function::new(
        "right(text, n)",
        &[Text, Int],
        Type::Text,
        Docs::new("The last `n` characters, or all but the first `-n`.", "right('hello', 2)", "lo"),
        |args| {
            let characters = args.text(0).chars();
            Value::text(&String::from_iter(characters.clone().skip(characters.count() - kept_characters(args))))
        },
    ),
    Function::new(
        "strpos(text, part)",
        &[Text, Text],
        Type::Int,
        Docs::new("Where the part first stands, from 1, or else 0.", "strpos('hello', 'l')", "3"),
        |args| {
            let text = args.text(0);
            Value::Int(text.find(args.text(1)).map_or(0, |start| text[..start].chars().count() as i64 + 1))
        },
    ),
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
        |args| Value::text(nth(split(args), args.int(2)).unwrap_or_default()),
    ),
    Function::giving_texts(
        "string_split(text, separator)",
        &[Text, Text],
        Docs::new("A list of all the parts.", "string_split('a-b', '-')", r#"["a","b"]"#),
        |args| Value::List(split(args).into_iter().map(Value::text).collect()),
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
        "regexp_replace(text, pattern, new[, options])",
        &[Text, Checked(PATTERN), Text, Checked(OPTIONS)],
        Type::Text,
        Docs::new(
            r"Replaces the first match, or with the option `'g'` all. `'i'` ignores case, and `\1` in `new` is a group.",
            r"regexp_replace('a1b2', '([0-9])', '<\1>', 'g')",
            "a<1>b<2>",
        ),
        regexp_replace,
    )
    .optional(1),
    Function::new(
        "json_extract_string(text, path)",
        &[Text, Checked(json::PATH)],
        Type::Text,
        Docs::new(
            "A value of a text of JSON, by a key or a path. Null if there is none, or if the text is not JSON.",
            r#"json_extract_string('{"a": [5, 6]}', '$.a[1]')"#,
            "6",
        ),
        json::extract_string,
    ),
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

/// How many characters `left` or `right` keeps.
fn kept_characters(args: &[Value]) -> usize {
    let all = args.text(0).chars().count() as i64;
    let count = args.int(1);
    (if count < 0 { all + count } else { count }).clamp(0, all) as usize
}

/// An empty separator parts the characters.
fn split(args: &[Value]) -> Vec<&str> {
    let text = args.text(0);
    match args.text(1) {
        _ if text.is_empty() => vec![""],
        "" => text.split("").filter(|part| !part.is_empty()).collect(),
        separator => text.split(separator).collect(),
    }
}

/// SQL's `\1` as the library's `${1}`. `None` if it has another escape, or a group that the pattern lacks.
fn replacement(written: &str, groups: usize) -> Option<String> {
    let mut replacement = String::new();
    let mut characters = written.chars();
    while let Some(character) = characters.next() {
        match character {
            '$' => replacement.push_str("$$"),
            '\\' => match characters.next()? {
                '\\' => replacement.push('\\'),
                digit => {
                    let group = digit.to_digit(10).filter(|group| (*group as usize) < groups)?;
                    replacement.push_str(&format!("${{{group}}}"));
                }
            },
            other => replacement.push(other),
        }
    }
    Some(replacement)
}

fn regexp_replace(args: &[Value]) -> Value {
    let options = if args.len() > 3 { args.text(3) } else { "" };
    if OPTIONS.0(options).is_err() {
        return Value::Null;
    }
    let ignores_case = options.rfind('i') > options.rfind('c');
    let flags = [(ignores_case, "(?i)"), (options.contains('s'), "(?s)")];
    let flags = String::from_iter(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag));
    // To the library, a limit of 0 is none.
    let limit = usize::from(!options.contains('g'));
    with_regex(&(flags + args.text(1)), |regex| {
        let new = replacement(args.text(2), regex.captures_len());
        new.map(|new| Value::text(&regex.replacen(args.text(0), limit, &new))).into()
    })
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
