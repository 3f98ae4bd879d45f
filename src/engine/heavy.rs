//! Answers the lookups of one key whose events do not fit in memory.
//!
//! The lookups are taken in batches. For a batch, each event is in none of its windows, in all of them, or crosses an
//! edge on the way. Only the last kind is loaded as it is, and the batch shrinks until those fit. The events that are
//! in every window are the *core*, which the fold condenses to a state or to a few events. The events are read in
//! tiles, whose bounds settle most of them at once, and a tile that is all core is condensed only once.

use std::ops::Range;

use super::partition;
use super::stage::{self, Folds};
use super::table::Table;
use crate::base::diagnostic::{Diagnostic, Result, grouped};
use crate::base::lists::group_by;
use crate::base::parallel::par_map;
use crate::fold::{Call, Condensed, Core, Partial};
use crate::plan::{Fold, Id};
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;
use crate::series::shuffle::Part;
use crate::spec::Window;
use crate::value::Column;

const TILE_ROWS: usize = 1 << 14;
/// The most partial states that are kept before they are merged.
const PARTIALS: usize = 16;

/// The least and the greatest of some times.
#[derive(Clone, Copy)]
struct Bounds(i64, i64);

impl FromIterator<i64> for Bounds {
    fn from_iter<I: IntoIterator<Item = i64>>(times: I) -> Bounds {
        times
            .into_iter()
            .fold(Bounds(i64::MAX, i64::MIN), |Bounds(low, high), time| Bounds(low.min(time), high.max(time)))
    }
}

/// How far a batch's windows range.
struct Edges {
    start: Bounds,
    end: Bounds,
    known_before: Bounds,
}

/// An event's times, or the bounds of a tile's.
#[derive(Clone, Copy)]
struct Moments {
    window_time: Bounds,
    known: Bounds,
    /// `i64::MAX` for never.
    replaced: Bounds,
}

impl Edges {
    fn sees_none(&self, of: &Moments) -> bool {
        of.window_time.1 < self.start.0
            || of.window_time.0 >= self.end.1
            || of.known.0 >= self.known_before.1
            || of.replaced.1 < self.known_before.0
    }

    /// Whether all are visible to every lookup, wherever its window starts.
    fn sees_all(&self, of: &Moments) -> bool {
        of.window_time.1 < self.end.0 && of.known.1 < self.known_before.0 && of.replaced.0 >= self.known_before.1
    }

    fn holds_all(&self, of: &Moments) -> bool {
        self.sees_all(of) && of.window_time.0 >= self.start.1
    }
}

/// Events that are at hand, and the states that stand for others.
#[derive(Clone, Default)]
struct Held {
    /// Each piece has its events' columns, their rows in the partition, and how many events each stands for.
    pieces: Vec<(Vec<Column>, Vec<u32>, Vec<u32>)>,
    partials: Vec<Partial>,
}

struct Tile {
    rows: Range<usize>,
    all: Moments,
    /// When its last replaced event is.
    settled: i64,
    /// The condensed events that are never replaced, once a batch has held them all.
    summary: Option<Held>,
}

/// The folds that share one state and one window.
struct Unit<'a> {
    folds: &'a Folds<'a>,
    fold: &'a Fold,
    ids: [Vec<Id>; 2],
    columns: [Vec<Series>; 2],
    tiles: Vec<Tile>,
    /// The events that a batch aims to load, and the most that it may.
    limits: [usize; 2],
    /// The bytes that summaries may yet take.
    room: usize,
}

pub fn answer(part: &Part, ids: &[Vec<Id>; 2], folds: &Folds<'_>, bucket_rows: usize) -> Result<Vec<Series>> {
    let units = group_by(0..folds.len(), |column| {
        let fold = folds[*column].1;
        (&fold.events, fold.view, fold.at, fold.window, fold.state_key())
    });
    let unit = |columns: &Vec<usize>| {
        let folds: Vec<_> = columns.iter().map(|column| folds[*column]).collect();
        Unit::new(part, ids, &folds).answer(bucket_rows)
    };
    let answers = par_map(&units, unit).into_iter().collect::<Result<Vec<_>>>()?;
    let mut answers: Vec<_> = units.concat().into_iter().zip(answers.concat()).collect();
    answers.sort_by_key(|(column, _)| *column);
    Ok(answers.into_iter().map(|(_, series)| series).collect())
}

