//! Reading the values of options.

use anyhow::{Context, Result};

/// Finds `text` among `all`, whatever its case and surrounding spaces.
pub fn choose<T>(text: &str, all: impl IntoIterator<Item = T>, name: fn(&T) -> &str) -> Result<T> {
    let mut all: Vec<T> = all.into_iter().collect();
    let position = all.iter().position(|item| name(item).eq_ignore_ascii_case(text.trim()));
    let names = all.iter().map(name).collect::<Vec<_>>().join(", ");
    Ok(all.swap_remove(position.with_context(|| format!("choose from {names}"))?))
}

/// Reads a whole number from `MIN` to `MAX`.
pub fn number<const MIN: usize, const MAX: usize>(text: &str) -> Result<usize> {
    let number = text.trim().parse().ok().filter(|number| (MIN..=MAX).contains(number));
    number.with_context(|| format!("expected a whole number from {MIN} to {MAX}"))
}

/// `items` in their order, without repeats.
pub fn distinct<T: Clone + PartialEq>(items: &[T]) -> Vec<T> {
    let firsts = items.iter().enumerate().filter(|(index, item)| !items[..*index].contains(item));
    firsts.map(|(_, item)| item.clone()).collect()
}
