//! MySQL's option files, such as `my.cnf`: `[group]` lines, then `name` or `name=value` lines.
//!
//! Quotes, escapes and comments mean what they mean to the stock programs. `!include` and `!includedir`
//! are followed. No message repeats a line, as it may hold a password.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::runtime::about;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// For a file and all that it includes. This also ends a circle of includes.
const MAX_FILES: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub struct FileOption {
    /// In lower case, with `-` for `_`. A prefix such as `loose-` is kept.
    pub name: String,
    pub value: Option<String>,
    /// The file and the line, for messages.
    pub place: String,
}

#[derive(Debug, PartialEq, Eq)]
enum Line<'a> {
    Blank,
    Group(&'a str),
    Option(String, Option<String>),
    Include(&'a str),
    IncludeFolder(&'a str),
}

/// The options of these groups, in the file's order. Where a name repeats, the last one counts.
pub fn read_option_file(path: &Path, groups: &[&str]) -> io::Result<Vec<FileOption>> {
    let mut reader = Reader { groups, files: 0, options: Vec::new() };
    reader.read(path)?;
    Ok(reader.options)
}

struct Reader<'a> {
    groups: &'a [&'a str],
    files: usize,
    options: Vec<FileOption>,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path) -> io::Result<()> {
        let text = self.text_of(path).map_err(about(path))?;
        let mut is_wanted = None;
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let refuse = |why: &str| about(path)(io::Error::other(format!("line {number}: {why}")));
            match parse_line(line).map_err(refuse)? {
                Line::Blank => {}
                Line::Group(name) => is_wanted = Some(self.groups.iter().any(|group| group.eq_ignore_ascii_case(name))),
                Line::Option(name, value) => match is_wanted {
                    None => return Err(refuse("an option must follow a group, such as [client] or [mysqld]")),
                    Some(false) => {}
                    Some(true) if value.as_ref().is_some_and(|value| value.contains(char::REPLACEMENT_CHARACTER)) => {
                        return Err(refuse("its value is not UTF-8; save the file as UTF-8"));
                    }
                    Some(true) => {
                        self.options.push(FileOption {
                            name,
                            value,
                            place: format!("{}: line {number}", path.display()),
                        });
                    }
                },
                Line::Include(file) => self.read(Path::new(file))?,
                Line::IncludeFolder(folder) => {
                    let folder = Path::new(folder);
                    option_files_in(folder).map_err(about(folder))?.iter().try_for_each(|file| self.read(file))?
                }
            }
        }
        Ok(())
    }

    fn text_of(&mut self, path: &Path) -> io::Result<String> {
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(io::Error::other(format!("over {MAX_FILES} files are included; does one include itself?")));
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.permissions().mode() & 0o002 != 0 {
            return Err(io::Error::other("anyone may write to this option file; protect it with chmod 600"));
        }
        let mut bytes = Vec::new();
        if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other("an option file may have at most 1 MiB"));
        }
        // A comment may be in any encoding.
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn option_files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "cnf"));
    files.sort();
    Ok(files)
}

fn parse_line(line: &str) -> Result<Line<'_>, &'static str> {
    let line = line.trim_ascii();
    if line.contains(['\r', '\0']) {
        return Err("it holds a carriage return or a zero byte; save the file as UTF-8 with LF or CRLF line ends");
    }
    if line.is_empty() || line.starts_with(['#', ';']) {
        return Ok(Line::Blank);
    }
    if let Some(directive) = line.strip_prefix('!') {
        return match directive.trim_ascii_start().split_once([' ', '\t']) {
            Some(("include", file)) => Ok(Line::Include(file.trim_ascii())),
            Some(("includedir", folder)) => Ok(Line::IncludeFolder(folder.trim_ascii())),
            _ => Err("expected !include FILE or !includedir FOLDER"),
        };
    }
    if let Some(group) = line.strip_prefix('[') {
        return match group.split_once(']').map(|(name, rest)| (name.trim_ascii_end(), rest.trim_ascii())) {
            Some((name, rest)) if rest.is_empty() || rest.starts_with(['#', ';']) => Ok(Line::Group(name)),
            _ => Err("expected [group] on a line of its own"),
        };
    }
    let line = without_comment(line);
    let (name, value) = line.split_once('=').map_or((line, None), |(name, value)| (name, Some(value.trim_ascii())));
    let name = name.trim_ascii();
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return Err("expected name or name=value");
    }
    let name = name.to_ascii_lowercase().replace('_', "-");
    Ok(Line::Option(name, value.map(|value| unescape(unquote(value)))))
}

