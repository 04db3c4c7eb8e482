//! Options as mysqld spells them.
//!
//! `-` and `_` are the same in a name. A value follows `=` or is the next argument. A switch is on
//! when it stands alone or after `--enable-`, and off after `--skip-` or `--disable-`. The last one wins.

use std::ops::RangeInclusive;

/// One option of a `T`. A setter that refuses a value says what it expected.
pub struct Definition<T> {
    pub name: &'static str,
    pub kind: Kind<T>,
    pub help: &'static str,
}

pub enum Kind<T> {
    Switch {
        default: bool,
        set: fn(&mut T, bool),
    },
    /// An empty default means none.
    Value {
        placeholder: &'static str,
        default: &'static str,
        set: fn(&mut T, &str) -> Result<(), String>,
    },
    /// On by default, with a value that may only follow `=`. The setter gets `None` for off.
    Optional {
        placeholder: &'static str,
        default: &'static str,
        set: fn(&mut T, Option<&str>) -> Result<(), String>,
    },
}

pub fn parse<T>(definitions: &[Definition<T>], target: &mut T, arguments: &[String]) -> Result<(), String> {
    for definition in definitions {
        match definition.kind {
            Kind::Switch { default, set } => set(target, default),
            Kind::Value { default: "", .. } => {}
            Kind::Value { default, set, .. } => set(target, default)?,
            Kind::Optional { default, set, .. } => set(target, Some(default))?,
        }
    }
    let mut arguments = arguments.iter().map(String::as_str).peekable();
    while let Some(argument) = arguments.next() {
        let Some(option) = argument.strip_prefix("--") else {
            return Err(format!("unexpected argument {argument:?}; options are written --name=value"));
        };
        let (name, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
        let (definition, prefix) = find(definitions, &name.replace('_', "-"))?;
        let invalid =
            |value: &str, expected: &str| format!("invalid value {value:?} for --{name}: expected {expected}");
        match (&definition.kind, prefix, value) {
            (Kind::Switch { set, .. }, _, _) => {
                let value = value.or_else(|| arguments.next_if(|next| switch(next).is_some())).unwrap_or("ON");
                let on = switch(value).ok_or_else(|| invalid(value, "ON or OFF"))?;
                set(target, on == prefix.unwrap_or(true));
            }
            (Kind::Value { set, .. }, None, _) => {
                let value = value.or_else(|| arguments.next_if(|next| !next.starts_with("--")));
                let value = value.ok_or_else(|| format!("--{name} needs a value"))?;
                set(target, value).map_err(|expected| invalid(value, &expected))?;
            }
            (Kind::Optional { set, .. }, None, Some(value)) => {
                set(target, Some(value)).map_err(|expected| invalid(value, &expected))?;
            }
            (Kind::Optional { set, default, .. }, _, None) => set(target, prefix.unwrap_or(true).then_some(default))?,
            _ => return Err(format!("--{} is not a switch; write --{0}=VALUE", definition.name)),
        }
    }
    Ok(())
}

/// The option, and whether a prefix turned it on or off.
fn find<'a, T>(definitions: &'a [Definition<T>], name: &str) -> Result<(&'a Definition<T>, Option<bool>), String> {
    let prefixes = [("", None), ("skip-", Some(false)), ("disable-", Some(false)), ("enable-", Some(true))];
    let spellings = prefixes.iter().flat_map(|&(prefix, state)| definitions.iter().map(move |it| (prefix, it, state)));
    if let Some((_, found, state)) =
        spellings.clone().find(|(prefix, it, _)| name.strip_prefix(prefix) == Some(it.name))
    {
        return Ok((found, state));
    }
    let nearest = spellings
        .filter(|(prefix, it, _)| {
            name.starts_with(prefix) && (prefix.is_empty() || !matches!(it.kind, Kind::Value { .. }))
        })
        .map(|(prefix, it, _)| format!("{prefix}{}", it.name))
        .max_by(|a, b| strsim::jaro_winkler(a, name).total_cmp(&strsim::jaro_winkler(b, name)));
    Err(format!("unknown option --{}; the nearest is --{}", name.escape_debug(), nearest.unwrap_or_default()))
}

pub fn help<T>(definitions: &[Definition<T>]) -> String {
    let describe = |Definition { name, kind, help }: &Definition<T>| {
        let (value, default) = match *kind {
            Kind::Switch { default, .. } => ("[=ON|OFF]".into(), if default { "ON" } else { "OFF" }),
            Kind::Value { placeholder, default, .. } => (format!("={placeholder}"), default),
            Kind::Optional { placeholder, default, .. } => (format!("[={placeholder}]"), default),
        };
        let default = if default.is_empty() { String::new() } else { format!(" [default: {default}]") };
        format!("  --{name}{value}\n          {help}{default}\n")
    };
    definitions.iter().map(describe).collect()
}

pub fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_uppercase().as_str() {
        "1" | "ON" | "TRUE" => Some(true),
        "0" | "OFF" | "FALSE" => Some(false),
        _ => None,
    }
}

/// A whole number, which K, M, G or T multiplies by a power of 1,024.
pub fn number<N: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>) -> Result<N, String> {
    let (digits, shift) = [('K', 10), ('M', 20), ('G', 30), ('T', 40)]
        .into_iter()
        .find_map(|(unit, shift)| Some((text.strip_suffix([unit, unit.to_ascii_lowercase()])?, shift)))
        .unwrap_or((text, 0));
    let number = digits.parse::<u64>().ok().and_then(|number| number.checked_mul(1 << shift));
    number
        .filter(|number| range.contains(number))
        .and_then(|number| N::try_from(number).ok())
        .ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
}

pub fn choice<V: Copy>(text: &str, choices: &[(&str, V)]) -> Result<V, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| choices.iter().map(|it| it.0).collect::<Vec<_>>().join(" or "))
}