impl Held {
    fn len(&self) -> usize {
        self.pieces.iter().map(|(_, rows, _)| rows.len()).sum()
    }

    fn add(&mut self, table: &Table<'_>, first: usize, chosen: &[u32]) {
        let take = |column: &Column| column.take(chosen).detached();
        let rows = chosen.iter().map(|row| first as u32 + row).collect();
        self.pieces.extend(
            (!chosen.is_empty()).then(|| (table.columns.iter().map(take).collect(), rows, vec![1; chosen.len()])),
        );
    }

    fn extend(&mut self, more: Held) {
        self.pieces.extend(more.pieces);
        self.partials.extend(more.partials);
    }
}

impl<'a> Unit<'a> {
    fn new(part: &Part, all_ids: &[Vec<Id>; 2], folds: &'a Folds<'a>) -> Unit<'a> {
        let (store, ids) = (MemoryPool::current(), stage::columns(folds, [&[], &[]]));
        let own = |side: usize| {
            Vec::from_iter(ids[side].iter().filter_map(|id| {
                Some(part.sides[side].columns[all_ids[side].iter().position(|own| own == id)?].clone())
            }))
        };
        let (columns, events) = ([own(0), own(1)], part.sides[0].rows);
        let row_bytes =
            2 * stage::scratch(folds)[0] + 2 * columns[0].iter().map(Series::bytes).sum::<usize>() / events.max(1);
        let limits = [store.fitting(4 * row_bytes), store.at_most(row_bytes)];
        let mut unit =
            Unit { folds, fold: folds[0].1, ids, columns, tiles: Vec::new(), limits, room: store.work() / 4 };
        let tile = |start: usize| {
            let rows = start..events.min(start + store.sized(TILE_ROWS));
            let events = unit.moments(&unit.load(0, rows.clone()));
            let bounds = |time: fn(&Moments) -> i64| events.iter().map(move |(_, moments)| time(moments));
            let all = Moments {
                window_time: bounds(|of| of.window_time.0).collect(),
                known: bounds(|of| of.known.0).collect(),
                replaced: bounds(|of| of.replaced.0).collect(),
            };
            Tile {
                rows,
                all,
                settled: bounds(|of| of.replaced.0).filter(|time| *time != i64::MAX).max().unwrap_or(i64::MIN),
                summary: None,
            }
        };
        unit.tiles = (0..events).step_by(store.sized(TILE_ROWS)).map(tile).collect();
        unit
    }

    fn load(&self, side: usize, rows: Range<usize>) -> Table<'_> {
        Table::load(&self.ids[side], &self.columns[side], rows)
    }

    /// The rows that hold events, with their times.
    fn moments(&self, table: &Table<'_>) -> Vec<(u32, Moments)> {
        let times = table.times(&self.fold.events);
        let event = |row: usize| {
            let replaced = times.until.as_ref().map_or(i64::MAX, |until| until[row]);
            let [window_time, known, replaced] =
                [times.window_time[row], times.known.unwrap_or(times.window_time)[row], replaced]
                    .map(|time| Bounds(time, time));
            (row as u32, Moments { window_time, known, replaced })
        };
        (0..table.rows)
            .filter(|row| times.present.as_ref().is_none_or(|present| present.value(*row)))
            .map(event)
            .collect()
    }

    fn answer(mut self, bucket_rows: usize) -> Result<Vec<Series>> {
        let (asks, most) = (self.columns[1][0].len(), MemoryPool::current().fitting(4 * stage::scratch(self.folds)[1]));
        let (mut answers, mut done, mut size) = (vec![Vec::new(); self.folds.len()], 0, most);
        while done < asks {
            let batch = done..asks.min(done + size);
            let Some((held, crossing)) = self.gather(batch.clone())? else {
                size = batch.len() / 2;
                continue;
            };
            let (events, weights, _) = self.in_order(&held, false);
            let (tables, core) =
                ([events, self.load(1, batch.clone())], Core { weights: &weights, partials: &held.partials });
            let columns = partition::answer(tables, 0, self.folds, Some(core), bucket_rows);
            answers.iter_mut().zip(columns).for_each(|(answers, column)| answers.push(column.into()));
            (done, size) = (batch.end, if 2 * crossing < self.limits[0] { most.min(2 * size) } else { size });
        }
        Ok(self.folds.iter().zip(answers).map(|((node, _), answers)| Series::concat(&node.ty, &answers)).collect())
    }

    /// All that a batch needs, and how much of that crosses an edge. `None` if the batch must be smaller.
    fn gather(&mut self, batch: Range<usize>) -> Result<Option<(Held, usize)>> {
        let (fold, view, asks) = (self.fold, &self.fold.view, self.load(1, batch.clone()));
        let over =
            |edge: &dyn Fn(i64) -> i64| asks.column(fold.at).words().iter().map(|at| edge(*at)).collect::<Bounds>();
        let mut edges = Edges {
            start: over(&|at| view.start(fold.window, at)),
            end: over(&|at| view.end(fold.window, at)),
            known_before: over(&|at| view.known_before(at)),
        };
        if matches!(fold.window, Window::Last(_) | Window::Session(_)) {
            edges.start = Bounds(self.floor(&edges, over(&|at| view.anchor(at)).0), i64::MAX);
        }
        let (mut held, mut core, mut crossing, mut next_try) = (Held::default(), Held::default(), 0, self.limits[0]);
        for number in 0..self.tiles.len() {
            let tile = &self.tiles[number];
            let lasting = Moments { replaced: Bounds(i64::MAX, i64::MAX), ..tile.all };
            let is_whole = edges.holds_all(&lasting) && tile.settled < edges.known_before.0;
            if edges.sees_none(&tile.all) {
                continue;
            } else if let Some(summary) = tile.summary.as_ref().filter(|_| is_whole) {
                core.extend(summary.clone());
            } else {
                let table = self.load(0, tile.rows.clone());
                let (inside, others): (Vec<_>, Vec<_>) = self
                    .moments(&table)
                    .into_iter()
                    .filter(|(_, of)| !edges.sees_none(of))
                    .partition(|(_, of)| edges.holds_all(of));
                // The events that a `lastN` or a session needs anyway are no reason for a smaller batch.
                crossing += others.iter().filter(|(_, of)| edges.start.1 != i64::MAX || !edges.sees_all(of)).count();
                held.add(&table, tile.rows.start, &Vec::from_iter(others.iter().map(|(row, _)| *row)));
                let (counted, mut own) = (table.counted(fold), Held::default());
                own.add(
                    &table,
                    tile.rows.start,
                    &Vec::from_iter(
                        inside
                            .iter()
                            .map(|(row, _)| *row)
                            .filter(|row| counted.as_ref().is_none_or(|counted| counted.value(*row as usize))),
                    ),
                );
                let own = self.condense(&own);
                let bytes = 512 + 64 * own.len() + own.partials.iter().map(|partial| partial.bytes).sum::<usize>();
                if let Some(room) = self.room.checked_sub(bytes).filter(|_| is_whole) {
                    (self.room, self.tiles[number].summary) = (room, Some(own.clone()));
                }
                core.extend(own);
            }
            let is_condensed = core.len() > next_try.min(self.limits[1] / 2 * 3) || core.partials.len() > PARTIALS;
            if is_condensed {
                core = self.condense(&core);
                next_try = (2 * core.len()).max(self.limits[0]);
            }
            if batch.len() > 1 && crossing > self.limits[0] {
                return Ok(None);
            }
            if is_condensed && core.len() > self.limits[1] || held.len() > self.limits[1] + crossing {
                return Err(self.refusal().into());
            }
        }
        held.extend(core);
        Ok(Some((held, crossing)))
    }

    /// The events as one table, with their weights and rows. They go by row, or with `by_clock` as the fold takes them.
    fn in_order(&self, held: &Held, by_clock: bool) -> (Table<'_>, Vec<u32>, Vec<u32>) {
        let column = |(place, series): (usize, &Series)| {
            Column::concat(&series.ty, &Vec::from_iter(held.pieces.iter().map(|(columns, ..)| columns[place].clone())))
        };
        let mut table = Table {
            rows: held.len(),
            ids: &self.ids[0],
            columns: self.columns[0].iter().enumerate().map(column).collect(),
        };
        let events: Vec<(u32, u32)> = held
            .pieces
            .iter()
            .flat_map(|(_, rows, weights)| rows.iter().copied().zip(weights.iter().copied()))
            .collect();
        let (mut order, window_time): (Vec<u32>, _) =
            ((0..table.rows as u32).collect(), table.column(self.fold.events.window_time).words());
        order.sort_by_key(|at| (by_clock.then(|| window_time[*at as usize]), events[*at as usize].0));
        table.take(&order);
        let (rows, weights) = order.iter().map(|at| events[*at as usize]).unzip();
        (table, weights, rows)
    }

    fn condense(&self, held: &Held) -> Held {
        if held.pieces.is_empty() && held.partials.len() < 2 {
            return held.clone();
        }
        let ((table, mut weights, rows), calls) =
            (self.in_order(held, true), Vec::from_iter(self.folds.iter().map(|(_, fold)| fold.call)));
        let args: Vec<Column> = self.fold.args.iter().map(|arg| table.column(*arg).clone()).collect();
        let kept: Vec<u32> = match Call::condense(&calls, table.rows, &args, &held.partials) {
            Condensed::State(partial) => return Held { pieces: Vec::new(), partials: vec![partial] },
            Condensed::Events(events) => events,
            Condensed::Classes(classes) => {
                let mut firsts = hashbrown::HashMap::new();
                let is_first = |event: &u32| {
                    let first = *firsts.entry(classes[*event as usize]).or_insert(*event);
                    weights[first as usize] += if first == *event { 0 } else { weights[*event as usize] };
                    first == *event
                };
                (0..table.rows as u32).filter(is_first).collect()
            }
        };
        let [rows, weights] = [rows, weights].map(|values| kept.iter().map(|event| values[*event as usize]).collect());
        Held {
            pieces: vec![(table.columns.iter().map(|column| column.take(&kept).detached()).collect(), rows, weights)],
            partials: Vec::new(),
        }
    }

    /// A time before which no `lastN` or session of a batch starts. It looks twice as far back each round.
    fn floor(&self, edges: &Edges, anchor: i64) -> i64 {
        let tiles: Vec<&Tile> = self
            .tiles
            .iter()
            .filter(|tile| !edges.sees_none(&tile.all) && tile.all.window_time.0 < edges.end.0)
            .collect();
        let (mut times, mut unread) = (Vec::new(), &tiles[..]);
        while !unread.is_empty() && times.len() <= self.limits[1] {
            let (rest, next) = unread.split_at(unread.len().saturating_sub((tiles.len() - unread.len()).max(1)));
            for events in next.iter().map(|tile| self.moments(&self.load(0, tile.rows.clone()))) {
                // Only events that all lookups see are sure to fill a `lastN`, and any event can bridge a gap.
                let counts = |of: &Moments| {
                    if let Window::Last(_) = self.fold.window {
                        edges.sees_all(of)
                    } else {
                        !edges.sees_none(of) && of.window_time.0 < edges.end.0
                    }
                };
                times.extend(events.iter().filter(|(_, of)| counts(of)).map(|(_, of)| of.window_time.0));
            }
            times.sort_unstable_by_key(|time| std::cmp::Reverse(*time));
            let (later, beyond) = (
                [anchor].into_iter().chain(times.iter().copied()),
                rest.iter().map(|tile| tile.all.window_time.1).max().unwrap_or(i64::MIN),
            );
            let found = match self.fold.window {
                Window::Session(gap) => later
                    .zip(&times)
                    .find(|(later, time)| later - beyond.max(**time) > gap.longest())
                    .map(|(later, _)| later),
                Window::Last(count) => times.get((count as usize).saturating_sub(1)).copied(),
                _ => None,
            };
            if let Some(floor) = found {
                return floor;
            }
            unread = rest;
        }
        i64::MIN
    }

    fn refusal(&self) -> Diagnostic {
        let (span, limit) = (&self.folds[0].0.span, grouped(self.limits[1] as u64));
        let what = if matches!(self.fold.window, Window::Last(_) | Window::Session(_)) {
            "events"
        } else {
            "different values"
        };
        let error = Diagnostic::new(format!("`{}` needs more memory than --memory allows", span.as_str()))
            .at(span, format!("one key's window holds over {limit} {what}"));
        let sketch = self.fold.call.entry.sketch.filter(|_| what != "events");
        Diagnostic {
            help: Vec::from_iter(sketch.map(|sketch| format!("{sketch} is within about 1%, and its state is small"))),
            ..error
        }
        .help("raise --memory, or shorten the window")
    }
}
