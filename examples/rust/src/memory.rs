//! Remembers every card that one game has shown.

use std::collections::BTreeMap;

/// A row letter and a column letter. Cells sort in reading order.
pub type Cell = (char, char);

#[derive(Default)]
pub struct Memory {
    seen: BTreeMap<Cell, String>,
    /// The face-down cells of the latest grid.
    hidden: Vec<Cell>,
    /// The first card of this round, once it is turned over.
    on_show: Option<String>,
}

impl Memory {
    pub fn read(&mut self, message: &str) {
        let grid: Vec<_> = message.lines().filter_map(read_row).flatten().collect();
        if grid.is_empty() {
            return;
        }
        self.hidden.clear();
        self.on_show = None;
        for (cell, mark) in grid {
            match mark {
                "" => {}
                "*" => self.hidden.push(cell),
                symbol => {
                    self.seen.insert(cell, symbol.into());
                    self.on_show = Some(symbol.into());
                }
            }
        }
    }

    /// A card that is known to make a pair, or else the next one never seen.
    pub fn choose(&self) -> Option<Cell> {
        let hidden = || self.hidden.iter().map(|cell| (*cell, self.seen.get(cell)));
        let makes_pair = |symbol: &String| match &self.on_show {
            Some(first) => symbol == first,
            None => hidden().filter(|(_, other)| *other == Some(symbol)).count() == 2,
        };
        hidden()
            .find(|(_, symbol)| symbol.is_some_and(makes_pair))
            .or_else(|| hidden().find(|(_, symbol)| symbol.is_none()))
            .map(|(cell, _)| cell)
    }
}

/// The cells and marks of a line such as `a [ ][*][3][*]`.
fn read_row(line: &str) -> Option<impl Iterator<Item = (Cell, &str)>> {
    let row = line.chars().next().filter(char::is_ascii_lowercase)?;
    let marks = line[1..].strip_prefix(" [")?.strip_suffix(']')?.split("][");
    Some(('A'..='Z').zip(marks).map(move |(column, mark)| ((row, column), mark.trim())))
}
