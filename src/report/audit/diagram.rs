//! Lays the spec's sections out from top to bottom, each below all that it reads.

use serde::Serialize;

use crate::base::diagnostic::clipped;
use crate::plan::Plan;
use crate::report::graph;
use crate::spec::Spec;

const BOX: (usize, usize) = (168, 44);
const GAP: (usize, usize) = (14, 46);
const LETTERS: usize = 22;

#[derive(Serialize)]
pub struct Diagram {
    width: usize,
    height: usize,
    size: (usize, usize),
    boxes: Vec<Node>,
    /// Each is a path, and whether it is a lookup.
    arrows: Vec<(String, bool)>,
}

#[derive(Serialize)]
struct Node {
    x: usize,
    y: usize,
    kind: String,
    title: String,
    detail: String,
    /// All of the text, for a tooltip.
    whole: String,
}

pub fn new(spec: &Spec, plan: &Plan) -> Diagram {
    let sections = graph::sections(spec);
    let mut arrows = graph::arrows(&sections, plan);
    arrows.retain(|(from, to, _)| from != to);
    // Groups may look each other up, so the depth is capped.
    let mut depths = vec![0; sections.len()];
    for _ in 0..sections.len() {
        arrows.iter().for_each(|(from, to, _)| depths[*to] = depths[*to].max(depths[*from] + 1).min(sections.len()));
    }
    let mut levels = depths.clone();
    levels.sort_unstable();
    levels.dedup();
    let peers =
        |section: usize| (0..sections.len()).filter(|other| depths[*other] == depths[section]).collect::<Vec<_>>();
    let widest = (0..sections.len()).map(|section| peers(section).len()).max().unwrap_or(1);
    let node = |(number, section): (usize, &graph::Section<'_>)| {
        let peers = peers(number);
        let level = levels.partition_point(|depth| *depth < depths[number]);
        let slot = 2 * peers.partition_point(|peer| *peer < number) + widest - peers.len();
        Node {
            x: 1 + slot * (BOX.0 + GAP.0) / 2,
            y: 1 + level * (BOX.1 + GAP.1),
            kind: section.title.split('.').next().unwrap_or_default().into(),
            title: clipped(&section.title, LETTERS),
            detail: clipped(&section.details.iter().take(2).cloned().collect::<Vec<_>>().join(", "), LETTERS),
            whole: [std::slice::from_ref(&section.title), &section.details].concat().join("\n"),
        }
    };
    let boxes: Vec<Node> = sections.iter().enumerate().map(node).collect();
    let arrow = |(from, to, lookup): &(usize, usize, bool)| {
        let from = &boxes[*from];
        let to = &boxes[*to];
        // An arrow that passes a level runs down the boxes' side.
        let side = if to.y > from.y + BOX.1 + GAP.1 { 6 } else { BOX.0 / 2 };
        let x = from.x + side;
        let y = from.y + BOX.1;
        let end = to.x + side;
        let bend = GAP.1 / 2;
        (format!("M{x},{y} C{x},{} {end},{} {end},{}", y + bend, to.y.saturating_sub(bend), to.y), *lookup)
    };
    Diagram {
        width: 2 + widest * (BOX.0 + GAP.0) - GAP.0,
        height: 2 + levels.len().max(1) * (BOX.1 + GAP.1) - GAP.1,
        size: BOX,
        arrows: arrows.iter().map(arrow).collect(),
        boxes,
    }
}
