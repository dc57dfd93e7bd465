//! Reads the target-description features in `xml-targets/`, which are the one place where a
//! register's name, size and number are written down.

use std::collections::HashMap;

/// One `<feature>` element.
#[derive(Clone, Debug)]
pub struct Feature {
    /// The element itself, ready to go inside `<target>`.
    pub xml: &'static str,
    pub registers: Vec<RegisterSpec>,
}

/// One `<reg>` element.
#[derive(Clone, Debug)]
pub struct RegisterSpec {
    pub name: String,
    /// The size in bytes.
    pub size: usize,
    attributes: HashMap<String, String>,
}

impl Feature {
    /// # Panics
    /// If the file is malformed. Only files built into the binary come here, and tests read all.
    pub fn parse(file: &'static str) -> Self {
        let document = roxmltree::Document::parse(file).expect("a built-in description is XML");
        let feature = document.root_element();
        let registers = feature.children().filter(|node| node.has_tag_name("reg"));
        Self { xml: &file[feature.range()], registers: registers.map(RegisterSpec::new).collect() }
    }
}

impl RegisterSpec {
    fn new(node: roxmltree::Node<'_, '_>) -> Self {
        let attributes = node.attributes().map(|a| (a.name().to_owned(), a.value().to_owned()));
        let mut spec = Self { name: String::new(), size: 0, attributes: attributes.collect() };
        spec.name = spec.text("name").expect("a register has a name").to_owned();
        spec.size = spec.number("bitsize").expect("a register has a size") / 8;
        spec
    }

    pub fn text(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute).map(String::as_str)
    }

    pub fn number(&self, attribute: &str) -> Option<usize> {
        self.text(attribute)?.parse().ok()
    }
}
