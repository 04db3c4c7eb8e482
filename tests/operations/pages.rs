//! Runs the `sh` blocks of the how-to pages as they are written, with each host a server on loopback.

use std::collections::BTreeMap;
use std::path::Path;

use super::*;

const HOSTS: [&str; 3] = ["east", "west", "north"];

struct Page {
    /// By heading, those that have not been run. The title's is empty.
    commands: BTreeMap<String, Vec<String>>,
    servers: BTreeMap<&'static str, Server>,
    folder: tempfile::TempDir,
}

/// A shell's words, for lines with no quotes but double ones.
fn words(line: &str) -> Vec<&str> {
    let parts = line.split('"').enumerate();
    parts.flat_map(|(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }).collect()
}

impl Page {
    fn open(name: &str) -> Self {
        let text =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/howto").join(name)).unwrap();
        let (mut commands, mut heading, mut is_shell) = (BTreeMap::<_, Vec<_>>::new(), "", false);
        for line in text.lines() {
            match line.strip_prefix("```") {
                Some(language) => is_shell = language == "sh",
                None if is_shell => commands.entry(heading.to_owned()).or_default().push(line.to_owned()),
                None => heading = line.strip_prefix("## ").unwrap_or(heading),
            }
        }
        Self { commands, servers: BTreeMap::new(), folder: tempfile::tempdir().unwrap() }
    }

    /// East is a primary with rows, and west is empty or has joined it with these options.
    fn with_servers(name: &str, joined: Option<&[&str]>) -> Self {
        let (mut page, east, west) = (Self::open(name), primary(), server(2));
        joined.into_iter().for_each(|options| drop(succeeds(join(&west, &east, options))));
        page.servers.extend([("east", east), ("west", west)]);
        page
    }

    fn on(&mut self, host: &str) -> &mut Server {
        self.servers.get_mut(host).unwrap()
    }

    fn run(&mut self, heading: &str) {
        self.commands.remove(heading).expect(heading).iter().for_each(|line| self.run_line(line));
    }

    fn run_line(&mut self, line: &str) {
        let (line, host) = line.split_once("# on ").unwrap_or((line, ""));
        match words(line)[..] {
            ["epochline", "serve", "--datadir=data", "--bind-address=0.0.0.0", id] => {
                let host = HOSTS.into_iter().find(|known| *known == host).unwrap();
                self.servers.insert(host, server(id.strip_prefix("--server-id=").unwrap().parse().unwrap()));
            }
            ["systemctl", "restart", "epochline"] => {
                assert!(self.on(host).terminate().success());
                self.on(host).restart();
            }
            ["mysql", "-h", host, "-u", "root", "-e", sql] => self.on(host).run(sql),
            ["mysql", "-h", host, "-u", "root", "<", file] => {
                let sql = std::fs::read_to_string(self.folder.path().join(file)).unwrap();
                self.on(host).run(&sql)
            }
            ["epochline", ref rest @ ..] => {
                let local = |word: &&str| {
                    word.strip_prefix("mysql://root@").map_or(word.to_string(), |host| url(&self.servers[host]))
                };
                let output = command(&[]).args(rest.iter().map(local)).current_dir(&self.folder).output().unwrap();
                let said = [output.stdout, output.stderr].concat();
                assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&said));
            }
            _ => panic!("no way to run {line:?}"),
        }
    }

    fn finish(self) {
        assert_eq!(self.commands, BTreeMap::new());
    }
}

#[test]
fn replica() {
    let mut page = Page::open("replica.md");
    for heading in ["", "Check it", "Add an account", "Copy it anew"] {
        page.run(heading);
    }
    assert!(is_read_only(page.on("west")));
    assert_eq!(page.on("west").rows::<String>("SHOW GRANTS FOR app").len(), 2);
    page.finish();
}

#[test]
fn active_active() {
    let mut page = Page::with_servers("active-active.md", None);
    page.servers.insert("north", server(3));
    for heading in ["A pair", "Lose half of a pair", "A circle"] {
        page.run(heading);
    }
    HOSTS.into_iter().for_each(|host| page.on(host).run("INSERT INTO d.t (n) VALUES (0)"));
    wait_until("all have all rows", || page.servers.values().all(|server| rows(server).len() == 6));
    page.finish();
}

#[test]
fn failover() {
    let mut page = Page::with_servers("failover.md", Some(&[]));
    page.run("Both are alive");
    page.on("west").run("STOP REPLICA IO_THREAD");
    page.on("east").run("INSERT INTO d.t (n) VALUES (4)");
    page.on("east").kill();
    page.run("The primary is dead");
    page.on("east").restart();
    page.run("The old primary returns");
    assert_eq!(rows(page.on("west")).len(), 4);
    page.finish();
}

#[test]
fn upgrade() {
    let mut page = Page::with_servers("upgrade.md", Some(&["--both-ways"]));
    page.run("The replica first");
    page.run("Then the primary");
    assert!(page.servers.values().all(|server| !is_read_only(server) && has_source(server)));
    page.finish();
}