/// Cuts the line at the first `#` outside quotes.
fn without_comment(line: &str) -> &str {
    let (mut quote, mut is_escaped) = (None, false);
    for (at, character) in line.char_indices() {
        match (character, quote) {
            ('#', None) => return &line[..at],
            ('\'' | '"', None) => quote = Some(character),
            (_, Some(open)) if character == open && !is_escaped => quote = None,
            _ => {}
        }
        is_escaped = quote.is_some() && character == '\\' && !is_escaped;
    }
    line
}

fn unquote(value: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

fn unescape(value: &str) -> String {
    let (mut plain, mut characters) = (String::new(), value.chars());
    while let Some(character) = characters.next() {
        if character != '\\' {
            plain.push(character);
            continue;
        }
        match characters.next() {
            Some('b') => plain.push('\u{8}'),
            Some('t') => plain.push('\t'),
            Some('n') => plain.push('\n'),
            Some('r') => plain.push('\r'),
            Some('s') => plain.push(' '),
            Some(literal @ ('\\' | '"' | '\'')) => plain.push(literal),
            other => plain.extend(std::iter::once('\\').chain(other)),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read_at(file: &Path, text: &str) -> io::Result<String> {
        crate::runtime::write_atomically(file, text.as_bytes())?;
        let show = |option: &FileOption| format!("{}={};", option.name, option.value.as_deref().unwrap_or("none"));
        Ok(read_option_file(file, &["client"])?.iter().map(show).collect())
    }

    fn read(text: &str) -> io::Result<String> {
        read_at(&tempfile::tempdir()?.path().join("my.cnf"), text)
    }

    #[test]
    fn values_mean_what_they_mean_to_the_stock_client() {
        for (written, value) in [
            ("  a b  # note", "a b"),
            ("a#b", "a"),
            ("a;b=c", "a;b=c"),
            (r#"" a#b " # it's"#, " a#b "),
            (r##"'a"#b'"##, "a\"#b"),
            (r##""a\"#b""##, "a\"#b"),
            ("it's#x", "it's#x"),
            (r#""a"b"#, "\"a\"b"),
            (r"\s\t\\n\q\", " \t\\n\\q\\"),
            ("\"", "\""),
            ("''", ""),
        ] {
            assert_eq!(read(&format!("[client]\npassword = {written}")).unwrap(), format!("password={value};"));
        }
    }

    #[test]
    fn only_the_wanted_groups_count_however_the_file_was_saved() {
        let text = "\u{feff}; note\r\n[mysqld]\r\nport=1\r\n\r\n [Client ] # ours\r\nSSL_mode\r\n#user=a\r\nuser=é\r\n";
        assert_eq!(read(text).unwrap(), "ssl-mode=none;user=é;");
    }

    #[test]
    fn includes_are_read_in_place_and_a_circle_ends() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second, main] = ["a.cnf", "b.cnf", "main"].map(|name| folder.path().join(name));
        read_at(&second, "[client]\nb=2\n[other]").unwrap();
        read_at(&first, "[client]\na=1").unwrap();
        let text = format!("[client]\n!include {}\nc=3\n!includedir {}", second.display(), folder.path().display());
        assert_eq!(read_at(&main, &text).unwrap(), "b=2;c=3;a=1;b=2;");
        let circle = read_at(&main, &format!("!include {}", main.display())).unwrap_err();
        assert!(circle.to_string().contains("include itself"), "{circle}");
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_not_repeated() {
        for line in ["password secret", "password: secret", "[secret", "[client] password=secret", "a=1\rb=secret"] {
            let message = read(&format!("[client]\n{line}")).unwrap_err().to_string();
            assert!(message.contains("line 2") && !message.contains("secret"), "{message}");
        }
        assert!(read("password=x").unwrap_err().to_string().contains("such as [client]"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_value_can_be_quoted(value in "[ \t\r\n#;=\\\\'\"snbé]{0,12}", quote in "['\"]") {
            let escaped = value.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r");
            let line = format!("p = {quote}{}{quote} # it's", escaped.replace(&quote, &format!("\\{quote}")));
            prop_assert_eq!(parse_line(&line), Ok(Line::Option("p".into(), Some(value))));
        }

        #[test]
        fn no_line_yields_more_than_it_holds(line in "(p=|!include|\\[)?[ \t#;=\\\\'\"\\]sé]{0,12}") {
            if let Ok(Line::Option(name, value)) = parse_line(&line) {
                prop_assert!(name.len() + value.map_or(0, |value| value.len()) <= line.len());
            }
        }
    }
}
