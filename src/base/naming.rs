//! What a column's name suggests. These are only ever hints: for `init`'s draft, and for the audit's choice of columns.

// Each list holds the beginnings of words.
pub const TIMES: &str = "time ts date created occurred happened epoch stamp when";
pub const ARRIVALS: &str =
    "ingest load receiv updat modif insert sync etl process recorded posted import arrived_at written logged publish";

/// `createdAt` and `actor.created_at` in lower case, with `_` between all words.
pub fn snake(name: &str) -> String {
    let spaced = name
        .chars()
        .zip(" ".chars().chain(name.chars()))
        .flat_map(|(c, before)| [(c.is_uppercase() && before.is_lowercase()).then_some(' '), Some(c)]);
    let spaced = spaced.flatten().collect::<String>().to_lowercase();
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// Whether a word of the name starts with one of the beginnings.
pub fn suggests(name: &str, beginnings: &str) -> bool {
    let name = format!("_{}_", snake(name));
    // A short beginning must be the whole word: `ts` is no part of `tsunami`, nor `late` of `latency`.
    beginnings
        .split_whitespace()
        .any(|start| name.contains(&format!("_{start}{}", if start.len() < 4 || start == "late" { "_" } else { "" })))
}

pub fn suggests_id(name: &str) -> bool {
    suggests(name, "id uuid guid key no")
        || ["id", "num", "number"].iter().any(|end| snake(name).ends_with(end) && !suggests(name, "paid valid"))
}
