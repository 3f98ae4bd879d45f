//! Functions of strings. Positions count code points, from 1.

use std::borrow::Cow;

use regex::Regex;

use super::Param::{self, Checked, Int, Key, Sequence, Text};
use super::patterns::with_regex;
use super::{Args, Body, Check, Function, Returns, json};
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

/// A function from a string, and the arguments after it, to a string.
const fn of_text(
    usage: &'static str,
    params: &'static [Param],
    docs: Docs,
    apply: for<'t> fn(&'t str, &[Value]) -> Cow<'t, str>,
) -> Function {
    Function::of(usage, params, Returns::Always(Type::Text), docs, Body::Text(apply))
}

/// A test of one string against another.
const fn test(usage: &'static str, docs: Docs, apply: fn(&str, &[Value]) -> i64) -> Function {
    Function::of(usage, &[Text, Text], Returns::Always(Type::Bool), docs, Body::Measure(apply))
}

pub static CONCATENATE: Function =
    of_text("||(a, b)", &[Text, Text], OPERATOR, |text, rest| [text, rest.text(0)].concat().into());
pub static LIKE: Function = test("LIKE(text, pattern)", OPERATOR, |text, rest| like(text, rest.text(0)).into());
pub static ILIKE: Function =
    test("ILIKE(text, pattern)", OPERATOR, |text, rest| like(&lower(text), &lower(rest.text(0))).into());
pub static ELEMENT: Function =
    Function::generic("element(list, index)", &[Sequence, Int], OPERATOR, Body::Values(element));

pub const FUNCTIONS: &[Function] = &[
    of_text("lower(text)", &[Text], Docs::new("In lower case.", "lower('Zoé')", "zoé"), |text, _| lower(text).into()),
    of_text("upper(text)", &[Text], Docs::new("In upper case.", "upper('Zoé')", "ZOÉ"), |text, _| upper(text).into()),
    of_text(
        "trim(text[, characters])",
        &[Text, Text],
        Docs::new("Without spaces, or the given characters, at either end.", "trim('--a-b-', '-')", "a-b"),
        |text, rest| {
            let space = |c: char| c.is_whitespace() && !c.is_control();
            text.trim_matches(|c| if rest.is_empty() { space(c) } else { rest.text(0).contains(c) }).into()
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
    of_text(
        "substr(text, start[, length])",
        &[Text, Int, Int],
        Docs::new(
            "A negative start counts from the end, and a negative length goes back.",
            "substr('hello', -4, 3)",
            "ell",
        ),
        |text, rest| substr(text, rest).into(),
    )
    .optional(1),
    of_text(
        "left(text, n)",
        &[Text, Int],
        Docs::new("The first `n` characters, or all but the last `-n`.", "left('hello', -2)", "hel"),
        |text, rest| text[..byte_of(text, kept_characters(text, rest.int(0)))].into(),
    ),
    of_text(
        "right(text, n)",
        &[Text, Int],
        Docs::new("The last `n` characters, or all but the first `-n`.", "right('hello', 2)", "lo"),
        |text, rest| text[byte_of(text, text.chars().count() - kept_characters(text, rest.int(0)))..].into(),
    ),
    Function::of(
        "strpos(text, part)",
        &[Text, Text],
        Returns::Always(Type::Int),
        Docs::new("Where the part first stands, from 1, or else 0.", "strpos('hello', 'l')", "3"),
        Body::Measure(|text, rest| text.find(rest.text(0)).map_or(0, |start| text[..start].chars().count() as i64 + 1)),
    ),
    of_text(
        "replace(text, old, new)",
        &[Text, Text, Text],
        Docs::new("Replaces every occurrence.", "replace('a.b.c', '.', '_')", "a_b_c"),
        |text, rest| if rest.text(0).is_empty() { text.into() } else { text.replace(rest.text(0), rest.text(1)).into() },
    ),
    of_text(
        "split_part(text, separator, index)",
        &[Text, Text, Int],
        Docs::new(
            "One part, or the empty string. A negative index counts from the end.",
            "split_part('ann@mail.org', '@', -1)",
            "mail.org",
        ),
        |text, rest| nth(&split(text, rest.text(0)), rest.int(1)).unwrap_or_default().into(),
    ),
    Function::of(
        "string_split(text, separator)",
        &[Text, Text],
        Returns::ListOfText,
        Docs::new("A list of all the parts.", "string_split('a-b', '-')", r#"["a","b"]"#),
        Body::Values(|args| Value::List(split(args.text(0), args.text(1)).into_iter().map(Value::text).collect())),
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
    test(
        "starts_with(text, prefix)",
        Docs::new("Whether it starts so.", "starts_with('card_7', 'card')", "true"),
        |text, rest| text.starts_with(rest.text(0)).into(),
    ),
    test(
        "ends_with(text, suffix)",
        Docs::new("Whether it ends so.", "ends_with('a.org', '.com')", "false"),
        |text, rest| text.ends_with(rest.text(0)).into(),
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
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
}

fn upper(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_uppercase();
    }
    let upper = |c: char| match c.to_uppercase() {
        _ if c == 'ß' => 'ẞ',
        mut upper if upper.len() == 1 => upper.next().unwrap_or(c),
        _ => c,
    };
    text.chars().map(upper).collect()
}

fn element(args: &[Value]) -> Value {
    if let Value::List(items) = &args[0] { nth(items, args.int(1)).into() } else { Value::Null }
}

/// Counts from 1, or back from -1.
fn nth<T: Clone>(items: &[T], index: i64) -> Option<T> {
    let at = if index < 0 { items.len() as i64 + index } else { index - 1 };
    items.get(usize::try_from(at).ok()?).cloned()
}

/// Where a string's first so many characters end.
fn byte_of(text: &str, characters: usize) -> usize {
    text.char_indices().nth(characters).map_or(text.len(), |(byte, _)| byte)
}

/// How many characters `left` or `right` keeps.
fn kept_characters(text: &str, count: i64) -> usize {
    let all = text.chars().count() as i64;
    (if count < 0 { all + count } else { count }).clamp(0, all) as usize
}

/// An empty separator parts the characters.
fn split<'t>(text: &'t str, separator: &str) -> Vec<&'t str> {
    match separator {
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

fn substr<'t>(text: &'t str, rest: &[Value]) -> &'t str {
    let start = if rest.int(0) < 0 { text.chars().count() as i64 + rest.int(0) } else { rest.int(0) - 1 };
    let end = if rest.len() > 1 { start.saturating_add(rest.int(1)) } else { i64::MAX };
    let from = start.min(end).max(0) as usize;
    let to = start.max(end).max(0) as usize;
    let tail = &text[byte_of(text, from)..];
    &tail[..byte_of(tail, to - from)]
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
            assert_eq!(substr("hello", &[Value::Int(start), Value::Int(length)]), want);
        }
    }
}
