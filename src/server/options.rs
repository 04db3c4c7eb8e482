//! Options as mysqld spells them.
//!
//! `-` and `_` are the same in a name. A value follows `=` or is the next argument. A switch is on
//! when it stands alone or after `--enable-`, and off after `--skip-` or `--disable-`. The last one wins, and
//! option files come before the command line. An unknown name after `--loose-` is only a warning.

use std::ops::RangeInclusive;
use std::path::Path;

use crate::mysql::{FileOption, read_option_file};

const FILE_OPTIONS: [&str; 2] = ["defaults-file", "defaults-extra-file"];
const GROUPS: &[&str] = &["mysqld", "server", "mysqld-8.4", "epochline"];
const PREFIXES: [(&str, Option<bool>); 4] =
    [("", None), ("skip-", Some(false)), ("disable-", Some(false)), ("enable-", Some(true))];
const MAX_MISTAKES: usize = 50;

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

/// What else a `T` takes, besides its definitions.
pub trait Target {
    /// Every name that [`Self::set_other`] is worth suggesting for.
    fn other_names() -> Vec<String>;

    /// `None` if the name is unknown.
    fn set_other(&mut self, name: &str, value: Option<&str>) -> Option<Result<(), String>>;

    fn warn(&mut self, warning: String);
}

/// Reports every mistake, a line each, so that a file can be mended in one go.
pub fn parse<T: Target>(definitions: &[Definition<T>], target: &mut T, arguments: &[String]) -> Result<(), String> {
    for definition in definitions {
        match definition.kind {
            Kind::Switch { default, set } => set(target, default),
            Kind::Value { default: "", .. } => {}
            Kind::Value { default, set, .. } => set(target, default)?,
            Kind::Optional { default, set, .. } => set(target, Some(default))?,
        }
    }
    let (files, given): (Vec<_>, Vec<_>) =
        split(definitions, arguments)?.into_iter().partition(|option| FILE_OPTIONS.contains(&option.name.as_str()));
    let mut options = Vec::new();
    for FileOption { name, value, .. } in files {
        let file = value.filter(|file| !file.is_empty()).ok_or_else(|| format!("--{name} needs a value"))?;
        let read = read_option_file(Path::new(&file), GROUPS).map_err(|error| error.to_string())?;
        if read.is_empty() {
            target.warn(format!("{file} has no options under [mysqld] or [epochline]"));
        }
        options.extend(read);
    }
    let mistake = |option: &FileOption| {
        let why = apply(definitions, target, option).err()?;
        Some(if option.place.is_empty() { why } else { format!("{}: {why}", option.place) })
    };
    let mistakes: Vec<_> = options.iter().chain(&given).filter_map(mistake).take(MAX_MISTAKES).collect();
    if mistakes.is_empty() { Ok(()) } else { Err(mistakes.join("\n")) }
}

/// Pairs the command line's names with their values.
fn split<T>(definitions: &[Definition<T>], arguments: &[String]) -> Result<Vec<FileOption>, String> {
    let (mut arguments, mut options) = (arguments.iter().map(String::as_str).peekable(), Vec::new());
    while let Some(argument) = arguments.next() {
        let Some(option) = argument.strip_prefix("--") else {
            return Err(format!("unexpected argument {argument:?}; options are written --name=value"));
        };
        let (name, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
        let name = name.replace('_', "-");
        let value = value.or_else(|| match find(definitions, &plain_name(&name).0).map(|(found, _)| &found.kind) {
            Some(Kind::Switch { .. }) => arguments.next_if(|next| switch(next).is_some()),
            Some(Kind::Optional { .. }) => None,
            _ => arguments.next_if(|next| !next.starts_with("--")),
        });
        // No file is ever read unasked.
        if name != "no-defaults" {
            options.push(FileOption { name, value: value.map(String::from), place: String::new() });
        }
    }
    Ok(options)
}

/// Without `loose-`, and in today's words. Also returns whether it was loose.
fn plain_name(name: &str) -> (String, bool) {
    let plain = name.strip_prefix("loose-");
    (plain.unwrap_or(name).replace("slave", "replica"), plain.is_some())
}

fn apply<T: Target>(definitions: &[Definition<T>], target: &mut T, option: &FileOption) -> Result<(), String> {
    let ((name, is_loose), value) = (plain_name(&option.name), option.value.as_deref());
    let invalid = |value: &str, expected: &str| format!("invalid value {value:?} for --{name}: expected {expected}");
    let is_on = |prefix: Option<bool>| {
        let value = value.unwrap_or("ON");
        switch(value).map(|on| on == prefix.unwrap_or(true)).ok_or_else(|| invalid(value, "ON or OFF"))
    };
    let Some((definition, prefix)) = find(definitions, &name) else {
        for (bare, prefix) in spellings(&name) {
            let switched = prefix.and_then(|_| is_on(prefix).ok()).map(|on| if on { "ON" } else { "OFF" });
            if let Some(result) = target.set_other(bare, switched.or(value)) {
                return result.map_err(|why| format!("--{name}: {why}"));
            }
        }
        let unknown =
            format!("unknown option --{}; the nearest is --{}", name.escape_debug(), nearest(definitions, &name));
        if !is_loose {
            return Err(unknown);
        }
        target.warn(unknown);
        return Ok(());
    };
    match (&definition.kind, prefix, value) {
        (Kind::Switch { set, .. }, _, _) => is_on(prefix).map(|on| set(target, on)),
        (Kind::Value { .. }, None, None) => Err(format!("--{name} needs a value")),
        (Kind::Value { set, .. }, None, Some(value)) => {
            set(target, value).map_err(|expected| invalid(value, &expected))
        }
        (Kind::Optional { set, .. }, None, Some(value)) if !value.is_empty() => {
            set(target, Some(value)).map_err(|expected| invalid(value, &expected))
        }
        (Kind::Optional { set, default, .. }, _, None | Some("")) => {
            set(target, prefix.unwrap_or(true).then_some(default))
        }
        _ => Err(format!("--{} is not a switch; write --{0}=VALUE", definition.name)),
    }
}

/// The names that `name` may stand for, and whether a prefix turns each on or off.
fn spellings(name: &str) -> impl Iterator<Item = (&str, Option<bool>)> {
    PREFIXES.into_iter().filter_map(move |(prefix, state)| Some((name.strip_prefix(prefix)?, state)))
}

fn find<'a, T>(definitions: &'a [Definition<T>], name: &str) -> Option<(&'a Definition<T>, Option<bool>)> {
    spellings(name).find_map(|(bare, state)| Some((definitions.iter().find(|it| it.name == bare)?, state)))
}

fn nearest<T: Target>(definitions: &[Definition<T>], name: &str) -> String {
    let name = &name[..name.floor_char_boundary(100)];
    let prefixes = PREFIXES.iter().map(|(prefix, _)| prefix).filter(|prefix| name.starts_with(*prefix));
    let defined = prefixes.flat_map(|prefix| {
        let fitting = definitions.iter().filter(|it| prefix.is_empty() || !matches!(it.kind, Kind::Value { .. }));
        fitting.map(move |it| format!("{prefix}{}", it.name))
    });
    let names = T::other_names().into_iter().chain(FILE_OPTIONS.map(String::from)).chain(defined);
    names.max_by(|a, b| strsim::jaro_winkler(a, name).total_cmp(&strsim::jaro_winkler(b, name))).unwrap_or_default()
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
    let file = "  --defaults-file=FILE\n          Read the [mysqld] and [epochline] groups of this my.cnf first\n";
    std::iter::once(file.to_owned()).chain(definitions.iter().map(describe)).collect()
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
