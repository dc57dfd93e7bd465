//! As much of Markdown as the manual uses.

use std::fs;

use crate::support::process::pattern;
use crate::support::settings::root;

#[derive(Clone, Debug, Default)]
pub struct Page {
    /// From the top of the checkout.
    pub path: String,
    /// All that is in no code block.
    pub prose: String,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The number of the block's first line.
    pub start: usize,
    pub language: String,
    /// From a comment `<!-- not run: REASON -->` just above the block.
    pub excuse: Option<String>,
    pub lines: Vec<String>,
}

impl Block {
    pub fn is_played(&self) -> bool {
        self.excuse.is_none() && ["console", "sh"].contains(&self.language.as_str())
    }

    /// With each line that ends in a backslash or a bar joined to the next.
    pub fn whole_lines(&self) -> Vec<String> {
        let text = self.lines.join("\n").replace("\\\n", " ").replace("|\n", "| ");
        text.lines().map(String::from).collect()
    }
}

impl Page {
    /// The README, and the pages for users and for developers.
    pub fn all() -> Vec<Self> {
        let mut paths = vec!["README.md".to_owned()];
        for directory in ["docs", "docs/internals"] {
            for entry in fs::read_dir(root().join(directory)).unwrap() {
                paths.push(format!("{directory}/{}", entry.unwrap().file_name().display()));
            }
        }
        paths.sort();
        paths.iter().filter(|path| path.ends_with(".md")).map(|path| Self::read(path)).collect()
    }

    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(root().join(path)).unwrap();
        let mut page = Self { path: path.into(), ..Self::default() };
        let mut lines = text.lines().zip(1..).peekable();
        let (mut excuse, mut in_paragraph) = (None, false);
        while let Some((line, start)) = lines.next() {
            let mut block = Block { start, ..Block::default() };
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let margin = line.find('`').unwrap();
                let inside = lines.by_ref().take_while(|(line, _)| line.trim() != "```");
                block.lines =
                    inside.map(|(line, _)| line.get(margin..).unwrap_or("").into()).collect();
                block.language = language.into();
            } else if line.starts_with("    ") && !in_paragraph {
                block.lines.push(line.trim_start().into());
                while let Some((line, _)) = lines.next_if(|(line, _)| line.starts_with("    ")) {
                    block.lines.push(line.trim_start().into());
                }
            } else {
                let comment = line.trim().strip_prefix("<!-- not run: ");
                in_paragraph = comment.is_none() && !line.is_empty() && !line.starts_with('#');
                if !line.is_empty() {
                    excuse = comment.map(|it| it.trim_end_matches(" -->").to_owned());
                }
                page.prose += &format!("{line}\n");
                continue;
            }
            page.blocks.push(Block { excuse: excuse.take(), ..block });
        }
        page
    }

    /// The first group of each match in the prose.
    pub fn find(&self, expression: &str) -> Vec<String> {
        pattern(expression).unwrap().captures_iter(&self.prose).map(|it| it[1].into()).collect()
    }

    /// As GitHub makes them from the headings.
    pub fn anchors(&self) -> Vec<String> {
        let is_kept = |c: &char| c.is_alphanumeric() || "-_ ".contains(*c);
        let anchor =
            |heading: String| String::from_iter(heading.to_lowercase().chars().filter(is_kept));
        self.find("^#+ (.*)").into_iter().map(|heading| anchor(heading).replace(' ', "-")).collect()
    }
}
