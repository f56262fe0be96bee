//! Counts and times, as people and spreadsheets write them.

use anyhow::{Result, bail};

/// Reads `1434`, `1434.0`, `1.434e3`, `1 434` and `1'434`.
///
/// A comma sets thousands apart only `with_english_commas`. Otherwise it is a decimal mark, and
/// three digits after either mark could mean two things, so they are refused.
pub fn parse(name: &str, text: &str, with_english_commas: bool) -> Result<u64> {
    let text = text.trim();
    if let Ok(count) = text.parse() {
        return Ok(count);
    }
    if !with_english_commas && is_grouped(text, |c| c == ',') || is_grouped(text, |c| c == '.') {
        bail!(
            "{name} is {text:?}, which may hold thousands or a fraction: write it in digits alone"
        );
    }
    of_number(name, decimal(name, text, with_english_commas)?)
}

/// Reads `1.5`, `1,5`, `1.5e-3` and `1 434.5`. A point is always a decimal mark.
pub fn seconds(name: &str, text: &str, with_english_commas: bool) -> Result<f64> {
    let text = text.trim();
    if with_english_commas && is_grouped(text, |c| c == ',') {
        bail!("{name} is {text:?}, which may hold thousands or a fraction: write it with a point");
    }
    let seconds = decimal(name, text, with_english_commas)?;
    if !(0.0..f64::INFINITY).contains(&seconds) {
        bail!("{name} is {seconds}, but it must be a time, 0 or more");
    }
    Ok(seconds)
}

fn decimal(name: &str, text: &str, with_english_commas: bool) -> Result<f64> {
    let is_space = |c: char| c.is_whitespace() || "'’".contains(c);
    let is_mark = |c: char| is_space(c) || c == ',' && with_english_commas;
    let (whole, fraction) = (text.split_once('.'))
        .or_else(|| text.split_once(',').filter(|_| !with_english_commas))
        .unwrap_or((text, "0"));
    let plain = if is_grouped(whole, is_mark) {
        format!("{}.{fraction}", whole.replace(is_mark, ""))
    } else {
        text.replacen(',', ".", 1)
    };
    match plain.parse() {
        Ok(number) => Ok(number),
        Err(_) if text.is_empty() => bail!("{name} is empty"),
        Err(_) => bail!(
            "{name} is {:?}, which is not a number",
            String::from_iter(text.chars().take(40))
        ),
    }
}

pub fn of_number(name: &str, number: f64) -> Result<u64> {
    if number < 0.0 || number.fract() != 0.0 {
        bail!("{name} is {number}, but it must be a whole number, 0 or more");
    }
    Ok(number as u64)
}

/// Whether `text` is one to three digits, and then groups of three, each after a mark.
fn is_grouped(text: &str, is_mark: impl Fn(char) -> bool) -> bool {
    let groups = Vec::from_iter(text.split(is_mark));
    groups.len() > 1
        && (1..=3).contains(&groups[0].len())
        && groups[1..].iter().all(|group| group.len() == 3)
        && (groups.iter()).all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
}
