//! Lines for the user that no request is there to carry.

use std::cell::RefCell;
use std::rc::Rc;

/// A handle to one list of lines, oldest first. Clones add to the same list.
#[derive(Clone, Debug, Default)]
pub struct Messages(Rc<RefCell<Vec<String>>>);

impl Messages {
    pub fn push(&self, line: impl ToString) {
        self.0.borrow_mut().push(line.to_string());
    }

    pub fn extend(&self, lines: Vec<String>) {
        self.0.borrow_mut().extend(lines);
    }

    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }
}
