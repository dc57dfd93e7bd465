//! What `tests/programs/mix.hip` computes. Nothing here knows gdb or the server.

pub const FILE: &str = "mix.hip";
pub const BLOCK_SIZE: usize = 96;
pub const ITEMS: usize = 2 * BLOCK_SIZE;
pub const TURNS: usize = 2;

/// The first line at which `i`, `turn`, `sum` and `weight` all have values.
pub const ENTRY_LINE: usize = 8;
/// The barrier after which `cells` and `bonus` have values.
pub const FIRST_BARRIER_LINE: usize = 10;
/// The lines after that barrier which are one statement each.
pub const STATEMENT_LINES: [usize; 6] = [13, 15, 16, 17, 19, 20];
/// A line of `main` that runs once, after the kernel has ended.
pub const FINAL_LINE: usize = 28;

/// A work-item's variables as it comes to a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub item: usize,
    pub line: usize,
    pub turn: usize,
    pub sum: usize,
}

/// The moments of one work-item's run, in order.
pub fn run(item: usize) -> Vec<Moment> {
    let mut moments = vec![];
    let mut reach = |line, turn, sum| moments.push(Moment { item, line, turn, sum });
    let mut sum = 1000 * item;
    reach(ENTRY_LINE, 0, sum);
    for turn in 0..TURNS {
        reach(12, turn, sum);
        if item % 3 == turn {
            reach(13, turn, sum);
            sum += 1;
        } else {
            reach(15, turn, sum);
            sum += 10;
        }
        reach(16, turn, sum);
        reach(17, turn, sum);
    }
    reach(19, TURNS, sum);
    sum += bonus(item);
    reach(20, TURNS, sum);
    moments
}

/// Every arrival of a work-item at a line.
pub fn arrivals(line: usize) -> impl Iterator<Item = Moment> {
    (0..ITEMS).flat_map(run).filter(move |moment| moment.line == line)
}

/// The value of `bonus` in a work-item's block. Each work-item reads it once.
pub fn bonus(item: usize) -> usize {
    100 + item / BLOCK_SIZE
}

/// The values that a work-item's `sum` takes. Each is larger than the last, and no other's.
pub fn sums(item: usize) -> Vec<usize> {
    let mut sums = Vec::from_iter(run(item).iter().map(|moment| moment.sum));
    sums.dedup();
    sums
}

/// The values that a work-item stores in its own element of `cells`.
pub fn cells(item: usize) -> Vec<usize> {
    sums(item)[..=TURNS].to_vec()
}

/// The first work-item of the block that has `item`.
pub fn block_start(item: usize) -> usize {
    item - item % BLOCK_SIZE
}

/// The first work-item of the wave that has `item`, where waves have `width` lanes.
pub fn wave_start(item: usize, width: usize) -> usize {
    item - item % BLOCK_SIZE % width
}

/// What the program prints as its total.
pub fn total() -> usize {
    let result = |item| {
        let neighbour = block_start(item) + (item % BLOCK_SIZE + 64) % BLOCK_SIZE;
        sums(item)[TURNS + 1] + cells(neighbour)[TURNS]
    };
    (0..ITEMS).map(result).sum()
}
