//! File tools that cannot leave one directory, not even through a link. Several examples use them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use regex::Regex;
use tool_runtime::{Registry, Session, SessionBuilder, tools};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_MATCHES: usize = 200;

pub struct Files {
    /// The operating system resolves each path beneath this handle, or refuses it.
    dir: Dir,
    pub root: PathBuf,
    /// Whether each change needs approval.
    pub confirm: bool,
    /// Added to each call, so that a demonstration has something to show.
    pub latency: Duration,
}

#[tools(group = "fs")]
impl Files {
    /// Write a file, in place of any that has this path.
    #[tool(blocking, path = path, approval = self.confirm)]
    pub fn write_file(&self, path: &Path, content: &str) -> Result<String> {
        let path = self.reach(path);
        if let Some(parent) = path.parent() {
            self.dir.create_dir_all(parent).with_context(|| cannot("write", path))?;
        }
        self.dir.write(path, content).with_context(|| cannot("write", path))?;
        Ok(format!("wrote {} bytes to {}", content.len(), path.display()))
    }

    /// Read a text file.
    #[tool(blocking, concurrency = "read", path = path)]
    pub fn read_file(&self, path: &Path) -> Result<String> {
        self.text(self.reach(path))
    }

    /// Replace one passage of a file.
    #[tool(blocking, path = path, approval = self.confirm)]
    fn edit_file(
        &self,
        path: &Path,
        /// The text to replace, which must occur exactly once.
        #[schemars(length(min = 1))]
        old: &str,
        new: &str,
    ) -> Result<String> {
        let path = self.reach(path);
        let text = self.text(path)?;
        let count = text.matches(old).count();
        ensure!(count == 1, "`old` occurs {count} times in {}, and must occur once", path.display());
        self.dir.write(path, text.replacen(old, new, 1)).with_context(|| cannot("write", path))?;
        Ok(format!("edited {}", path.display()))
    }

    /// List a directory. The names of directories end with a slash.
    #[tool(blocking, concurrency = "read", path = path)]
    fn list_dir(&self, #[arg(default = ".")] path: &Path) -> Result<String> {
        let entries = self.entries(self.reach(path))?;
        let names =
            entries.iter().map(|(name, kind)| format!("{}{}", name.display(), if kind.is_dir() { "/" } else { "" }));
        Ok(names.reduce(|all, name| all + "\n" + &name).unwrap_or_else(|| "the directory is empty".to_owned()))
    }

    /// Find the lines that match a regular expression, in a file or in all text files below a directory.
    #[tool(blocking, concurrency = "read", path = path)]
    fn grep(&self, pattern: &str, #[arg(default = ".")] path: &Path) -> Result<String> {
        let (pattern, path) = (Regex::new(pattern)?, self.reach(path));
        let is_dir = self.dir.metadata(path).with_context(|| cannot("search", path))?.is_dir();
        let (mut pending, mut lines, mut unread) = (vec![(path.to_owned(), is_dir)], Vec::new(), 0);
        while let Some((path, is_dir)) = pending.pop().filter(|_| lines.len() <= MAX_MATCHES) {
            if is_dir && let Ok(entries) = self.entries(&path) {
                // A link to a directory is not entered, so the walk ends.
                pending.extend(entries.into_iter().rev().map(|(name, kind)| (path.join(name), kind.is_dir())));
            } else if let Ok(text) = self.text(&path) {
                let shown = path.strip_prefix(".").unwrap_or(&path).display();
                let found = (1..).zip(text.lines()).filter(|(_, line)| pattern.is_match(line));
                lines.extend(found.take(MAX_MATCHES + 1).map(|(number, line)| format!("{shown}:{number}: {line}")));
            } else {
                unread += 1;
            }
        }
        match lines.len() {
            0 => lines.push("no line matches".to_owned()),
            1..=MAX_MATCHES => {}
            _ => drop(lines.splice(MAX_MATCHES.., ["[more lines match; narrow the search]".to_owned()])),
        }
        lines.extend((unread > 0).then(|| format!("[{unread} entries could not be read as text]")));
        Ok(lines.join("\n"))
    }
}

impl Files {
    pub fn open(root: &Path) -> Result<Self> {
        let root = root.canonicalize().with_context(|| cannot("open", root))?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority()).with_context(|| cannot("open", &root))?;
        Ok(Self { dir, root, confirm: false, latency: Duration::ZERO })
    }

    /// Starts a session with these files as its state. It still needs an approver.
    pub fn session(self, registry: &Registry) -> SessionBuilder {
        Session::builder(registry).root("fs", &self.root).state(self)
    }

    /// Waits out the latency, and makes an absolute path under the root relative.
    fn reach<'a>(&self, path: &'a Path) -> &'a Path {
        std::thread::sleep(self.latency);
        let path = path.strip_prefix(&self.root).unwrap_or(path);
        if path.as_os_str().is_empty() { Path::new(".") } else { path }
    }

    fn text(&self, path: &Path) -> Result<String> {
        match self.dir.metadata(path).with_context(|| cannot("read", path))? {
            kind if !kind.is_file() => bail!("{} is not a file", path.display()),
            file if file.len() > MAX_FILE_BYTES => bail!("{} is over {MAX_FILE_BYTES} bytes", path.display()),
            _ => self.dir.read_to_string(path).with_context(|| cannot("read", path)),
        }
    }

    fn entries(&self, path: &Path) -> Result<Vec<(PathBuf, cap_std::fs::FileType)>> {
        let entries = self.dir.read_dir(path).with_context(|| cannot("list", path))?;
        let mut entries = entries
            .map(|entry| entry.and_then(|entry| Ok((PathBuf::from(entry.file_name()), entry.file_type()?))))
            .collect::<Result<Vec<_>, _>>()?;
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }
}

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}
